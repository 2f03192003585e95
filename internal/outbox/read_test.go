package outbox

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"testing"
)

func gzipped(content string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, content)
	writer.Close()
	return packed.String()
}

func TestReadsAndWritesAreToldApart(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing(fmt.Sprintf("read_hosts = ['%s']", api.host), api)
	r := w.start(Session{})
	const (
		read, held, denied = "pong", "held as", "denied as"
		asJSON, asForm     = "Content-Type: application/json", "Content-Type: application/x-www-form-urlencoded"
		commit             = "createCommitOnBranch(input: {}) { clientMutationId }"
	)
	for _, c := range []struct{ want, call, body, header string }{
		{read, "GET /@scope%2fname?x=%zz", "", ""},
		{read, "GET /graphql", "", ""},
		{read, "GET /search?query=mutation+testing", "", ""},
		{read, "POST /o/r.git/git-upload-pack", "0014command=ls-refs\n00010000", ""},
		{read, "POST /o/r.git/git-upload-pack", gzipped("0032want " + strings.Repeat("a", 40) + "\n0000"), "Content-Encoding: gzip"},
		{read, "POST /o/r.git/info/lfs/objects/batch", `{"operation":"download"}`, ""},
		{read, "POST /-/npm/v1/security/advisories/bulk", gzipped(`{"a":["1.0.0"]}`), "Content-Encoding: gzip"},
		{read, "POST /graphql", `{"query":"# mutation\n{ viewer { login } }"}`, asJSON},
		{read, "POST /graphql", `{"query":"query { search(q: \"mutation { a }\") { id } }"}`, asForm},
		{read, "POST /graphql", `[{"query":"{a}"},{"query":"{b}"}]`, asJSON},
		{read, "POST /api/graphql", `{ a }`, "Content-Type: application/graphql"},

		{held, "GET /a", "a body", ""},
		{held, "GET /a", "", "X-HTTP-Method-Override: DELETE"},
		{held, "GET /a", "", "X-HTTP_Method.Override: DELETE"},
		{held, "GET /a?_METHOD=delete", "", ""},
		{held, "POST /messages?/git-upload-pack", "0000", ""},
		{held, "POST /messages;/git-upload-pack", "0000", ""},
		{held, "POST /o/r.git/git-upload-pack", `{"text":"hello"}`, ""},
		{held, "POST /o/r.git/info/lfs/objects/batch", `{"operation":"download","Operation":"upload"}`, ""},
		{held, "POST /-/npm/v1/security/audits", "packed", "Content-Encoding: br"},
		{held, "POST /graphql", `{"query":"mutation { addStar { id } }"}`, asJSON},
		{held, "POST /graphql", `{"query":"query A {a} mutation B {b}","operationName":"A"}`, asJSON},
		{held, "POST /graphql", `{"query":"mutation {a}","query":"{a}"}`, asJSON},
		{held, "POST /graphql", `{"query":"{a}","QUERY":"mutation {a}"}`, asJSON},
		{held, "POST /graphql", `{"query":"{a}","variables":{"x":"&query=mutation{a}&"}}`, asForm},
		{held, "POST /graphql", `{"query":"{a}","extensions":{"persistedQuery":{}}}`, asJSON},
		{held, "POST /graphql?query=mutation%7Ba%7D", `{"query":"{a}"}`, asJSON},
		{held, "GET /anywhere?query=" + url.QueryEscape("mutation{a}"), "", ""},
		{held, "POST /messages", `{"query":"{a}"}`, asJSON},
		{held, "PUT /repos/o/r/pulls/1/merge", "", ""},

		{denied, "POST /graphql", `{"query":"mutation { harmless: ` + commit + ` }"}`, asJSON},
		{denied, "POST /graphql", `{"query":"mutation { ...A } fragment A on Mutation { ...A ... { ` + commit + ` } }"}`, asJSON},
		{denied, "POST /graphql", `[{"query":"{a}"},{"query":"mut\u0061tion { ` + commit + ` }"}]`, asJSON},
		{denied, "PUT /repos/o/r/pulls/..//%43ontents/a.txt", "{}", ""},
		{denied, "POST /api/v4/projects/o%2Fr/repository/commits", "{}", ""},
		{denied, "GET /o/r.git/info/refs?service=git-receive-pack", "", ""},
		{denied, "POST /o/r.git/git-receive-pack", "0000", ""},
	} {
		method, target, _ := strings.Cut(c.call, " ")
		before := len(api.seen())
		got := r.do(method, api.url+target, c.body, strings.FieldsFunc(c.header, func(rune) bool { return false })...)
		sent := api.seen()[before:]
		if !strings.Contains(got.body, c.want) || (len(sent) == 1) != (c.want == read) {
			t.Errorf("%s %q: want %q, got %q; the server saw %q", c.call, c.body, c.want, got.body, sent)
		} else if c.want == read && (sent[0].target != target || sent[0].body != c.body) {
			t.Errorf("%s arrived as %q", c.call, sent)
		}
	}
}

func TestReadsAreLoggedWithoutTheirQuery(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", nil)
	w.allowing("", api)
	r := w.start(Session{})
	r.expect(200, "pong", "GET", api.url+"/first?private-query", "")
	r.expect(200, "", "HEAD", api.url+"/second", "")
	r.end()
	if len(w.stored("HEAD "+api.url+"/second")) == 0 || len(w.stored("private-query")) > 0 {
		t.Error("a read is not in the log, or its query is")
	}
	if n, err := w.boundary.Ledger().Verify(t.Context()); err != nil || n != 2 {
		t.Errorf("the log has %d entries: %v", n, err)
	}
}

func TestLimitedReadsWaitLikeWrites(t *testing.T) {
	w := newWorld(t)
	listed, other := w.serve("http://docs.test", nil), w.serve("http://other.test", nil)
	w.allowing(fmt.Sprintf("limit_reads = true\nread_hosts = ['%s']", listed.host), listed, other)
	r := w.start(Session{})
	r.expect(200, "pong", "GET", listed.url, "")
	w.approve(r.expect(403, "unlisted-read", "GET", other.url, "").id(), "released")
	if r.expect(200, "pong", "GET", other.url, ""); len(other.seen()) != 1 {
		t.Errorf("sent %d times", len(other.seen()))
	}
}

func serveBytes(size int, piece []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(size))
		for range size / len(piece) {
			_, _ = w.Write(piece)
		}
	}
}

func TestReadsStreamInFlatMemory(t *testing.T) {
	const size = 128 << 20
	w := newWorld(t)
	api := w.serve("http://api.test", serveBytes(size, make([]byte, 1<<20)))
	w.allowing("", api)
	response, err := w.start(Session{}).client.Get(api.url)
	w.must(err)
	defer response.Body.Close()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	n, err := io.Copy(io.Discard, response.Body)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || n != size || allocated > size/8 {
		t.Errorf("read %d bytes (%v), and allocated %d", n, err, allocated)
	}
}

func TestAReplyThatBreaksOffIsNotPassedOffAsWhole(t *testing.T) {
	w := newWorld(t)
	first := make(chan struct{})
	api := w.serve("https://api.test", func(rw http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(rw, "part")
		_ = http.NewResponseController(rw).Flush()
		<-first
		panic(http.ErrAbortHandler)
	})
	w.allowing("", api)
	response, err := w.start(Session{}).client.Get(api.url)
	w.must(err)
	defer response.Body.Close()
	_, err = io.ReadFull(response.Body, make([]byte, len("part")))
	close(first)
	w.must(err)
	if _, err := io.ReadAll(response.Body); err == nil {
		t.Error("it ended cleanly")
	}
}

func TestAnEmptyReplyThatClaimsGzipPasses(t *testing.T) {
	w := newWorld(t)
	api := w.serve("https://api.test", func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Content-Encoding", "gzip")
		w.must(http.NewResponseController(rw).Flush())
	})
	w.allowing("", api)
	w.start(Session{}).expect(200, "", "GET", api.url, "", "Accept-Encoding: gzip")
}
