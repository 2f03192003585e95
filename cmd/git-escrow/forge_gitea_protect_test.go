package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/testrepos"
)

const lateRule = `package escrow.rules.late

# METADATA
# title: late
# description: It is deployed from main.
findings contains {"rule": "late", "verdict": "hold", "message": "is deployed", "path": c.path, "line": 2, "commit": c.commit, "when": "merge"} if {
	some c in input.changes
	c.path == "deploy"
}
`

// awaitCheck waits until the check on a commit has a state, and says a phrase.
func (p *giteaProject) awaitCheck(commit, state, phrase string) {
	p.t.Helper()
	eventually(p.t, "the check is "+state+": "+phrase, func() bool {
		var now struct {
			Statuses []struct{ Context, Status, Description string }
		}
		p.dev.Must(p.t, "GET", p.api("/commits/"+commit+"/status"), nil, &now)
		return len(now.Statuses) == 1 && now.Statuses[0].Context == forge.CheckName && now.Statuses[0].Status == state && strings.Contains(now.Statuses[0].Description, phrase)
	})
}

// awaitComment waits until the pull request's one comment says a phrase, and returns it.
func (p *giteaProject) awaitComment(phrase string) string {
	p.t.Helper()
	var comments []struct{ Body string }
	eventually(p.t, "the comment says "+phrase, func() bool {
		p.dev.Must(p.t, "GET", p.api("/issues/1/comments"), nil, &comments)
		return len(comments) > 0 && strings.Contains(comments[len(comments)-1].Body, phrase)
	})
	if len(comments) != 1 {
		p.t.Fatalf("there are %d comments", len(comments))
	}
	return comments[0].Body
}

// The workflow's script runs in a shell here, with a new ledger each time as on a runner.
func testGiteaWorkflow(t *testing.T, p *giteaProject) {
	laptop, token := newInstallation(t, t.TempDir()), filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(token, []byte(p.Admin.Token), 0o600))
	source := "https://example.com/git-escrow.git@" + strings.Repeat("1", 40)
	wantSaid(t, laptop.exits(t, exitHeld, p.work.Dir, "protect", "--yes", "--forge", "gitea", "--token-file", token, "--reviewer", "dev", "--source", source), "commit the workflow")
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct {
				Env map[string]string
				Run string
			}
		}
	}
	path := filepath.Join(p.work.Dir, ".github/workflows/git-escrow.yml")
	file, err := os.ReadFile(path)
	must(t, errors.Join(err, yaml.Unmarshal(file, &workflow), os.Remove(path)))
	step, key := workflow.Jobs["pulls"].Steps[0], attest.NewKey()
	run := func() string {
		job := exec.Command("sh", "-ec", step.Run)
		job.Env = slices.Concat(laptop.env, []string{"ESCROW_SETTINGS=" + step.Env["ESCROW_SETTINGS"], "ESCROW_TOKEN=" + p.Admin.Token, "ESCROW_SIGNING_KEY=" + string(key.PEM())})
		return exitsWith(t, 0, job)
	}
	p.approvedBranch(p.bot)
	p.openPullRequest(p.bot)
	head := p.tip("refs/heads/topic")
	eventually(t, "the pull request has its ref", func() bool { return p.tip("refs/pull/1/head") == head })
	wantSaid(t, run(), "pull request 1 of", "held as")
	p.awaitComment("has the secrets `NPM_TOKEN`")
	p.dev.Must(t, "POST", p.api("/pulls/1/reviews"), map[string]any{"event": "APPROVED", "commit_id": head}, nil)
	wantSaid(t, run(), "approved by dev")
	chains := p.work.Git("ls-remote", "origin", "refs/escrow/*")
	if wantSaid(t, run(), "approved by dev"); p.work.Git("ls-remote", "origin", "refs/escrow/*") != chains {
		t.Error("it was attested twice")
	}
	p.awaitCheck(head, "success", "approved by dev")
}

// It changes the settings for good, so it comes last.
func testGiteaProtect(t *testing.T, p *giteaProject) {
	token, start := filepath.Join(p.gate.state, "token"), p.tip("refs/heads/main")
	must(t, os.MkdirAll(filepath.Join(p.gate.state, "policy"), 0o755))
	must(t, os.WriteFile(filepath.Join(p.gate.state, "policy", "late.rego"), []byte(lateRule), 0o644))
	must(t, os.WriteFile(token, []byte(p.Admin.Token+"\r\n"), 0o644))
	p.gate.addSettings(t, "", fmt.Sprintf("[review]\nurl = \"http://%s\"\n[approval]\nat = \"merge\"\nquorum = {late = 1}\n", p.service))
	p.work.Git("checkout", "--quiet", "-b", "topic")
	head := p.work.Commit("Deploy", testrepos.Files{"deploy": "one\ntwo\n"})
	wantSaid(t, refusedPush(t, p.work, p.bot.Remote(p.repo), "topic"), "could wait for its merge, but nothing is known to guard the tags", "review page: http://"+p.service)

	protect := []string{"protect", "--forge", "gitea", "--token-file", token, "--reviewer", "dev", p.URL + "/" + p.repo}
	wantSaid(t, p.gate.exits(t, exitFailed, "/", protect...), "require the check git-escrow/merge", "let only dev make tags", "add a webhook", "no terminal")
	wantSaid(t, p.gate.exits(t, 0, "/", append(protect, "--yes")...), "guarded: ")
	if again := p.gate.exits(t, 0, "/", protect...); strings.Contains(again, "escrow will") {
		t.Errorf("a second run finds more to do:\n%s", again)
	}
	file, err := os.ReadFile(filepath.Join(p.gate.state, "config.toml"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(p.gate.state, "config.toml"), []byte(strings.Replace(string(file), "late = 1", "late = 2", 1)), 0o600))

	// The branch lands, and neither a tag nor a merge follows, not even an admin's.
	said, _ := p.work.Try("push", p.bot.Remote(p.repo), "topic")
	wantSaid(t, said, "topic goes through as")
	p.verify(exitDenied, start+"..origin/topic")
	if status, _ := p.bot.Call(t, "POST", p.api("/tags"), map[string]any{"tag_name": "v1", "target": head}); status/100 != 4 {
		t.Errorf("the agent's tag gets %d", status)
	}
	p.openPullRequest(p.bot)
	p.awaitCheck(head, "pending", "1 finding to approve")
	wantSaid(t, p.awaitComment("is deployed"), "/src/commit/"+head+"/deploy?display=source#L2", "until `dev` approves", "Review page: http://")
	if status, said := p.Admin.Call(t, "POST", p.api("/pulls/1/merge"), map[string]any{"Do": "merge", "force_merge": true}); status != http.StatusMethodNotAllowed {
		t.Fatalf("an admin's merge gets %d: %s", status, said)
	}

	// A status from a writer is put right. An admin who is not listed counts for nothing, and one review is half the quorum.
	p.bot.Must(t, "POST", p.api("/statuses/"+head), map[string]any{"context": forge.CheckName, "state": "success"}, nil)
	p.awaitCheck(head, "pending", "1 finding to approve")
	for _, user := range []*testrepos.GiteaUser{p.Admin, p.dev} {
		user.Must(t, "POST", p.api("/pulls/1/reviews"), map[string]any{"event": "APPROVED", "commit_id": head}, nil)
	}
	p.awaitCheck(head, "pending", "takes 2 approvers, and has dev")
	wantSaid(t, p.gate.approve(t, p.awaitComment("and has dev")), "let pull request 1 be merged into main")
	p.awaitCheck(head, "success", "approved by root and dev")

	// The approval survives a rebase, and the hook takes it for the merge.
	p.work.Git("checkout", "--quiet", "-b", "rebased", start)
	p.work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	p.work.Git("cherry-pick", head)
	p.work.Git("push", "--quiet", "--force", p.bot.Remote(p.repo), "rebased:topic")
	head = p.work.Git("rev-parse", "HEAD")
	p.awaitCheck(head, "success", "approved by dev and root")
	p.awaitComment(head)
	if status, said := p.merge(p.dev, "squash"); status != http.StatusOK {
		t.Fatalf("the approved merge was stopped: %d %s", status, said)
	}
	wantSaid(t, p.verify(0, "--json", start+".."+head), `"vouched_by_forge":true`)

	// A laptop confirms the same guard, until it is gone.
	laptop := newInstallation(t, t.TempDir())
	must(t, os.CopyFS(filepath.Join(laptop.state, "policy"), os.DirFS(filepath.Join(p.gate.state, "policy"))))
	laptop.exits(t, 0, p.work.Dir, "protect", "--yes", "--forge", "gitea", "--token-file", token)
	p.work.Commit("Deploy more", testrepos.Files{"deploy": "three\n"})
	wantSaid(t, laptop.exits(t, 0, p.work.Dir, "run", "--no-sandbox", "--", "git", "push", "origin", "HEAD:refs/heads/more"), "more goes through as")
	p.Admin.Must(t, "PATCH", p.api("/branch_protections/main"), map[string]any{"enable_status_check": false}, nil)
	wantSaid(t, laptop.exits(t, exitFailed, p.work.Dir, "run", "--no-sandbox", "--", "git", "push", "origin", "HEAD:refs/heads/late"), `"main" can be changed without the check`)
}
