package pipeline

import (
	"bytes"
	"crypto/sha256"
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
)

const (
	bytesPerNode = 16 // long text counts as several nodes, so that aliases cannot multiply it
	maxDepth     = 200
)

// A node is a YAML value with its aliases expanded. Scalars stay text, so "on"
// is no boolean and 3.10 keeps its zero. A nil node is an absent value. Nodes
// are shared and never changed.
type node struct {
	kind   yaml.Kind
	tag    string // only a custom one, such as !reference
	text   string
	fields []field
	items  []*node
	file   string
	line   int
	weight int // the count of nodes at and below this one
}

type field struct {
	key   string
	line  int
	value *node
}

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
	for _, child := range y.Content {
		item, err := c.convert(child, depth+1)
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

func (n *node) empty() bool { return n == nil || n.kind == yaml.ScalarNode && n.text == "" }

func (n *node) isMap() bool { return n != nil && n.kind == yaml.MappingNode }

func (n *node) entries() []field {
	if n == nil {
		return nil
	}
	return n.fields
}

// get follows keys. A key in another letter case is read too, unless the exact one is there.
func (n *node) get(keys ...string) *node {
	for _, key := range keys {
		var found *node
		for _, f := range n.entries() {
			if f.key == key || found == nil && strings.EqualFold(f.key, key) {
				found = f.value
			}
		}
		n = found
	}
	return n
}

func (n *node) str() string {
	if n == nil {
		return ""
	}
	return n.text
}

// list returns a sequence's items, or a lone value as a list of one.
func (n *node) list() []*node {
	switch {
	case n.empty():
		return nil
	case n.kind == yaml.SequenceNode:
		return n.items
	}
	return []*node{n}
}

// scalars returns every scalar value at or below n.
func (n *node) scalars() (all []*node) {
	var walk func(*node)
	walk = func(n *node) {
		if n.kind == yaml.ScalarNode && n.text != "" {
			all = append(all, n)
		}
		for _, f := range n.fields {
			walk(f.value)
		}
		for _, item := range n.items {
			walk(item)
		}
	}
	if n != nil {
		walk(n)
	}
	return all
}

func (n *node) texts() (all []string) {
	for _, scalar := range n.scalars() {
		all = append(all, scalar.text)
	}
	return all
}

// sum is a digest of a value's meaning, whatever its layout, quoting and key
// order. If spell is not nil, it gives each scalar its one spelling.
func (n *node) sum(spell func(string) string) string {
	switch {
	case n == nil:
		return ""
	case n.kind == yaml.ScalarNode && spell != nil:
		return digest("scalar", n.tag, spell(n.text))
	case n.kind == yaml.ScalarNode:
		return digest("scalar", n.tag, n.text)
	}
	var parts []string
	for _, f := range n.fields {
		parts = append(parts, digest(f.key, f.value.sum(spell)))
	}
	slices.Sort(parts)
	for _, item := range n.items {
		parts = append(parts, item.sum(spell))
	}
	return digest(append(parts, n.tag, string(rune(n.kind)))...)
}

func digest(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		joined = append(append(joined, byte(len(part)>>24), byte(len(part)>>16), byte(len(part)>>8), byte(len(part))), part...)
	}
	sum := sha256.Sum256(joined)
	return string(sum[:])
}
