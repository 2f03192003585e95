package mcp

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
)

// The methods that escrow looks into.
const (
	CallTool  = "tools/call"
	ListTools = "tools/list"
)

const (
	longestName = 256
	deepest     = 100
)

type object = map[string]any

// A Message is one JSON-RPC message from a client.
type Message struct {
	ID     any    // nil for a notification
	Method string // empty for an answer to the server
	Tool   string // the one that it calls
	params object
	result any
}

// Parse reads a message that every server reads alike, and that its headers describe.
func Parse(content []byte, header http.Header) (*Message, error) {
	if !utf8.Valid(content) || !json.Valid(content) {
		return nil, errors.New("it is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.UseNumber()
	value, err := decode(decoder, 0)
	if err != nil {
		return nil, err
	}
	top, _ := value.(object)
	m := &Message{ID: top["id"], result: top["result"]}
	m.Method, _ = top["method"].(string)
	m.params, _ = top["params"].(object)
	known := []string{"jsonrpc", "id", "method", "params"}
	if m.Method == "" {
		known = []string{"jsonrpc", "id", "result", "error"}
	}
	for name := range top {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the field %.40q has no place in it", secrets.Redact(name))
		}
	}
	if m.Method == CallTool {
		m.Tool, _ = m.params["name"].(string)
	}
	arguments, named := m.params["arguments"].(object)
	switch {
	case m.Method == "" && m.result == nil && top["error"] == nil, top["params"] != nil && m.params == nil, m.params["arguments"] != nil && !named:
		return nil, errors.New("it is not a message of the protocol")
	case m.Method == CallTool && m.Tool == "", len(m.Method) > longestName, len(m.Tool) > longestName:
		return nil, errors.New("the name of its method or tool is missing, or too long")
	case foldsTogether(m.params, "name", "arguments", "uri", "_meta"), foldsTogether(arguments):
		return nil, errors.New("two of its names differ only in letter case")
	}
	return m, m.checkHeader(header)
}

// decode reads a value in which no object has the same name twice.
func decode(decoder *json.Decoder, depth int) (any, error) {
	token, err := decoder.Token()
	if _, opens := token.(json.Delim); !opens || err != nil {
		return token, err
	} else if depth > deepest {
		return nil, errors.New("it is nested too deeply")
	}
	fields, list := object{}, []any{}
	for decoder.More() {
		var name string
		if token == json.Delim('{') {
			key, _ := decoder.Token() // the whole is valid JSON
			name, _ = key.(string)
		}
		value, err := decode(decoder, depth+1)
		if _, repeated := fields[name]; repeated || err != nil {
			return nil, cmp.Or(err, errors.New("an object in it has the same name twice"))
		} else if token == json.Delim('{') {
			fields[name] = value
		} else {
			list = append(list, value)
		}
	}
	if _, err = decoder.Token(); token == json.Delim('{') {
		return fields, err
	}
	return list, err
}

// foldsTogether reports whether a server that ignores letter case could take one
// of an object's names for another of them, or for one of these.
func foldsTogether(fields object, known ...string) bool {
	seen := map[string]string{}
	for _, name := range slices.AppendSeq(known, maps.Keys(fields)) {
		folded := strings.ToLower(strings.ToUpper(name))
		if other, found := seen[folded]; found && other != name {
			return true
		}
		seen[folded] = name
	}
	return false
}

// checkHeader refuses headers by which a gateway would route the message as another.
func (m *Message) checkHeader(header http.Header) error {
	for name, want := range map[string]string{"Mcp-Method": m.Method, "Mcp-Name": m.Tool} {
		for _, value := range header[name] {
			if packed, is := strings.CutPrefix(value, "=?base64?"); is {
				plain, _ := base64.StdEncoding.DecodeString(strings.TrimSuffix(packed, "?="))
				value = string(plain)
			}
			if value != want && (name == "Mcp-Method" || m.Tool != "") {
				return fmt.Errorf("its header %s differs from its body", name)
			}
		}
	}
	return nil
}

// Opens reports whether the message is the first that a client sends.
func (m *Message) Opens() bool { return m.Method == "initialize" || m.Method == "server/discover" }

// Asks reports whether the message expects an answer. It may be nil.
func (m *Message) Asks() bool { return m != nil && m.Method != "" && m.ID != nil }

// Subject names the message for a person: by its tool, or else its method.
func (m *Message) Subject() string { return secrets.Redact(cmp.Or(m.Tool, m.Method, "answer")) }

// Lasting returns what stays the same when a client sends the message again.
func (m *Message) Lasting() []byte {
	params := maps.Clone(m.params)
	if delete(params, "_meta"); m.Method == "" {
		return encode([]any{m.ID, m.result})
	}
	return encode([]any{m.Method, params})
}

// Shown returns the arguments, laid out for a person.
func (m *Message) Shown() []byte {
	arguments, _ := m.params["arguments"].(object)
	if len(arguments) == 0 {
		return []byte("none")
	}
	var shown bytes.Buffer
	_ = json.Indent(&shown, encode(arguments), "", "  ")
	return shown.Bytes()
}

// Describe adds the message to the facts of its request.
func (m *Message) Describe(to *facts.MCP) {
	to.Method, to.Tool = secrets.Redact(m.Method), secrets.Redact(m.Tool)
	if arguments, given := m.params["arguments"].(object); given {
		to.Arguments = masked(arguments).(object)
	}
	if m.Method != "" {
		return
	}
	result, isObject := m.result.(object)
	_, roots := result["roots"]
	declines := result["action"] == "decline" || result["action"] == "cancel"
	if to.Answer = "content"; m.result == nil || isObject && len(result) == 0 || len(result) == 1 && (roots || declines) {
		to.Answer = "bare"
	}
}

func masked(value any) any {
	switch v := value.(type) {
	case string:
		return secrets.Redact(v)
	case json.Number:
		if whole, err := v.Int64(); err == nil {
			return whole
		} else if near, err := v.Float64(); err == nil {
			return near
		}
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = masked(v[i])
		}
		return list
	case object:
		fields := object{}
		for name := range v {
			fields[secrets.Redact(name)] = masked(v[name])
		}
		return fields
	}
	return value
}

var (
	webAddress  = match.Regexp(`(?i)https?://[^\s"'<>]+`)
	namesAPlace = match.Regexp(`(?i)(url|uri|link|href|host|hostname|domain|site)s?$`)
	bareAddress = match.Regexp(`^\s*[\w-]+(\.[\w-]+)+(:\d+)?([/?]|\s*$)`)
)

// Addresses returns the web addresses among the message's arguments, which its server may fetch.
func (m *Message) Addresses() (addresses []string) {
	var search func(name string, value any)
	search = func(name string, value any) {
		switch v := value.(type) {
		case string:
			if namesAPlace().MatchString(name) { // all of it is the address, whatever it holds
				if v = strings.ReplaceAll(strings.TrimSpace(v), " ", "%20"); bareAddress().MatchString(v) {
					v = "https://" + v
				}
				if strings.HasPrefix(strings.ToLower(v), "http") {
					addresses = append(addresses, v)
					return
				}
			}
			addresses = append(addresses, webAddress().FindAllString(v, -1)...)
		case []any:
			for _, item := range v {
				search(name, item)
			}
		case object:
			for name, item := range v {
				search(name, item)
			}
		}
	}
	search("", object{"": m.params["arguments"], "uri": m.params["uri"]})
	return addresses
}

// Stop returns the answer to a message that escrow has not passed on. A call gets
// it as the tool's result, which the agent shows to its model.
func (m *Message) Stop(why string) []byte {
	if m.Method != CallTool {
		return failure(m.ID, why)
	}
	return encode(object{"jsonrpc": "2.0", "id": m.ID, "result": object{
		"resultType": "complete", "isError": true, "content": []any{object{"type": "text", "text": why}},
	}})
}

func failure(id any, why string) []byte {
	const internalError = -32603
	return encode(object{"jsonrpc": "2.0", "id": id, "error": object{"code": internalError, "message": why}})
}

// Readdress returns the answer to an earlier try as the answer to this one.
func (m *Message) Readdress(answer []byte) []byte {
	var fields map[string]json.RawMessage
	if json.Unmarshal(answer, &fields) != nil || fields["id"] == nil {
		return answer
	}
	fields["id"] = encode(m.ID)
	return encode(fields)
}

func encode(value any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // what was decoded can be encoded
	return bytes.TrimSpace(out.Bytes())
}
