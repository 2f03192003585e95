package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/git-escrow/policies/data"
)

// A Body is what the body of a conversation's request asks of the provider.
type Body struct {
	Content []byte   // what to send: the same, unless a search tool had to be taken offline
	Reads   []string // URLs that the provider would fetch
	Held    string   // a field that has it call a server, or let the model choose one
	Refused string   // such a field, where the agent has a way of its own
}

// A rule is a line of the list model_fetches.
type rule struct{ action, path, value string }

// rules are filed under the last name of their path.
var rules = sync.OnceValue(func() map[string][]rule {
	filed := map[string][]rule{}
	for _, row := range data.Table("model_fetches") {
		last := row[1][strings.LastIndex(row[1], ".")+1:]
		filed[last] = append(filed[last], rule{row[0], "." + row[1], row[2]})
	}
	return filed
})

// ErrNotJSON means that a body is not one JSON object.
var ErrNotJSON = errors.New("the body is not one JSON object")

// Inspect reads a body. It sees every copy of a repeated name, in any letter
// case and spelling, so it misses none that a provider's parser would choose.
func Inspect(content []byte) (*Body, error) {
	w := &walker{content: content, decoder: jsontext.NewDecoder(bytes.NewBuffer(content),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
	if w.decoder.PeekKind() != '{' || w.value(nil, nil) != nil {
		return nil, ErrNotJSON
	}
	if _, err := w.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, ErrNotJSON
	}
	if w.body.Content = content; w.copied > 0 {
		w.body.Content = append(w.rewritten, content[w.copied:]...)
	}
	return &w.body, nil
}

type walker struct {
	content []byte
	decoder *jsontext.Decoder
	body    Body

	searches  bool   // the object being read is a search tool
	rewritten []byte // stands for content[:copied]
	copied    int64
}

// value reads the value at a path, to which these rules apply.
func (w *walker) value(at []byte, applying []rule) error {
	kind := w.decoder.PeekKind()
	switch {
	case slices.ContainsFunc(applying, func(r rule) bool { return r.action == "data" }):
		return w.decoder.SkipValue()
	case kind == '[':
		_, err := w.decoder.ReadToken()
		for err == nil && w.decoder.PeekKind() != ']' {
			err = w.value(at, applying)
		}
		if err == nil {
			_, err = w.decoder.ReadToken()
		}
		return err
	case kind == '{':
		w.apply(applying, "")
		return w.object(at)
	case kind != '"' || len(applying) == 0:
		return w.decoder.SkipValue()
	}
	token, err := w.decoder.ReadToken()
	if err == nil {
		w.apply(applying, token.String())
	}
	return err
}

func (w *walker) object(at []byte) error {
	if _, err := w.decoder.ReadToken(); err != nil {
		return err
	}
	start, outer := w.decoder.InputOffset()-1, w.searches
	defer func() { w.searches = outer }()
	for w.searches = false; w.decoder.PeekKind() != '}'; {
		token, err := w.decoder.ReadToken()
		if err != nil {
			return err
		}
		name := fold(token.String())
		here := append(append(at, '.'), name...)
		var applying []rule
		for _, r := range rules()[name] {
			if bytes.HasSuffix(here, []byte(r.path)) {
				applying = append(applying, r)
			}
		}
		if err := w.value(here, applying); err != nil {
			return err
		}
	}
	if _, err := w.decoder.ReadToken(); err != nil || !w.searches {
		return err
	}
	return w.takeOffline(start, w.decoder.InputOffset())
}

// fold gives the spellings that some server takes for one name the same form.
func fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.ToUpper(name)), "_", "")
}

func (w *walker) apply(applying []rule, value string) {
	for _, r := range applying {
		if r.value != "*" {
			if matches, _ := path.Match(r.value, strings.ReplaceAll(strings.ToLower(value), "/", ":")); !matches {
				continue
			}
		}
		field := strings.Trim(string(w.decoder.StackPointer()), "/")
		switch r.action {
		case "read":
			if value != "" && !isInline(value) {
				w.body.Reads = append(w.body.Reads, value)
			}
		case "offline":
			w.searches = true
		case "refuse":
			w.body.Refused = field
		default:
			w.body.Held = field
		}
	}
}

// isInline tells a file's content, as a data URL or in bare base64, from an address.
func isInline(value string) bool {
	return strings.HasPrefix(value, "data:") || !strings.ContainsAny(value, ":.")
}

// takeOffline rewrites the search tool at a place in the content so that it opens no live page.
func (w *walker) takeOffline(start, end int64) error {
	var tool map[string]json.RawMessage
	if start < w.copied || json.Unmarshal(w.content[start:end], &tool) != nil {
		return ErrNotJSON // one tool inside another
	}
	maps.DeleteFunc(tool, func(name string, _ json.RawMessage) bool { return strings.HasSuffix(fold(name), "webaccess") })
	tool["external_web_access"] = json.RawMessage("false")
	offline, err := json.Marshal(tool)
	w.rewritten, w.copied = append(append(w.rewritten, w.content[w.copied:start]...), offline...), end
	return err
}
