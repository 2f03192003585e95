package main

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

// These cases of TestGitea are about repositories: forks, new names, wikis and copies.

// forkAs forks the project for a user, under a name of its own.
func (p *giteaProject) forkAs(user *testrepos.GiteaUser) *giteaProject {
	name := filepath.Dir(p.repo)
	user.Must(p.t, "POST", p.api("/forks"), map[string]any{"name": name}, nil)
	fork := &giteaProject{gatedGitea: p.gatedGitea, t: p.t, repo: user.Name + "/" + name}
	p.awaitHooks(p.t, fork.repo)
	fork.work = testrepos.NewRepo(p.t, p.t.TempDir()).Clone(user.Remote(fork.repo), p.t.TempDir())
	return fork
}

// approvedOnMain lands an edit of the release workflow, through a hold and its approval.
func (p *giteaProject) approvedOnMain(step string) string {
	p.t.Helper()
	tip := p.work.Commit("Extend the release", testrepos.Files{testrepos.ReleaseWorkflow: testrepos.Risky()[testrepos.ReleaseWorkflow] + "      - run: " + step + "\n"})
	p.gate.approve(p.t, refusedPush(p.t, p.work, "origin", "main"))
	p.work.Git("push", "--quiet", "origin", "main")
	return tip
}

func (p *giteaProject) moveTo(repo string) {
	p.repo = repo
	p.work.Git("remote", "set-url", "origin", p.dev.Remote(repo))
}

func (g *gatedGitea) hookStatus(t *testing.T, status int, repo string) hookReport {
	t.Helper()
	var reports []hookReport
	said := g.gate.exits(t, status, "/", "hook", "status", "--json", g.Dir(repo))
	if err := json.Unmarshal(regexp.MustCompile(`(?m)^\[.*`).Find([]byte(said)), &reports); err != nil { // standard error is in it too
		t.Fatalf("%v:\n%s", err, said)
	}
	return reports[0]
}

func testGiteaSyncFork(t *testing.T, p *giteaProject) {
	devs, bots := p.forkAs(p.dev), p.forkAs(p.bot)
	devs.work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	devs.work.Git("push", "--quiet", "origin", "main")
	tip := p.approvedOnMain("npm whoami")

	// The forks know their parent under a new name too.
	p.Admin.Must(t, "PATCH", p.api(""), map[string]any{"name": "lamp"}, nil)
	sync := func(user *testrepos.GiteaUser, fork *giteaProject, want string) {
		t.Helper()
		var done struct {
			Type string `json:"merge_type"`
		}
		eventually(t, "Gitea sees that the fork is behind", func() bool {
			user.Must(t, "POST", fork.api("/merge-upstream"), map[string]any{"branch": "main"}, &done)
			return done.Type != "up-to-date"
		})
		if fork.work.Git("pull", "--quiet", "--ff-only"); done.Type != want {
			t.Errorf("the sync was a %s, want a %s", done.Type, want)
		}
		fork.work.Git("merge-base", "--is-ancestor", tip, "HEAD")
		if report := p.hookStatus(t, 0, fork.repo); report.Bypassed != 0 {
			t.Errorf("the fork is reported: %+v", report)
		}
	}
	sync(p.bot, bots, "fast-forward")
	sync(p.dev, devs, "merge")

	// What a fork adds of its own is still judged.
	devs.work.Commit("Tag the release as latest", testrepos.Risky())
	wantSaid(t, refusedPush(t, devs.work, "origin", "main"), "held as", testrepos.ReleaseWorkflow)
	bots.work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	wantSaid(t, refusedPush(t, bots.work, "origin", "main"), "default-branch")
}

// Gitea lets a maintainer write the branch of a pull request, and no other ref of the fork.
func testGiteaMaintainerPush(t *testing.T, p *giteaProject) {
	contributor := p.User(t, "contributor")
	p.Admin.Must(t, "PUT", p.api("/collaborators/contributor"), map[string]any{"permission": "read"}, nil)
	fork := p.forkAs(contributor)
	fork.work.Git("checkout", "--quiet", "-b", "topic")
	start := fork.work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	fork.work.Git("push", "--quiet", "origin", "topic")
	contributor.Must(t, "POST", p.api("/pulls"), map[string]any{"title": "Topic", "head": "contributor:topic", "base": "main"}, nil)
	contributor.Must(t, "PATCH", p.api("/pulls/1"), map[string]any{"allow_maintainer_edit": true}, nil)
	contributor.Must(t, "PUT", fork.api("/collaborators/dev"), map[string]any{"permission": "read"}, nil)

	laptop, said := newInstallation(t, t.TempDir()), ""
	fork.work.Git("remote", "set-url", "origin", p.dev.Remote(fork.repo))
	for _, note := range []string{"One.\n", "Two.\n", "Three.\n"} {
		tip := fork.work.Commit("Mend the note", testrepos.Files{"NOTES.md": note})
		said += laptop.exits(t, 0, fork.work.Dir, "run", "--no-sandbox", "--", "git", "push", "origin", "topic")
		if fork.tip("refs/heads/topic") != tip {
			t.Fatalf("the push did not land:\n%s", said)
		}
	}
	if n := strings.Count(said, "attestations stay in the ledger"); n != 1 {
		t.Errorf("it was said %d times:\n%s", n, said)
	}
	wantSaid(t, laptop.exits(t, 0, fork.work.Dir, "verify", start+"..topic"), "verified: 3 commits")
}

func testGiteaRename(t *testing.T, p *giteaProject) {
	start, old := p.tip("refs/heads/main"), p.repo
	p.approvedBranch(p.bot)
	p.openPullRequest(p.bot)
	p.work.Git("checkout", "--quiet", "-b", "own", "main")
	p.work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	p.work.Git("push", "--quiet", p.bot.Remote(p.repo), "own")
	waiting := heldID.FindStringSubmatch(refusedPush(t, p.work, p.bot.Remote(p.repo), "own:refs/tags/v1"))[1]

	p.Admin.Must(t, "PATCH", p.api(""), map[string]any{"name": "lamp"}, nil)
	p.Admin.Must(t, "POST", "/orgs", map[string]any{"username": "moved"}, nil)
	p.Admin.Must(t, "POST", "/repos/rename/lamp/transfer", map[string]any{"new_owner": "moved"}, nil)
	p.moveTo("moved/lamp")

	// A repository that takes over the old name gets none of the other's attestations.
	p.Admin.Must(t, "POST", "/orgs/rename/repos", map[string]any{"name": "lantern", "default_branch": "main"}, nil)
	p.awaitHooks(t, old)
	other := testrepos.NewRepo(t, t.TempDir())
	other.Commit("Start", testrepos.Files{"README.md": "# other\n"})
	other.Git("push", "--quiet", p.Admin.Remote(old), "HEAD:refs/heads/main")
	if chains := other.Git("ls-remote", p.Admin.Remote(old), "refs/escrow/*"); len(strings.Split(chains, "\n")) != 1 {
		t.Errorf("the new repository has these chains:\n%s", chains)
	}
	wantSaid(t, p.gate.exits(t, 1, "/", "approve", "--yes", waiting), "renamed or transferred", "moved/lamp.git")

	// The agent's branch is still its own, and the approved one merges unasked.
	p.work.Git("commit", "--quiet", "--amend", "--message", "Add the note")
	p.work.Git("push", "--quiet", "--force", p.bot.Remote(p.repo), "own")
	if status, said := p.merge(p.dev, "squash"); status != http.StatusOK {
		t.Fatalf("a person's merge of an approved change was stopped: %d %s", status, said)
	}
	wantSaid(t, p.verify(0, "--guarded", start+"..origin/main"), "each guarded change attested")
	wantSaid(t, p.gate.exits(t, 0, "/", "log", "--repo", p.repo), "renamed", "it was "+p.URL+"/"+old)
}

func testGiteaWiki(t *testing.T, p *giteaProject) {
	write := func(title, content string) int {
		status, _ := p.dev.Call(t, "POST", p.api("/wiki/new"), map[string]any{"title": title, "content_base64": base64.StdEncoding.EncodeToString([]byte(content))})
		return status
	}
	p.Admin.Must(t, "PATCH", p.api(""), map[string]any{"has_wiki": true}, nil) // a fork starts without one
	if status := write("Home", "Welcome.\n"); status != http.StatusCreated {
		t.Fatalf("the first page got %d", status)
	}
	p.awaitHooks(t, p.repo+".wiki")
	if second, leak := write("Usage", "Light it.\n"), write("Keys", "token = "+testrepos.MadeUpToken()+"\n"); second != http.StatusCreated || leak == http.StatusCreated {
		t.Errorf("a page got %d, and a page with a secret %d", second, leak)
	}
	wiki := &giteaProject{gatedGitea: p.gatedGitea, t: t, repo: p.repo + ".wiki"}
	wiki.work = p.work.Clone(p.dev.Remote(wiki.repo), t.TempDir())
	start := wiki.work.Git("rev-parse", "HEAD~")
	wiki.work.Commit("Add a page", testrepos.Files{"Care.md": "Trim the wick.\n"})
	wiki.work.Git("push", "--quiet")
	wantSaid(t, wiki.verify(0, start+"..HEAD"), "verified: 2 commits")
}

func testGiteaMigration(t *testing.T, p *giteaProject) {
	// The source gets its commits past the hooks, as it would on another server.
	source, elsewhere := p.Admin.CreateRepo(t, "elsewhere"), testrepos.NewRepo(t, t.TempDir())
	elsewhere.Commit("Start", testrepos.Files{"README.md": "# elsewhere\n"})
	p.awaitHooks(t, source)
	p.gate.exits(t, 0, "/", "hook", "uninstall", p.Dir(source))
	p.Admin.Fill(t, source, elsewhere)
	migrate := func(name string, mirror bool) string {
		p.Admin.Must(t, "POST", "/repos/migrate", map[string]any{
			"clone_addr": p.URL + "/" + source + ".git", "auth_username": p.Admin.Name, "auth_password": p.Admin.Token, "repo_name": name, "mirror": mirror,
		}, nil)
		p.awaitHooks(t, "admin/"+name)
		return "admin/" + name
	}
	mirror := migrate("mirror", true)
	if report := p.hookStatus(t, 0, mirror); report.State != "mirror" || report.MirrorOf != p.URL+"/"+source || report.Bypassed != 1 {
		t.Errorf("a harmless mirror is reported as %+v", report)
	}

	elsewhere.Commit("Configure", testrepos.Files{"settings.ini": "token = " + testrepos.MadeUpToken() + "\n"})
	elsewhere.Git("push", "--quiet", p.Admin.Remote(source), "main")
	p.Admin.Must(t, "POST", "/repos/"+mirror+"/mirror-sync", nil, nil)
	copied := migrate("copy", false)
	eventually(t, "serve judges what both brought", func() bool {
		return strings.Count(p.gate.exits(t, 0, "/", "log", "--repo", "/admin/", "--verdict", "deny"), "bypassed") == 2
	})
	for _, repo := range []string{mirror, copied} {
		if report := p.hookStatus(t, 1, repo); report.Bypassed != 2 || len(report.Findings) != 1 || report.Findings[0].Path != "settings.ini" {
			t.Errorf("%s is reported as %+v", repo, report)
		}
		wantSaid(t, p.gate.exits(t, 0, "/", "import", "--yes", "--reason", "the token was replaced", p.Dir(repo)), "imported")
		p.hookStatus(t, 0, repo)
	}
	p.Admin.Must(t, "DELETE", "/repos/"+source, nil, nil)
}
