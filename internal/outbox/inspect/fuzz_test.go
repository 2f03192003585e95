package inspect

import (
	"encoding/json"
	"net/http"
	"net/url"
	"reflect"
	"testing"
	"unicode/utf8"
)

// A document has the same facts however it is sent, and a mutation beside it is never missed.
func FuzzGraphQL(f *testing.F) {
	f.Add(`query Q { viewer { login ...F } } fragment F on User { ... on User { id } ...F }`)
	f.Add(`mutation ($b: String) { a: createPullRequest(input: {title: """t""", body: $b, draft: true, ids: [1]}) { id } }`)
	f.Add(`mutation { ...F } fragment F on Mutation { ...F ... { deleteRef } } subscription { x }`)
	f.Add(`[{"query": "{a}", "extensions": {"persistedQuery": {}}}, {"query": "mutation {b(input: $v)}", "variables": {"v": {}}}]`)
	f.Fuzz(func(t *testing.T, document string) {
		read := func(query, mediaType string, body []byte) *GraphQL {
			r := &Request{Method: "POST", URL: &url.URL{Path: "/graphql", RawQuery: query}, Header: http.Header{"Content-Type": {mediaType}}}
			g := r.GraphQL(body)
			if name, _, ok := g.Input(); ok && !reflect.DeepEqual(g.Facts().Mutations, []string{ShownName(name)}) {
				t.Fatalf("the input of %q stands for %+v", name, g.Facts())
			}
			return g
		}
		read("", "application/json", []byte(document))
		plain := read("", "application/graphql", []byte(document)).Facts()
		if !utf8.ValidString(document) {
			return // JSON cannot carry it
		}
		call, _ := json.Marshal(map[string]string{"query": document})
		for _, other := range []*GraphQL{read("", "application/json", call), read("query="+url.QueryEscape(document), "", nil)} {
			if other.parsed && !reflect.DeepEqual(other.Facts(), plain) {
				t.Fatalf("read %+v, and %+v", plain, other.Facts())
			}
		}
		if g := read("", "application/json", []byte(`[{"query": "mutation {drop}"},`+string(call)+"]")); len(g.mutations) != 1+len(plain.Mutations) {
			t.Fatalf("a batch has %+v, and its second call %+v", g.Facts(), plain)
		}
	})
}
