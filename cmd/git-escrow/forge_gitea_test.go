package main

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// A gatedGitea is a Gitea with the hooks installed and serve running.
type gatedGitea struct {
	*testrepos.Gitea
	gate     *installation
	key      string // the file with the hooks' public key
	service  string // where serve listens
	dev, bot *testrepos.GiteaUser
}

// A giteaProject is the sample project on that Gitea, with a checkout of dev's.
type giteaProject struct {
	*gatedGitea
	t    *testing.T
	repo string
	work *testrepos.Repo
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !happened(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func startGatedGitea(t *testing.T) *gatedGitea {
	g := &gatedGitea{Gitea: testrepos.StartGitea(t)}
	g.dev, g.bot, g.gate = g.User(t, "dev"), g.User(t, "bot"), newInstallation(t, g.Home)
	_, work := testrepos.NewProject(t, t.TempDir())
	g.Admin.Fill(t, g.Admin.CreateRepo(t, "lantern", g.dev, g.bot), work)

	install := []string{"hook", "install", "--agent", "bot", g.Repos}
	if os.Getuid() != 0 { // root is given a key of its own
		install = append(install, g.gate.approverFlags(t)...)
	}
	wantSaid(t, g.gate.exits(t, 0, "/", install...), "enforcing  gitea", "tags need the forge's own protection")
	g.key = g.gate.publicKey(t)
	g.service = g.gate.serve(t)
	return g
}

// fork gives a test a repository of its own, which serve has to find and hook.
func (g *gatedGitea) fork(t *testing.T, name string) *giteaProject {
	p := &giteaProject{gatedGitea: g, t: t, repo: name + "/lantern"}
	g.Admin.Must(t, "POST", "/orgs", map[string]any{"username": name}, nil)
	g.Admin.Must(t, "POST", "/repos/admin/lantern/forks", map[string]any{"organization": name}, nil)
	for _, user := range []string{"dev", "bot"} {
		g.Admin.Must(t, "PUT", p.api("/collaborators/"+user), map[string]any{"permission": "write"}, nil)
	}
	g.awaitHooks(t, p.repo)
	p.work = testrepos.NewRepo(t, t.TempDir()).Clone(g.dev.Remote(p.repo), t.TempDir())
	return p
}

func (g *gatedGitea) awaitHooks(t *testing.T, repo string) {
	eventually(t, "serve hooks "+repo, func() bool {
		_, err := os.Stat(filepath.Join(g.Dir(repo), "hooks/pre-receive.d/escrow"))
		return err == nil
	})
}

func (p *giteaProject) api(path string) string { return "/repos/" + p.repo + path }

func (p *giteaProject) tip(ref string) string {
	id, _, _ := strings.Cut(p.work.Git("ls-remote", "origin", ref), "\t")
	return id
}

// verify checks as a stranger with the forge's public key would.
func (p *giteaProject) verify(status int, args ...string) string {
	p.t.Helper()
	p.work.Git("fetch", "--quiet", "--tags", "origin")
	cmd := p.gate.command(p.work.Dir, append([]string{"verify", "--key", p.key, "--repository", p.URL + "/" + p.repo}, args...)...)
	cmd.Env = append(cmd.Env, "ESCROW_HOME="+p.t.TempDir())
	return exitsWith(p.t, status, cmd)
}

// approvedBranch pushes a risky commit as the user, through a hold and its approval.
func (p *giteaProject) approvedBranch(user *testrepos.GiteaUser) {
	p.t.Helper()
	p.work.Git("checkout", "--quiet", "-b", "topic")
	p.work.Commit("Extend the README", testrepos.Files{"README.md": "# lantern\n\nMore.\n"})
	tip := p.work.Commit("Tag the release as latest", testrepos.Risky())
	refusal := refusedPush(p.t, p.work, user.Remote(p.repo), "topic")
	wantSaid(p.t, refusal, "nothing has reached "+p.repo, testrepos.ReleaseWorkflow, "an approver (root)")
	p.gate.approve(p.t, refusal)
	p.work.Git("push", "--quiet", user.Remote(p.repo), "topic")
	if p.tip("refs/heads/topic") != tip {
		p.t.Fatal("the approved push did not land")
	}
}

// merge asks for a pull request's merge, once Gitea has found out whether it can.
func (p *giteaProject) merge(user *testrepos.GiteaUser, style string) (status int, said string) {
	eventually(p.t, "the pull request is checked", func() bool {
		var reply []byte
		status, reply = user.Call(p.t, "POST", p.api("/pulls/1/merge"), map[string]any{"Do": style})
		said = string(reply)
		return status != http.StatusMethodNotAllowed
	})
	return status, said
}

func (p *giteaProject) openPullRequest(user *testrepos.GiteaUser) {
	user.Must(p.t, "POST", p.api("/pulls"), map[string]any{"title": "Topic", "head": "topic", "base": "main"}, nil)
}

// nextSecond makes sure that the forge's next commit is not its last one again.
func nextSecond() { time.Sleep(time.Second) }

func TestGitea(t *testing.T) {
	t.Parallel()
	g := startGatedGitea(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T, *giteaProject)
	}{
		{"squash", testGiteaSquash},
		{"rebase", testGiteaBotRebase},
		{"edit", testGiteaWebEdit},
		{"bypasses", testGiteaBypasses},
		{"upstream", testGiteaAsUpstream},
		{"maintainer", testGiteaMaintainerPush},
		{"sync", testGiteaSyncFork},
		{"rename", testGiteaRename},
		{"wiki", testGiteaWiki},
		{"migration", testGiteaMigration},
		{"landing", testGiteaLanding},
		{"unwritable", testGiteaUnwritableState},
		{"unset", testGiteaLostSettings},
		{"workflow", testGiteaWorkflow},
		{"protect", testGiteaProtect},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(t, g.fork(t, test.name)) })
	}
	t.Run("template", func(t *testing.T) { testGiteaTemplate(t, g) })
	g.gate.exits(t, 0, "/", "hook", "status")
	g.gate.exits(t, 0, "/", "log", "verify")
}

func testGiteaSquash(t *testing.T, p *giteaProject) {
	start := p.tip("refs/heads/main")
	p.approvedBranch(p.bot)
	wantSaid(t, p.verify(0, start+"..origin/topic"), "not confined")
	p.openPullRequest(p.bot)
	if status, said := p.merge(p.dev, "squash"); status != http.StatusOK {
		t.Fatalf("a person's merge of an approved change was stopped: %d %s", status, said)
	}
	wantSaid(t, p.verify(0, "--guarded", start+"..origin/main"), "each guarded change attested")
}

func testGiteaBotRebase(t *testing.T, p *giteaProject) {
	p.approvedBranch(p.bot)
	p.work.Git("checkout", "--quiet", "main")
	start := p.work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	p.work.Git("push", "--quiet", "origin", "main")
	p.openPullRequest(p.bot)

	status, refusal := p.merge(p.bot, "rebase")
	if status == http.StatusOK || p.tip("refs/heads/main") != start {
		t.Fatal("an agent merged into the default branch without approval")
	}
	wantSaid(t, refusal, "default-branch")
	p.gate.approve(t, refusal)
	nextSecond()
	if status, said := p.merge(p.bot, "rebase"); status != http.StatusOK {
		t.Fatalf("the approved merge was stopped: %d %s", status, said)
	}
	wantSaid(t, p.verify(0, start+"..origin/main"), "verified: 2 commits")
}

func testGiteaWebEdit(t *testing.T, p *giteaProject) {
	start := p.tip("refs/heads/main")
	edit := func(content string) (int, string) {
		status, reply := p.Admin.Call(t, "PUT", p.api("/contents/"+testrepos.ReleaseWorkflow), map[string]any{
			"sha": p.work.Git("rev-parse", "HEAD:"+testrepos.ReleaseWorkflow), "content": base64.StdEncoding.EncodeToString([]byte(content)),
		})
		return status, string(reply)
	}
	risky := testrepos.Risky()[testrepos.ReleaseWorkflow]
	_, refusal := edit(risky)
	wantSaid(t, refusal, "make the same edit again")
	p.gate.approve(t, refusal)
	nextSecond()
	if status, said := edit(risky); status != http.StatusOK {
		t.Fatalf("the approved edit was stopped: %d %s", status, said)
	}
	wantSaid(t, p.verify(0, start+"..origin/main"), "verified: 1 commit")
}

// Gitea's own patterns for protected files let all three of these through.
func testGiteaBypasses(t *testing.T, p *giteaProject) {
	start := p.tip("refs/heads/main")
	edited := p.work.Commit("Tag the release as latest", testrepos.Risky())
	p.work.Git("revert", "--no-edit", "HEAD")
	wantSaid(t, refusedPush(t, p.work, "origin", "main"), "held as", edited[:7])

	p.work.Git("reset", "--quiet", "--hard", start)
	p.work.Git("mv", testrepos.ReleaseWorkflow, "src")
	p.work.Commit("Move", nil)
	wantSaid(t, refusedPush(t, p.work, "origin", "main"), "held as", testrepos.ReleaseWorkflow)

	wantSaid(t, refusedPush(t, p.work, "origin", edited+":refs/tags/v1"), "held as", testrepos.ReleaseWorkflow)
	// Nor does a commit count as reviewed when it comes as a pull request.
	refusal := refusedPush(t, p.work, "origin", edited+":refs/for/main/topic")
	if p.tip("refs/heads/main") != start || p.tip("refs/tags/v1") != "" {
		t.Error("something landed")
	}

	p.gate.approve(t, refusal)
	p.work.Git("push", "--quiet", "origin", edited+":refs/for/main/topic")
	p.verify(0, start+".."+edited)

	// The API runs no hook, so only the release's own check can tell these two apart.
	p.work.Git("push", "--quiet", "origin", start+":refs/tags/v2")
	p.bot.Must(t, "POST", p.api("/tags"), map[string]any{"tag_name": "v3", "target": start}, nil)
	p.verify(0, "--tag", "v2")
	wantSaid(t, p.verify(exitDenied, "--tag", "v3"), "git escrow attest --tag v3")
}

func testGiteaAsUpstream(t *testing.T, p *giteaProject) {
	laptop, token := newInstallation(t, t.TempDir()), filepath.Join(t.TempDir(), "token")
	p.gate.addSettings(t, "[forge]\n", fmt.Sprintf("trusted_keys = [%q]\n", laptop.exits(t, 0, "/", "key")))
	must(t, os.WriteFile(token, []byte(p.dev.Token), 0o600))
	checkUpstream(t, laptop, p.work, p.tip, "--credential-file", token, "lantern", p.URL+"/"+p.repo+".git")
	p.verify(0, "main..HEAD")
}

func testGiteaLanding(t *testing.T, p *giteaProject) {
	p.gate.addSettings(t, "[forge]\n", fmt.Sprintf("push_url = %q\n", strings.Replace(p.Admin.Remote("REPO"), "REPO", "{repo}", 1)))
	start, tip := p.tip("refs/heads/main"), p.work.Commit("Tag the release as latest", testrepos.Risky())
	refusal := refusedPush(t, p.work, p.bot.Remote(p.repo), "main")
	wantSaid(t, refusal, "it lands by itself")
	wantSaid(t, p.gate.approve(t, refusal), "released")
	var branch struct{ Commit struct{ ID string } }
	if p.dev.Must(t, "GET", p.api("/branches/main"), nil, &branch); branch.Commit.ID != tip {
		t.Errorf("Gitea has main at %s, want %s", branch.Commit.ID, tip)
	}
	wantSaid(t, p.verify(0, "--json", start+"..origin/main"), `"actor":{"name":"bot","agent":true}`)
}

// Here the hooks run as a user whom permissions bind, even if the test is root's.
func testGiteaUnwritableState(t *testing.T, p *giteaProject) {
	for _, dir := range []string{p.gate.state, filepath.Join(p.gate.state, "locks")} {
		must(t, os.Chmod(dir, 0o500))
		defer func() { must(t, os.Chmod(dir, 0o700)) }()
	}
	p.work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	wantSaid(t, refusedPush(t, p.work, "origin", "main"), "could not be judged", "for the admin:", "permission denied")
}

func testGiteaLostSettings(t *testing.T, p *giteaProject) {
	settings := filepath.Join(p.gate.state, "config.toml")
	must(t, os.Rename(settings, settings+".away"))
	defer func() { must(t, os.Rename(settings+".away", settings)) }()
	p.work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	wantSaid(t, refusedPush(t, p.work, p.bot.Remote(p.repo), "main"), "default-branch") // serve still knows the agent

	socket := filepath.Join(p.gate.state, "hooks.sock")
	must(t, os.Rename(socket, socket+".away"))
	defer func() { must(t, os.Rename(socket+".away", socket)) }()
	wantSaid(t, refusedPush(t, p.work, p.bot.Remote(p.repo), "main"), "could not be judged", "config.toml is missing")
}

// With the template, not even a repository's first moment is ungated.
func testGiteaTemplate(t *testing.T, g *gatedGitea) {
	template := filepath.Join(g.gate.state, "forge", "template")
	must(t, os.WriteFile(filepath.Join(template, "from-template"), nil, 0o644))
	g.Run(t, "git", "config", "--file", "data/home/.gitconfig", "init.templateDir", template)
	dir := g.Dir(g.dev.CreateRepo(t, "fresh"))
	for _, name := range []string{"from-template", "hooks/pre-receive.d/escrow", "hooks/post-receive.d/escrow"} {
		_, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
	}
}
