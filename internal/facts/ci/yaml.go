package ci

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/internal/config"
)

// A dialect says how a system reads the parts of YAML that readers differ on.
type dialect int

const (
	githubYAML dialect = iota // no merge keys; keys may not repeat, in any case
	plainYAML                 // a mapping's own keys beat merged ones; keys may not repeat
	rubyYAML                  // the last key or merge wins
	cirrusYAML                // a key may repeat, and each counts
)

const (
	bytesPerNode = 16 // long text counts as several nodes, so that aliases cannot multiply it
	maxDepth     = 200
)

// A converter turns one file's YAML into nodes.
type converter struct {
	file    string
	dialect dialect
	limit   int
	done    map[*yaml.Node]*node // nil while a node is being converted
	flaw    error
}

// parseYAML returns a file's documents. It can return them along with an
// error: a flaw, such as a repeated key, that some readers put up with.
func parseYAML(file string, content []byte, d dialect, limit int) ([]*node, error) {
	// The parser builds all its nodes before any is counted, and nearly each takes one of these.
	if marks := bytes.Count(content, []byte(",")) + bytes.Count(content, []byte(":")) + bytes.Count(content, []byte("-")); marks > limit {
		return nil, tooManyNodes(limit)
	}
	c := converter{file: file, dialect: d, limit: limit, done: map[*yaml.Node]*node{}}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	var documents []*node
	for weight := 0; weight <= limit; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, c.flaw
		} else if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
		}
		for _, root := range document.Content {
			n, err := c.convert(root, 0)
			if err != nil {
				return nil, err
			}
			if weight += n.weight; !n.empty() {
				documents = append(documents, n)
			}
		}
	}
	return nil, tooManyNodes(limit)
}

func tooManyNodes(limit int) error {
	return &config.LimitError{What: "it has too many nodes once expanded", Setting: "ci_nodes", Limit: limit}
}

func (c *converter) convert(y *yaml.Node, depth int) (*node, error) {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	if n, seen := c.done[y]; seen && n == nil {
		return nil, fmt.Errorf("line %d: an alias refers to itself", y.Line)
	} else if seen {
		return n, nil
	}
	if depth > maxDepth {
		return nil, fmt.Errorf("line %d: it nests more than %d deep", y.Line, maxDepth)
	}
	if y.Anchor != "" {
		c.done[y] = nil
	}
	n := &node{kind: y.Kind, text: scalarText(y), file: c.file, line: y.Line, weight: 1 + len(y.Value)/bytesPerNode}
	if y.Style&yaml.TaggedStyle != 0 && y.Tag != "!!str" {
		n.tag = y.Tag
	}
	if n.tag == "!!binary" || n.tag == "!binary" {
		return nil, fmt.Errorf("line %d: a value is encoded as binary", y.Line)
	}
	n.items = slices.Grow(n.items, len(y.Content))
	for i, child := range y.Content {
		item, err := c.convert(child, depth+1)
		y.Content[i] = nil // so that both forms of a large file are not held whole; aliases go by done
		if err != nil {
			return nil, err
		}
		if n.weight += item.weight; n.weight > c.limit {
			return nil, tooManyNodes(c.limit)
		}
		n.items = append(n.items, item)
	}
	if y.Kind == yaml.MappingNode {
		n.fields, n.items = c.pair(n.items), nil
	}
	if y.Anchor != "" {
		c.done[y] = n
	}
	return n, nil
}

func scalarText(y *yaml.Node) string {
	switch y.Tag {
	case "!!null":
		return ""
	case "!!bool":
		return strings.ToLower(y.Value)
	}
	return y.Value
}

// pair makes fields of alternating keys and values.
func (c *converter) pair(items []*node) []field {
	var fields []field
	index, written := map[string]int{}, map[string]bool{}
	set := func(f field, replace bool) {
		if i, found := index[f.key]; !found {
			index[f.key], fields = len(fields), append(fields, f)
		} else if replace {
			fields[i] = f
		}
	}
	for i := 0; i+1 < len(items); i += 2 {
		key, value := items[i], items[i+1]
		if key.text == "<<" {
			for _, f := range c.merged(key.line, value) {
				set(f, c.dialect == rubyYAML)
			}
			continue
		}
		name := key.text
		if key.kind != yaml.ScalarNode {
			name = fmt.Sprintf("%x", key.sum(nil))
		}
		if _, repeated := index[name]; repeated && c.dialect == cirrusYAML {
			fields = append(fields, field{name, key.line, value})
			continue
		}
		spelling := name
		if c.dialect == githubYAML {
			spelling = strings.ToLower(name)
		}
		if written[spelling] && c.dialect != rubyYAML && c.flaw == nil {
			c.flaw = fmt.Errorf("line %d: the key %q is repeated", key.line, name)
		}
		written[spelling] = true
		set(field{name, key.line, value}, true)
	}
	return fields
}

// merged returns the fields that a merge key brings. Of several mappings, the first wins.
func (c *converter) merged(line int, value *node) []field {
	if c.dialect == githubYAML && c.flaw == nil {
		c.flaw = fmt.Errorf("line %d: GitHub does not support the merge key <<", line)
	}
	var fields []field
	seen := map[string]bool{}
	for _, source := range value.list() {
		for _, f := range source.fields {
			if !seen[f.key] {
				seen[f.key], fields = true, append(fields, f)
			}
		}
	}
	return fields
}
