package outbox

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/textproto"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

// A head that net/http takes is refused if it has two framings, whatever else it and its body say.
func FuzzFraming(f *testing.F) {
	const line, both = "POST /a HTTP/1.1", "\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\ncontent-LENGTH: 3\r\n"
	f.Add(line + both + "\r\n0\r\n\r\n")
	f.Add(line + both + "Note: " + line + "\r\n\r\n")
	f.Add(line + both + "\r\n12\r\n" + line + "\r\n\r\n")
	f.Add("POST /a HTTP/1.0\nTransfer-Encoding: chunked\n\n")
	f.Add(line + "\r\nNote: a\r\n Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n")
	f.Add("GET http://a.test/ HTTP/1.1\r\nHost: A.test:80\r\n\r\n")
	f.Fuzz(func(t *testing.T, sent string) {
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(sent)))
		if err != nil {
			return
		}
		plain := textproto.NewReader(bufio.NewReader(strings.NewReader(sent)))
		first, _ := plain.ReadLine()
		header, _ := plain.ReadMIMEHeader()
		twice := header["Transfer-Encoding"] != nil && (header["Content-Length"] != nil || !r.ProtoAtLeast(1, 1))
		err = (&clientConn{recent: []byte(sent)}).checkFraming(r)
		if twice && err == nil || !twice && err != nil && r.URL.Scheme == "" && strings.Count(sent, first) == 1 {
			t.Fatalf("two framings: %v; the check says %v", twice, err)
		}
	})
}

// A document has the same facts however it is sent, and a mutation beside it is never missed.
func FuzzGraphQL(f *testing.F) {
	f.Add(`query Q { viewer { login ...F } } fragment F on User { ... on User { id } ...F }`)
	f.Add(`mutation ($b: String) { a: createPullRequest(input: {title: """t""", body: $b, draft: true, ids: [1]}) { id } }`)
	f.Add(`mutation { ...F } fragment F on Mutation { ...F ... { deleteRef } } subscription { x }`)
	f.Add(`[{"query": "{a}", "extensions": {"persistedQuery": {}}}, {"query": "mutation {b(input: $v)}", "variables": {"v": {}}}]`)
	f.Fuzz(func(t *testing.T, document string) {
		read := func(query, mediaType string, body []byte) *graphQL {
			r := &request{method: "POST", url: &url.URL{Path: "/graphql", RawQuery: query}, header: http.Header{"Content-Type": {mediaType}}}
			g := r.graphQL(body)
			if name, _, ok := g.input(); ok && !reflect.DeepEqual(g.facts().Mutations, []string{shownName(name)}) {
				t.Fatalf("the input of %q stands for %+v", name, g.facts())
			}
			return g
		}
		read("", "application/json", []byte(document))
		plain := read("", "application/graphql", []byte(document)).facts()
		if !utf8.ValidString(document) {
			return // JSON cannot carry it
		}
		call, _ := json.Marshal(map[string]string{"query": document})
		for _, other := range []*graphQL{read("", "application/json", call), read("query="+url.QueryEscape(document), "", nil)} {
			if other.parsed && !reflect.DeepEqual(other.facts(), plain) {
				t.Fatalf("read %+v, and %+v", plain, other.facts())
			}
		}
		if g := read("", "application/json", []byte(`[{"query": "mutation {drop}"},`+string(call)+"]")); len(g.mutations) != 1+len(plain.Mutations) {
			t.Fatalf("a batch has %+v, and its second call %+v", g.facts(), plain)
		}
	})
}
