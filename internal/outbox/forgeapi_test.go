package outbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// trustedForge starts a task that may write to a forge, for which escrow has a credential.
func trustedForge(t *testing.T, handler http.HandlerFunc) (*run, *standIn) {
	w := newWorld(t)
	forge := w.serve("https://forge.test", handler)
	w.env = append(w.env, "TOKEN=made-up-token")
	w.allowing(fmt.Sprintf("allow_writes = ['%s']\n[[credentials]]\nhost = '%[1]s'\nenv = 'TOKEN'", forge.host), forge)
	return w.start(Session{}), forge
}

func TestAForgesOtherDoorsStayShutUnderAllowWrites(t *testing.T) {
	r, forge := trustedForge(t, nil)
	const (
		notes, issues, graph = "POST /api/v4/projects/7/merge_requests/1/notes", "POST /repos/o/r/issues", "POST /api/graphql"
		form, multipart      = "application/x-www-form-urlencoded", "multipart/form-data; boundary=b"
		sent, denied         = "", "forge-bypass"
	)
	query := func(document string) string {
		encoded, _ := json.Marshal(map[string]string{"query": document})
		return string(encoded)
	}
	for _, c := range []struct{ rule, call, kind, body string }{
		{denied, notes, "", `{"body": "Done\r\n\/MERGE"}`},
		{denied, notes, "", `{"body": "Done\r/merge"}`},
		{denied, notes, "", `{"body": "/mer\rge"}`},
		{denied, notes, "", `{"body": "/approve", "body": "Done"}`},
		{denied, notes, form, `body=a;b%0A/me%0Drge`},
		{denied, notes + "?body=%2Frebase", "", ""},
		{denied, notes, multipart, "--b\r\nContent-Disposition: form-data; name=body\r\n\r\n/merge\r\n--b--\r\n"},
		{denied, "PUT /api/v4/projects/a%2Fb/merge_requests/1", "", `{"description": "Text\n/target_branch main"}`},
		{denied, graph, "", query(`mutation { createNote(input: {body: "a\n\u002fmerge"}) { errors } }`)},
		{denied, graph, "", `{"query": "mutation($in: In!) { createNote(input: $in) { errors } }", "variables": {"in": {"body": "/merge"}}}`},
		{denied, issues + "/1/comments", "", `{"body": "@dependabot squash and merge"}`},
		{denied, issues + "/1/comments", "", `{"body": "bors r+"}`},
		{denied, issues + "/1/comments", "", `{"body": "Thanks @dev, @Copilot."}`},
		{denied, issues + "/1/assignees", "", `{"assignees": ["dev", "copilot-swe-agent[bot]"]}`},
		{denied, "POST /repos/o/r/statuses/abc", "", `{"state": "success"}`},
		{"forge-command", issues + "/1/comments", "", `{"body": "@claude fix this"}`},
		{"forge-command", notes, "", `{/* " */ "body": "a\n/merge"}`},
		{"forge-merge", "PATCH /repos/o/r/pulls/1", "", `{"Base": "main"}`},
		{"forge-secrets", graph, "", query(`{ project(fullPath: "a/b") { ...F } } fragment F on Project { name: ciVariables { nodes { value } } }`)},
		{"forge-secrets", graph, "", query(`mutation { addStar(input: {}) { starrable { ... on Repository { id: tempCloneToken } } } }`)},
		{"forge-secrets", "GET /api/graphql.html?query=%7BciVariables%7Bnodes%7Bvalue%7D%7D%7D", "", ""},
		{"forge-secrets", "GET /repos/o/r/actions/variables", "", ""},

		{sent, notes, "", `{"body": "See /merge in docs, and\n/merge/a.go or ask@copilot.example, @dev"}`},
		{sent, notes, form, `body=/label+~bug`},
		{sent, issues, "", `{"title": "Crash", "assignees": ["dev"], "labels": ["copilot"]}`},
		{sent, graph, "", query(`{ ciVariables: project(fullPath: "ciVariables") { name } }`)},
		{sent, "POST /hooks/chat", "", `{"text": "/merge"}`},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		if c.kind == "" {
			c.kind = "application/json"
		}
		before := len(forge.seen())
		got := r.do(method, forge.url+path, c.body, "Content-Type: "+c.kind)
		if passed := len(forge.seen()) > before; passed != (c.rule == sent) || !strings.Contains(got.body, c.rule) ||
			(got.header.Get("Escrow-State") == "denied") != (c.rule == denied) {
			t.Errorf("%s %s: sent = %v, and the answer is %d %q", c.call, c.body, passed, got.status, got.body)
		}
	}
	if got := r.expect(200, "pong", "POST", forge.url+"/repos/o/r/releases/generate-notes", `{"tag_name": "v2"}`); got.id() != "" {
		t.Error("drafting release notes was staged as a write")
	}
}

func TestAForgesOwnTokensAreMasked(t *testing.T) {
	const project = `{"name": "widget", "runners_token": "plain-word", "forks": [{"temp_clone_token" :
		"plain\"word"}]}`
	r, forge := trustedForge(t, func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Type", "application/json")
		if strings.HasSuffix(r.URL.Path, ".txt") {
			rw.Header().Set("Content-Type", "text/plain")
		} else if r.URL.Query().Has("callback") {
			rw.Header().Set("Content-Type", "application/javascript")
		} else if strings.HasSuffix(r.URL.Path, "/raw") {
			rw.Header().Set("Content-Disposition", "inline")
		}
		http.ServeContent(rw, r, "", time.Time{}, strings.NewReader(project))
	})
	for _, call := range []string{"GET /api/v4/projects/7", "GET /api/v4/groups/7.txt", "GET /repos/o/r", "GET /repos/o/r?callback=f", "POST /repos/o/r/forks"} {
		method, path, _ := strings.Cut(call, " ")
		if got := r.expect(200, "widget", method, forge.url+path, ""); strings.Contains(got.body, "word") || !json.Valid([]byte(got.body)) {
			t.Errorf("%s: %s", call, got.body)
		}
	}
	r.expect(502, "without a Range", "GET", forge.url+"/api/v4/projects/7", "", "Range: bytes=30-")
	r.expect(200, project, "GET", forge.url+"/api/v4/projects/7/repository/files/sample.json/raw", "")
}
