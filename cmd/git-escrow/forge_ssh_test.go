package main

import (
	"os"
	"path/filepath"
	"testing"

	"example.com/git-escrow/testrepos"
)

func TestGitolite(t *testing.T) {
	t.Parallel()
	g := testrepos.StartGitolite(t, "dev", "bot")
	const rules = "repo lantern\n  - refs/heads/frozen = dev\n  RW+ = dev bot\n"
	g.Configure(t, rules)
	_, work := testrepos.NewProject(t, t.TempDir())
	as := func(user string) { work.Env = append(work.Env, "GIT_SSH_COMMAND="+g.SSHCommand(user)) }
	as("dev")
	work.Git("remote", "set-url", "origin", g.URL("lantern"))
	work.Git("push", "--quiet", "origin", "main")
	start := work.Tip("refs/heads/main")

	gate := newInstallation(t, t.TempDir())
	wantSaid(t, gate.exits(t, 0, "/", append([]string{"hook", "install", "--agent", "bot", g.Repos}, gate.approverFlags(t)...)...), "enforcing  gitolite")

	// Gitolite checks a ref after our hook has allowed it, and then nothing is attested.
	work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	wantSaid(t, refusedPush(t, work, "origin", "main:frozen"), "DENIED")
	if chains := work.Git("ls-remote", "origin", "refs/escrow/*"); chains != "" {
		t.Errorf("a refused push was attested: %s", chains)
	}

	as("bot")
	refusal := refusedPush(t, work, "origin", "main")
	wantSaid(t, refusal, "default-branch")
	gate.approve(t, refusal)
	work.Git("push", "--quiet", "origin", "main")
	gate.env = append(gate.env, "GIT_SSH_COMMAND="+g.SSHCommand("dev"))
	wantSaid(t, gate.exits(t, 0, work.Dir, "verify", "--json", "--repository", g.URL("lantern"), start+"..main"), `"name":"bot"`)

	// Gitolite itself gives a new repository the hooks, and its own set-up keeps them.
	g.Configure(t, rules+"repo fresh\n  RW+ = bot\n")
	g.Run(t, "gitolite", "setup", "--hooks-only")
	wantSaid(t, refusedPush(t, work, g.URL("fresh"), "main"), "held as")
	gate.exits(t, 0, "/", "hook", "status")
	gate.exits(t, 0, "/", "hook", "uninstall", g.Repos)
	if _, err := os.Lstat(filepath.Join(g.Home, ".gitolite/hooks/common/pre-receive")); err == nil {
		t.Error("uninstall left the common hook")
	}
	work.Git("push", "--quiet", g.URL("fresh"), "main")
}

func TestUpstreamOverSSH(t *testing.T) {
	t.Parallel()
	server := testrepos.StartSSHD(t)
	server.Authorize(t, "dev")
	origin, work := testrepos.NewProject(t, t.TempDir())
	work.Git("remote", "set-url", "origin", server.URL(origin.Dir))
	laptop := newInstallation(t, t.TempDir())
	laptop.env = append(laptop.env, "GIT_SSH_COMMAND="+server.SSHCommand("dev"))
	checkUpstream(t, laptop, work, origin.Tip, "lantern", server.URL(origin.Dir))
}
