package forgeapi

import (
	"bytes"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/lexer"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/text/glob"
	"example.com/git-escrow/policies/data"
)

const (
	mostText  = 2 << 20 // no forge takes a longer comment
	mostNames = 1000
)

var (
	// GitLab obeys "/merge" at the start of a line, and bots obey that or their name.
	lineCommand = match.Regexp(`(?m)^[\s>]*(?:(/[a-z_-]+)(?:[ \t]|$)|(bors):?[ \t]+([\w+=-]+))`)
	mention     = match.Regexp(`\B@([\w-]+)(\[bot\])?(?:[ \t:,]+([\w+=-]+))?`)
	bots        = sync.OnceValue(func() glob.List {
		list, err := glob.Names(data.List("forge_command_bots"))
		if err != nil {
			panic(err)
		}
		return list
	})
)

// A textSearch gathers the commands and the names of fields in every reading of a request.
type textSearch struct{ commands, fields map[string]bool }

// Text returns the commands and field names in a request. It returns nil unless
// the request may be a write to a forge's API.
func Text(r *inspect.Request, content []byte, found *facts.Request) *facts.ForgeText {
	mutates := found.GraphQL != nil && len(found.GraphQL.Mutations) > 0
	if !mutates && (r.Method == http.MethodGet || !mayBeForgeAPI(slices.Concat(found.Flat, found.Segments))) {
		return nil
	} else if len(content) > mostText {
		return &facts.ForgeText{}
	}
	s := textSearch{commands: map[string]bool{}, fields: map[string]bool{}}
	s.addForm(r.URL.RawQuery)
	parsed := slices.Contains([]string{"empty", "json", "form"}, found.Shape)
	switch r.MediaType() {
	case "application/x-www-form-urlencoded":
		s.addForm(string(content))
	case "application/graphql":
		parsed = found.GraphQL != nil && found.GraphQL.Parsed
		s.addGraphQL(string(content))
	}
	if json.Valid(content) {
		s.addJSON(json.NewDecoder(bytes.NewReader(content)), "")
	} else if !parsed {
		s.add("", string(content))
	}
	if len(s.commands)+len(s.fields) > mostNames {
		return &facts.ForgeText{}
	}
	return &facts.ForgeText{Parsed: parsed, Commands: inspect.ShownNames(s.commands), Fields: inspect.ShownNames(s.fields)}
}

// add searches the value of one field.
func (s textSearch) add(field, value string) {
	switch field {
	case "query":
		s.addGraphQL(value)
	case "variables":
		if json.Valid([]byte(value)) {
			s.addJSON(json.NewDecoder(strings.NewReader(value)), "")
		}
	case "assignee", "assignees", "assignees[]":
		value = "@" + value
	}
	// One reader drops a carriage return, and another ends a line at it.
	if value = strings.ToLower(value); strings.Contains(value, "\r") {
		value = strings.ReplaceAll(value, "\r", "") + "\n" + strings.ReplaceAll(value, "\r", "\n")
	}
	for _, m := range lineCommand().FindAllStringSubmatch(value, -1) {
		s.commands[strings.TrimSpace(m[1]+m[2]+" "+m[3])] = true
	}
	for _, m := range mention().FindAllStringSubmatch(value, -1) {
		if m[2] != "" || bots().Match(m[1]) {
			s.commands[strings.TrimSpace("@"+m[1]+" "+m[3])] = true
		}
	}
}

// addForm reads a form twice, since servers differ on whether a semicolon parts fields.
func (s textSearch) addForm(form string) {
	for _, reading := range []string{form, strings.ReplaceAll(form, ";", "%3B")} {
		for name, values := range inspect.Parameters(reading) {
			for _, value := range values {
				if value != "" {
					s.fields[name] = true
					s.add(name, value)
				}
			}
		}
	}
}

// addJSON reads one value of valid JSON. Of two fields with one name, both count.
func (s textSearch) addJSON(decoder *json.Decoder, field string) {
	decoder.UseNumber()
	switch token, _ := decoder.Token(); token := token.(type) {
	case string:
		s.add(field, token)
	case json.Delim:
		for decoder.More() {
			if token == '{' {
				key, _ := decoder.Token()
				name, _ := key.(string)
				field = strings.ToLower(name)
				s.fields[field] = true
			}
			s.addJSON(decoder, field)
		}
		_, _ = decoder.Token()
	}
}

func (s textSearch) addGraphQL(document string) {
	tokens := lexer.New(&ast.Source{Input: document})
	for last := (lexer.Token{}); ; {
		token, err := tokens.ReadToken()
		switch {
		case err != nil || token.Kind == lexer.EOF:
			return
		case token.Kind == lexer.String || token.Kind == lexer.BlockString:
			s.add("", token.Value)
		case token.Kind == lexer.Colon:
			s.fields[strings.ToLower(last.Value)] = true
		}
		if token.Kind != lexer.Comment {
			last = token
		}
	}
}
