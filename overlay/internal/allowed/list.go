// Package allowed reads and writes an agent's list of what it may always do,
// and keeps the entries that tasks have added.
package allowed

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/git-escrow/internal/text"
)

// A List is the dotted path of a list of strings in a JSON file. An empty file has an empty list.
type List string

type member struct {
	name  string
	value jsontext.Value
}

// members returns those of an object in their order. A name that comes twice is an error.
func members(object []byte) (all []member, err error) {
	if object = bytes.TrimSpace(text.Normalize(object)); len(object) == 0 {
		return nil, nil
	}
	if value := jsontext.Value(object); !value.IsValid() || value.Kind() != '{' {
		return nil, errors.New("it is not a JSON object")
	}
	decoder := jsontext.NewDecoder(bytes.NewReader(object))
	for _, err = decoder.ReadToken(); err == nil && decoder.PeekKind() == '"'; {
		var name jsontext.Token
		if name, err = decoder.ReadToken(); err == nil {
			m := member{name: name.String()}
			m.value, err = decoder.ReadValue()
			all = append(all, member{m.name, m.value.Clone()})
		}
	}
	return all, err
}

// Read returns the list's entries.
func (l List) Read(content []byte) (entries []string, err error) {
	for name := range strings.SplitSeq(string(l), ".") {
		all, err := members(content)
		i := slices.IndexFunc(all, func(m member) bool { return m.name == name })
		if err != nil || i < 0 {
			return nil, err
		}
		content = all[i].value
	}
	return entries, json.Unmarshal(content, &entries)
}

// Write returns the file with these entries in the list, and all else in the order that it had.
func (l List) Write(content []byte, entries []string) ([]byte, error) {
	all, err := members(content)
	if err != nil {
		return nil, err
	}
	name, rest, nested := strings.Cut(string(l), ".")
	i := slices.IndexFunc(all, func(m member) bool { return m.name == name })
	if i < 0 {
		i, all = len(all), append(all, member{name: name})
	}
	if nested {
		all[i].value, err = List(rest).Write(all[i].value, entries)
	} else {
		all[i].value, err = json.Marshal(append([]string{}, entries...))
	}
	var out bytes.Buffer
	encoder := jsontext.NewEncoder(&out, jsontext.WithIndent("  "))
	err = errors.Join(err, encoder.WriteToken(jsontext.BeginObject))
	for _, m := range all {
		err = errors.Join(err, encoder.WriteToken(jsontext.String(m.name)), encoder.WriteValue(m.value))
	}
	err = errors.Join(err, encoder.WriteToken(jsontext.EndObject))
	return out.Bytes(), err
}

// Same reports whether two files that can be read say the same. An empty list or object says nothing.
func Same(a, b []byte) bool {
	said := func(content []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(text.Normalize(content)))
		decoder.UseNumber()
		_ = decoder.Decode(&value) // an empty file leaves it nil
		return pruned(value)
	}
	return reflect.DeepEqual(said(a), said(b))
}

func pruned(value any) any {
	switch v := value.(type) {
	case []any:
		if len(v) == 0 {
			return nil
		}
	case map[string]any:
		for name := range v {
			if v[name] = pruned(v[name]); v[name] == nil {
				delete(v, name)
			}
		}
		if len(v) == 0 {
			return nil
		}
	}
	return value
}

// Without returns the entries that others does not have.
func Without(entries, others []string) []string {
	drop := map[string]bool{}
	for _, entry := range others {
		drop[entry] = true
	}
	return slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return drop[entry] })
}
