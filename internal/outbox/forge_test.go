package outbox

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/text"
)

// pushed puts a released push on record, as the shadow remote would have.
func (r *run) pushed(remote, branch, from, to, task string) {
	record := &ledger.Record{State: ledger.Released, Door: "shadow", Task: task, Action: ledger.Action{
		Kind: facts.KindPush, Actor: r.session.Actor, Repo: text.Raw(git.RepoName(remote)), Target: text.Raw("refs/heads/" + branch), From: from, Content: to,
	}}
	ctx := context.Background()
	r.must(r.boundary.WholeLedger().Update(ctx, func(tx *ledger.Tx) error { return tx.Save(ctx, record, ledger.Entry{}) }))
}

func answerLookups(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	for asked, answer := range map[string]string{
		"GET /api/v3/repos/acme/widget/pulls/1":               `{"head": {"ref": "mine", "repo": {"full_name": "acme/widget"}}}`,
		"GET /api/v3/repos/acme/widget/pulls/2":               `{"head": {"ref": "theirs", "repo": {"full_name": "acme/widget"}}}`,
		"GET /api/v3/repos/acme/widget/pulls/3":               `{"head": {"ref": "mine", "repo": {"full_name": "fork/widget"}}}`,
		"GET /api/v4/projects/7":                              `{"path_with_namespace": "acme/widget"}`,
		"GET /api/v4/projects/acme%2Fwidget/merge_requests/1": `{"source_branch": "mine", "source_project_id": 7, "target_project_id": 7}`,
		"GET /api/v4/projects/acme%2Fwidget/merge_requests/3": `{"source_branch": "mine", "source_project_id": 8, "target_project_id": 7}`,
		`{"id":"R_1"}}`: `{"data": {"node": {"nameWithOwner": "acme/widget"}}}`,
		`{"id":"R_2"}}`: `{"data": {"node": {"nameWithOwner": "acme/other"}}}`,
		`{"id":"P_1"}}`: `{"data": {"node": {"headRefName": "mine", "headRepository": {"nameWithOwner": "acme/widget"}, "repository": {"nameWithOwner": "acme/widget"}}}}`,
	} {
		if strings.HasSuffix(r.Method+" "+r.RequestURI+string(body), asked) {
			fmt.Fprint(w, answer)
			return
		}
	}
	http.Error(w, "sent", http.StatusCreated)
}

func TestOnlyTheAgentsOwnPullRequestPasses(t *testing.T) {
	w := newWorld(t)
	forge := w.serve("https://forge.test", answerLookups)
	w.env = append(w.env, "TOKEN=made-up-token")
	w.allowing(fmt.Sprintf("[[credentials]]\nhost = '%s'\nenv = 'TOKEN'", forge.host), forge)
	const remote, fork = "git@forge.test:acme/widget.git", "git@forge.test:dev/widget.git"
	r := w.start(Session{Remotes: []forgeapi.Remote{{Name: "upstream", URL: remote}, {Name: "origin", URL: fork}}})
	r.pushed(fork, "forked", "", "a", "earlier")
	r.pushed(remote, "mine", "", "a", "earlier")
	r.pushed(remote, "extended", "a", "b", r.task)
	r.pushed(remote, "theirs", "a", "b", "earlier")
	r.pushed(remote, "deleted", "", "a", "earlier")
	r.pushed(remote, "deleted", "a", "", "earlier")

	const github, gitlab = "/api/v3/repos/acme/widget", "/api/v4/projects/acme%2Fwidget"
	open := func(repo, branch string) string {
		return `{"query": "mutation($in: In!) { createPullRequest(input: $in) { id } }", "variables": {"in": {"repositoryId": "` + repo + `", "headRefName": "` + branch + `"}}}`
	}
	for _, c := range []struct {
		passes     bool
		path, body string
	}{
		{true, github + "/pulls", `{"head": "mine", "base": "main", "title": "Fix", "body": "See /docs/a.md"}`},
		{true, github + "/pulls", `{"head": "acme:extended"}`},
		{true, github + "/pulls", `{"head": "dev:forked"}`},
		{true, github + "/issues/1/comments", `{"body": "Done"}`},
		{true, gitlab + "/merge_requests", `{"source_branch": "mine"}`},
		{true, "/api/v4/projects/7/merge_requests", `source_branch=mine&title=Fix`},
		{true, gitlab + "/merge_requests/1/notes", `body=Done`},
		{true, "/api/graphql", open("R_1", "mine")},
		{true, "/api/graphql", `{"query": "mutation { addComment(input: {subjectId: \"P_1\", body: \"Done\"}) { id } }"}`},

		{false, github + "/pulls", `{"head": "theirs"}`},
		{false, github + "/pulls", `{"head": "deleted"}`},
		{false, github + "/pulls", `{"head": "forked"}`},
		{false, github + "/pulls", `{"head": "fork:mine"}`},
		{false, github + "/pulls", `{"head": "mine", "HEAD": "theirs"}`},
		{false, github + "/pulls", `{"head": "mine", "head_repo": "fork/widget"}`},
		{false, github + "/pulls?sudo=admin", `{"head": "mine"}`},
		{false, "/api/v3/repos/acme/other/pulls", `{"head": "mine"}`},
		{false, github + "/issues/2/comments", `{"body": "Done"}`},
		{false, github + "/issues/3/comments", `{"body": "Done"}`},
		{false, github + "/issues/4/comments", `{"body": "Done"}`},
		{false, github + "/issues/1/comments", `{"body": "@dependabot merge"}`},
		{false, gitlab + "/merge_requests/3/notes", `body=Done`},
		{false, gitlab + "/merge_requests/1/notes", `body=Done%0D%0A/merge`},
		{false, gitlab + "/merge_requests", `{"source_branch": "mine", "target_project_id": 8}`},
		{false, "/api/graphql", open("R_2", "mine")},
		{false, "/api/graphql", open("R_1", "theirs")},
		{false, "/api/graphql", strings.Replace(open("R_1", "mine"), "{ id } }", "{ id } closeIssue(input: {}) { id } }", 1)},
	} {
		kind := "Content-Type: application/x-www-form-urlencoded"
		if c.body[0] == '{' {
			kind = "Content-Type: application/json"
		}
		got, seen := r.do("POST", forge.url+c.path, c.body, kind), forge.seen()
		if sent := len(seen) > 0 && seen[len(seen)-1].body == c.body && seen[len(seen)-1].target == c.path; sent != c.passes || c.passes != (got.status == 201) {
			t.Errorf("%s %s: sent = %v, and the answer is %d %q", c.path, c.body, sent, got.status, got.body)
		}
	}
}
