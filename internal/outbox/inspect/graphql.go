package inspect

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
)

const mostGraphQLTokens = 50_000

// GraphQL holds every document in a request. Servers differ in where they look
// for the query and which operation they run, so all of them count.
type GraphQL struct {
	parsed    bool
	kinds     []string
	mutations []*ast.Field
	selected  map[string]bool // the names of fields at any depth
	variables map[string]json.RawMessage
}

// GraphQL returns nil unless the request goes to a GraphQL endpoint or carries a mutation.
func (r *Request) GraphQL(content []byte) *GraphQL {
	parts, _ := Segments(r.URL.EscapedPath(), true)
	last := parts[max(0, len(parts)-2):]
	endpoint := slices.ContainsFunc(last, func(part string) bool { return part == "graphql" || part == "graphql.json" || part == "gql" })
	if len(last) == 2 && last[0] == "api" { // GitLab has a second endpoint, and takes any format after each
		name, _, _ := strings.Cut(last[1], ".")
		endpoint = endpoint || name == "graphql" || name == "glql"
	}
	queries := Parameters(r.URL.RawQuery)["query"]
	// A page or a package may be called graphql too.
	if len(content) == 0 && len(queries) == 0 && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		return nil
	}
	if !endpoint && len(queries) == 0 && !bytes.Contains(content, []byte("mutation")) {
		return nil
	}
	g := &GraphQL{parsed: true, selected: map[string]bool{}}
	for _, query := range queries {
		g.addDocument(query)
	}
	g.addBody(r, content)
	if !endpoint && len(g.mutations) == 0 {
		return nil
	}
	g.parsed = g.parsed && len(g.kinds) > 0
	return g
}

func (g *GraphQL) addBody(r *Request, content []byte) {
	var batch []json.RawMessage
	switch {
	case len(content) == 0:
	case r.MediaType() == "application/graphql":
		g.addDocument(string(content))
	case json.Unmarshal(content, &batch) == nil:
		for _, one := range batch {
			g.addCall(jsonObject(one))
		}
	default:
		g.addCall(r.Fields(content))
	}
}

func (g *GraphQL) addCall(fields map[string]json.RawMessage, ok bool) {
	for name, value := range fields {
		switch name {
		case "query", "variables", "operationName":
		case "extensions":
			// A persisted query runs whatever the server has under its hash.
			ok = ok && !bytes.Contains(value, []byte("persistedQuery")) && !bytes.Contains(value, []byte(`\u`))
		default:
			ok = false
		}
	}
	g.parsed = g.parsed && ok
	g.variables, _ = jsonObject(fields["variables"])
	g.addDocument(StringField(fields, "query"))
}

func (g *GraphQL) addDocument(query string) {
	document, err := parser.ParseQueryWithTokenLimit(&ast.Source{Input: query}, mostGraphQLTokens)
	if err != nil || len(document.Operations) == 0 {
		g.parsed = false
		return
	}
	for _, fragment := range document.Fragments {
		g.addSelected(fragment.SelectionSet)
	}
	for _, operation := range document.Operations {
		g.addSelected(operation.SelectionSet)
		g.kinds = append(g.kinds, string(operation.Operation))
		if operation.Operation == ast.Mutation {
			g.addFields(document, operation.SelectionSet, map[string]bool{})
		}
	}
}

func (g *GraphQL) addSelected(selections ast.SelectionSet) {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.Field:
			g.selected[s.Name] = true
			g.addSelected(s.SelectionSet)
		case *ast.InlineFragment:
			g.addSelected(s.SelectionSet)
		}
	}
}

func (g *GraphQL) addFields(document *ast.QueryDocument, selections ast.SelectionSet, spread map[string]bool) {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.Field:
			g.mutations = append(g.mutations, s)
		case *ast.InlineFragment:
			g.addFields(document, s.SelectionSet, spread)
		case *ast.FragmentSpread:
			if spread[s.Name] {
				continue
			}
			spread[s.Name] = true
			for _, fragment := range document.Fragments {
				if fragment.Name == s.Name {
					g.addFields(document, fragment.SelectionSet, spread)
				}
			}
		}
	}
}

func (g *GraphQL) Facts() *facts.GraphQL {
	if g == nil {
		return nil
	}
	found := &facts.GraphQL{Parsed: g.parsed, Kinds: g.kinds, Fields: ShownNames(g.selected)}
	for _, field := range g.mutations {
		found.Mutations = append(found.Mutations, ShownName(field.Name))
	}
	return found
}

// Input returns the fields of the input object of a request's only mutation.
func (g *GraphQL) Input() (mutation string, fields map[string]json.RawMessage, ok bool) {
	if g == nil || !g.parsed || len(g.kinds) != 1 || len(g.mutations) != 1 {
		return "", nil, false
	}
	field := g.mutations[0]
	if len(field.Arguments) != 1 || field.Arguments[0].Name != "input" {
		return "", nil, false
	}
	fields, ok = jsonObject(g.value(field.Arguments[0].Value))
	return field.Name, fields, ok
}

// value returns a value as JSON, or nil if that takes more than reading it off.
func (g *GraphQL) value(v *ast.Value) json.RawMessage {
	switch v.Kind {
	case ast.Variable:
		return g.variables[v.Raw]
	case ast.StringValue, ast.BlockValue, ast.EnumValue:
		encoded, _ := json.Marshal(v.Raw)
		return encoded
	case ast.ObjectValue:
		var members []string
		for _, child := range v.Children {
			members = append(members, `"`+child.Name+`":`+string(g.value(child.Value)))
		}
		return json.RawMessage("{" + strings.Join(members, ",") + "}")
	case ast.ListValue:
		return nil
	}
	return json.RawMessage(v.Raw)
}

// ShownName makes a name from a request's body fit for the record.
func ShownName(name string) string {
	name = secrets.Redact(name)
	return strings.ToValidUTF8(name[:min(len(name), 100)], "")
}

func ShownNames(names map[string]bool) (shown []string) {
	for _, name := range slices.Sorted(maps.Keys(names)) {
		shown = append(shown, ShownName(name))
	}
	return shown
}
