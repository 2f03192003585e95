package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

// Whatever root does for the forge's user, the hooks must work afterwards, and by the same rules.
func TestRootKeepsAForgeWorking(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("only root can act for another user")
	}
	forge := testrepos.NewAccount(t, true)
	gate, repos, backups := newInstallation(t, forge.Home), filepath.Join(forge.Home, "repos"), filepath.Join(forge.Home, "backups")
	origin, work := testrepos.NewProject(t, repos)
	forge.Own(t, repos)
	must(t, os.Mkdir(backups, 0o755))
	agentIsHeld := func(tag string) string {
		t.Helper()
		said := exitsWith(t, 1, forge.Command("git", "-C", work.Dir, "push", "origin", "HEAD:refs/tags/"+tag))
		wantSaid(t, said, "held as", "(new-tag)")
		return said
	}
	gate.exits(t, 0, "/", append([]string{"hook", "install", "--agent", forge.Name, origin.Dir}, gate.approverFlags(t)...)...)
	gate.exits(t, 0, "/", "key", "rotate")
	gate.exits(t, 0, "/", "policy", "init", "--operator")
	gate.exits(t, 0, "/", "credential", "add", "--env", "ESCROW_HOME", "forge.example")
	wantSaid(t, gate.exits(t, 1, "/", "doctor"), "hook status")
	refusal := agentIsHeld("v1")

	gate.exits(t, 0, backups, "ledger", "backup", "monday")
	must(t, os.RemoveAll(gate.state))
	gate.exits(t, 0, backups, "ledger", "restore", "monday")
	agentIsHeld("v2")
	gate.exits(t, 0, "/", "hook", "install", origin.Dir)
	gate.approve(t, refusal)

	must(t, os.Chown(filepath.Join(gate.state, "config.toml"), 0, 0))
	wantSaid(t, gate.exits(t, 1, "/", "status"), "give the file to that user")
	forge.Own(t, gate.state)

	home := t.TempDir()
	gate.env = append(slices.DeleteFunc(gate.env, func(v string) bool { return strings.HasPrefix(v, "ESCROW_HOME=") }), "HOME="+home)
	must(t, os.MkdirAll(filepath.Join(home, ".config/git-escrow"), 0o700))
	must(t, os.WriteFile(filepath.Join(home, ".config/git-escrow/approver.pem"), nil, 0o600))
	wantSaid(t, gate.exits(t, 0, "/", "status"), "not the forge's queue")
	wantSaid(t, gate.exits(t, 0, "/", "hook", "status", origin.Dir), "enforcing")
	wantSaid(t, gate.exits(t, 0, "/", "hook", "uninstall", origin.Dir), "removed the hooks")
}
