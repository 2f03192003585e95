package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/jsonc"
	"go.yaml.in/yaml/v3"
)

// maxDepth bounds the nesting of a document. No real manifest comes near it.
const maxDepth = 64

// A node is part of a decoded document. Asking for what is not there gives an empty node.
type node struct{ value any }

// Errors give a place and never the parser's words, which can quote a secret.
func malformed(format string, line int) error {
	if line > 0 {
		return fmt.Errorf("line %d is not valid %s", line, format)
	}
	return fmt.Errorf("it is not valid %s", format)
}

// decodeJSON also takes comments and trailing commas, as editors do. It decodes
// into maps, since a struct would match keys that differ in letter case.
func decodeJSON(content []byte) (node, error) {
	var n node
	if len(bytes.TrimSpace(content)) == 0 {
		return n, nil
	}
	err := json.Unmarshal(content, &n.value)
	if err != nil {
		err = json.Unmarshal(jsonc.ToJSON(content), &n.value)
	}
	var syntax *json.SyntaxError
	if errors.As(err, &syntax) {
		return n, malformed("JSON", 1+bytes.Count(content[:min(int(syntax.Offset), len(content))], []byte("\n")))
	} else if err != nil {
		return n, malformed("JSON", 0)
	}
	return n, n.checkDepth(0)
}

func decodeTOML(content []byte) (node, error) {
	var table map[string]any
	err := toml.Unmarshal(content, &table)
	var syntax *toml.DecodeError
	if errors.As(err, &syntax) {
		line, _ := syntax.Position()
		return node{}, malformed("TOML", line)
	} else if err != nil {
		return node{}, malformed("TOML", 0)
	}
	return node{table}, node{table}.checkDepth(0)
}

// decodeYAML returns several documents as a list of them.
func decodeYAML(content []byte) (node, error) {
	documents, err := yamlDocuments(content)
	if err != nil {
		return node{}, err
	}
	n := node{documents}
	if len(documents) == 1 {
		n = node{documents[0]}
	}
	return n, n.checkDepth(0)
}

func yamlDocuments(content []byte) (documents []any, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			var line int
			_, _ = fmt.Sscanf(err.Error(), "yaml: line %d:", &line) // not every error has one
			return nil, malformed("YAML", line)
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// Documents decodes a JSON, YAML or TOML file, by its name. An error never quotes the content.
func Documents(name string, content []byte) (documents []any, err error) {
	if ext := strings.ToLower(path.Ext(name)); ext == ".yaml" || ext == ".yml" {
		if documents, err = yamlDocuments(content); err == nil {
			err = node{documents}.checkDepth(0)
		}
	} else {
		var n node
		if n, err = (&file{path: name, content: content}).decode(); n.exists() {
			documents = []any{n.value}
		}
	}
	if err != nil {
		return nil, err
	}
	return documents, nil
}

// decode chooses the format by the file's name.
func (f *file) decode() (node, error) {
	switch name := strings.ToLower(path.Base(f.path)); {
	case strings.HasSuffix(name, ".toml"), name == "pipfile", name == "config":
		return decodeTOML(f.content)
	case strings.HasSuffix(name, ".yaml"), strings.HasSuffix(name, ".yml"):
		return decodeYAML(f.content)
	}
	return decodeJSON(f.content)
}

// structured makes a reader of a function that takes the decoded file.
func structured(read func(*file, node)) func(*file) error {
	return func(f *file) error {
		document, err := f.decode()
		if err == nil {
			read(f, document)
		}
		return err
	}
}

func (n node) checkDepth(depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	list, _ := n.value.([]any)
	for _, children := range []iter.Seq[any]{maps.Values(n.table()), slices.Values(list)} {
		for child := range children {
			if _, leaf := child.(string); !leaf {
				if err := (node{child}).checkDepth(depth + 1); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (n node) table() map[string]any {
	loose, ok := n.value.(map[any]any) // YAML, where some key is not a string
	if !ok {
		table, _ := n.value.(map[string]any)
		return table
	}
	table := map[string]any{}
	for key, value := range loose {
		table[fmt.Sprint(key)] = value
	}
	return table
}

func (n node) get(keys ...string) node {
	for _, key := range keys {
		n = node{n.table()[key]}
	}
	return n
}

func (n node) exists() bool { return n.value != nil }

// fields yields the members of a table, by name.
func (n node) fields() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		table := n.table()
		for _, key := range slices.Sorted(maps.Keys(table)) {
			if !yield(key, node{table[key]}) {
				return
			}
		}
	}
}

// list returns the members of a list. Anything else is a list of itself.
func (n node) list() []node {
	values, ok := n.value.([]any)
	if !ok && n.exists() {
		return []node{n}
	}
	nodes := make([]node, len(values))
	for i, value := range values {
		nodes[i] = node{value}
	}
	return nodes
}

// text returns a string as it is, and anything else in one canonical form.
func (n node) text() string {
	switch value := n.value.(type) {
	case nil:
		return ""
	case string:
		return value
	}
	if encoded, err := json.Marshal(n.value); err == nil {
		return string(encoded)
	}
	return fmt.Sprint(n.value)
}

// walk visits each value that is neither a table nor a list, with the keys
// that lead to it and the positions in the lists on the way.
func (n node) walk(keys []string, at string, visit func(keys []string, at string, leaf node)) {
	if _, isList := n.value.([]any); isList {
		for i, member := range n.list() {
			member.walk(keys, at+"/"+strconv.Itoa(i), visit)
		}
	} else if len(n.table()) > 0 {
		for key, member := range n.fields() {
			if len(key) > maxShown {
				key = strings.ToValidUTF8(key[:maxShown/4], "") + fingerprint(key)
			}
			member.walk(append(keys, key), at+".", visit)
		}
	} else {
		visit(keys, at, n)
	}
}
