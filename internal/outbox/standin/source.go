package standin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/tidwall/jsonc"
	"golang.org/x/net/http/httpguts"

	"example.com/git-escrow/internal/text"
)

// A Source says where the user keeps a secret: in a variable, in a file, or in a
// field of a JSON or TOML file.
type Source struct {
	Variable string   `json:"variable,omitempty"`
	File     string   `json:"file,omitempty"`
	Field    []string `json:"field,omitempty"`
	Header   string   `json:"header,omitempty"` // picks one of its lines of "Name: value"
	Entry    string   `json:"entry,omitempty"`  // names a variable of a .env file, a login in package settings, or a NAME=value in a field or its URL
}

func (s Source) String() string {
	parts := []string{s.Entry, s.Header, strings.Join(s.Field, "."), s.Variable, s.File}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " in ")
}

// Read returns the value that the source has now. Its errors hold no secret.
func (s Source) Read(getenv func(string) string) (string, error) {
	var value string
	switch {
	case s.Variable != "":
		value = getenv(s.Variable)
	case len(s.Field) > 0:
		fields, err := ReadFields(s.File)
		if err != nil {
			return "", err
		}
		if value = fields.Text(s.Field...); s.Entry != "" && strings.HasPrefix(value, s.Entry+"=") {
			value = value[len(s.Entry)+1:]
		} else if s.Entry != "" {
			_, written, _ := strings.Cut(value, "?")
			query, _ := url.ParseQuery(written) // it keeps the pairs that it can read
			value = query.Get(s.Entry)
		}
	default:
		content, err := text.ReadFile(s.File)
		if err != nil {
			return "", err
		}
		if value = string(content); s.Entry != "" {
			value = s.valueIn(Dotenv{Path: s.File, Real: value}.Show().Secrets)
		}
	}
	if s.Header != "" {
		value = HeaderLines(value).Text(s.Header)
	}
	if value = strings.TrimSpace(value); value == "" {
		return "", fmt.Errorf("%s is not set here", s)
	} else if !httpguts.ValidHeaderFieldValue(value) {
		return "", fmt.Errorf("%s is not one line of text", s)
	}
	return value, nil
}

func (s Source) valueIn(set Set) string {
	for _, secret := range set {
		if secret.Entry == s.Entry {
			return secret.Value
		}
	}
	return ""
}

// Fields are the content of a JSON or TOML file, or of a table in it.
type Fields map[string]any

// ParseFields reads TOML if the name says so, and else JSON that may have comments.
func ParseFields(name string, content []byte) (Fields, error) {
	var fields Fields
	var err error
	if content = text.Normalize(content); filepath.Ext(name) == ".toml" {
		err = toml.Unmarshal(content, &fields)
	} else {
		fields, err = parseJSON(jsonc.ToJSON(content))
	}
	if err != nil { // the parser's words may quote a secret
		return nil, fmt.Errorf("%q is not well formed", name)
	}
	if fields == nil {
		fields = Fields{}
	}
	return fields, nil
}

// listMark is among the fields of a file that is one list. The others are named by their place in it.
const listMark = "\x00list"

func parseJSON(content []byte) (fields Fields, err error) {
	decoder := json.NewDecoder(bytes.NewReader(content))
	if decoder.UseNumber(); !bytes.HasPrefix(bytes.TrimSpace(content), []byte("[")) {
		err = decoder.Decode(&fields)
		return fields, err
	}
	var list []any
	err, fields = decoder.Decode(&list), Fields{listMark: true}
	for i, item := range list {
		fields[strconv.Itoa(i)] = item
	}
	return fields, err
}

// ReadFields reads a file that its owner may be rewriting in place.
func ReadFields(name string) (Fields, error) {
	for tries := 5; ; tries-- {
		content, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		if fields, err := ParseFields(name, content); err == nil || tries == 0 {
			return fields, err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// HeaderLines reads lines of "Name: value".
func HeaderLines(lines string) Fields {
	fields := Fields{}
	for line := range strings.Lines(lines) {
		if name, value, found := strings.Cut(line, ":"); found {
			fields[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	return fields
}

// Get returns the value at a path, or nil. In a list, a name is a place.
func (f Fields) Get(path ...string) any {
	var value any = map[string]any(f)
	for _, name := range path {
		list, _ := value.([]any)
		table, _ := value.(map[string]any)
		value = table[name]
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(list) {
			value = list[i]
		}
	}
	return value
}

// Table returns the table at a path, or nil.
func (f Fields) Table(path ...string) Fields {
	table, _ := f.Get(path...).(map[string]any)
	return table
}

// Text returns the string at a path, or nothing.
func (f Fields) Text(path ...string) string {
	value, _ := f.Get(path...).(string)
	return value
}

// Put sets the value at a path, and makes the tables on the way.
func (f Fields) Put(path []string, value any) {
	for _, name := range path[:len(path)-1] {
		if f.Table(name) == nil {
			f[name] = map[string]any{}
		}
		f = f.Table(name)
	}
	f[path[len(path)-1]] = value
}

// JSON returns the fields as the content of a file.
func (f Fields) JSON() []byte {
	whole := any(f)
	if f[listMark] == true {
		list := make([]any, len(f)-1)
		for i := range list {
			list[i] = f[strconv.Itoa(i)]
		}
		whole = list
	}
	content, _ := json.MarshalIndent(whole, "", "  ") // what was decoded can be encoded
	return append(content, '\n')
}
