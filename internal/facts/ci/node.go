package ci

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/internal/facts/script"
)

const smallMapping = 24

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
	weight int              // the count of nodes at and below this one
	filled *filling         // on GitLab, if inputs were put into it
	index  map[string]*node // of a large mapping, made at first use: by key, and by NUL and the key in lower case
}

type field struct {
	key   string
	line  int
	value *node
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
		if found := n.exact(key); found != nil {
			n = found
		} else if n != nil && n.index != nil {
			n = n.index["\x00"+strings.ToLower(key)]
		} else if i := slices.IndexFunc(n.entries(), func(f field) bool { return strings.EqualFold(f.key, key) }); i >= 0 {
			n = n.fields[i].value
		} else {
			return nil
		}
	}
	return n
}

// exact is get for a system that minds the case of keys.
func (n *node) exact(key string) *node {
	if len(n.entries()) <= smallMapping {
		if i := slices.IndexFunc(n.entries(), func(f field) bool { return f.key == key }); i >= 0 {
			return n.fields[i].value
		}
		return nil
	}
	if n.index == nil {
		n.index = map[string]*node{}
		for _, f := range slices.Backward(n.fields) {
			n.index[f.key], n.index["\x00"+strings.ToLower(f.key)] = f.value, f.value
		}
	}
	return n.index[key]
}

// with returns a mapping like n that has other fields.
func (n *node) with(fields []field) *node {
	out := &node{kind: n.kind, tag: n.tag, fields: fields, file: n.file, line: n.line, weight: 1, filled: n.filled}
	for _, f := range fields {
		out.weight += 1 + f.value.weight
	}
	return out
}

func (n *node) size() int {
	if n == nil {
		return 0
	}
	return n.weight
}

// keys returns every key at or below n.
func (n *node) keys() (all []*node) {
	n.walk(func(n *node) {
		for _, f := range n.fields {
			all = append(all, &node{text: f.key, line: f.line})
		}
	})
	return all
}

func (n *node) walk(visit func(*node)) {
	if n == nil {
		return
	}
	visit(n)
	for _, f := range n.fields {
		f.value.walk(visit)
	}
	for _, item := range n.items {
		item.walk(visit)
	}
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
	n.walk(func(n *node) {
		if n.kind == yaml.ScalarNode && n.text != "" {
			all = append(all, n)
		}
	})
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
func (n *node) sum(canonical func(string) string) string {
	switch {
	case n == nil:
		return ""
	case n.kind == yaml.ScalarNode && canonical != nil:
		return digest("scalar", n.tag, canonical(n.text))
	case n.kind == yaml.ScalarNode:
		return digest("scalar", n.tag, n.text)
	}
	parts := make([]string, 0, len(n.fields)+len(n.items)+2)
	for _, f := range n.fields {
		parts = append(parts, digest(f.key, f.value.sum(canonical)))
	}
	slices.Sort(parts)
	for _, item := range n.items {
		parts = append(parts, item.sum(canonical))
	}
	return digest(append(parts, n.tag, string(rune(n.kind)))...)
}

var digest = script.Digest
