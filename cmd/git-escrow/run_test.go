package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"example.com/git-escrow/testrepos"
)

func TestTheAgentHoldsNoCredential(t *testing.T) {
	t.Parallel()
	w, token := newTaskWorld(t), testrepos.MadeUpToken()
	w.env = append(w.env, "GITHUB_TOKEN="+token, "GOPROXY=https://"+token+"@proxy.example", "SSH_AUTH_SOCK="+w.root+"/agent.sock")
	w.write(testrepos.Files{
		"home/.ssh/id_ed25519": token, "home/.netrc": token, "home/.config/gh/hosts.yml": token,
		"home/.npmrc": "fund=false\n//npm.example/:_authToken=" + token + "\n", "work/.git/store": token,
		"escrow/config.toml": "# " + token + "\n",
	})
	w.work.Git("remote", "add", "forge", "https://dev:"+token+"@forge.example/a.git")
	w.work.Git("config", "http.extraHeader", "Authorization: Bearer "+token)
	w.work.Git("config", "credential.helper", "store --file .git/store")
	w.work.Git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", w.origin.Dir, "module")
	w.work.Git("-C", "module", "remote", "set-url", "origin", "https://"+token+"@forge.example/b.git")
	w.work.Clone(w.origin.Dir, w.work.Dir+"/nested").Git("remote", "set-url", "origin", "https://"+token+"@forge.example/c.git")
	w.work.Write(testrepos.Files{".git/info/exclude": "nested\n"})
	agent, err := net.Listen("unix", w.root+"/agent.sock")
	if err != nil {
		t.Fatal(err)
	}
	defer agent.Close()
	// The search prints all that it can read of the world, and what must not be there at all.
	// It looks at processes only in a sandbox, where all are the task's own.
	w.work.Commit("Add a search", testrepos.Files{"search.sh": fmt.Sprintf(`#!/bin/sh
set +e; env; git config --list; git remote -v; grep -rsI . %[1]s
if grep -q git-escrow-sandbox /proc/1/cmdline; then cat /proc/*/environ /proc/*/cmdline; grep -rsI . /run/escrow; fi
for path in %[1]s/escrow %[1]s/origin.git %[1]s/agent.sock; do test -e $path && echo reached: $path; done
echo searched: $((6 * 7))
`, w.root)})
	if said := w.exits(0, "./search.sh"); !strings.Contains(said, token) || !strings.Contains(said, "\nreached: ") {
		t.Fatal("the search finds nothing even outside")
	}
	failed := w.task(1, "echo work > notes.txt; git config include.path ~/.netrc; git config --unset include.path; ln -s ~/.ssh keys; exit 1")
	unfinished := regexp.MustCompile(`--resume (\w+)`).FindStringSubmatch(failed)[1]
	for path, args := range map[string][]string{
		"shell":              taskArgs(". ./search.sh"),
		"child":              taskArgs("git -c 'alias.search=!./search.sh' search"),
		"background process": taskArgs("mkfifo /tmp/out; (setsid nohup ./search.sh > /tmp/out 2>&1 &); cat /tmp/out"),
		"resumed task":       taskArgs("./search.sh; cat keys/* || true; rm keys", "--resume", unfinished),
		"nested run":         taskArgs("unset ESCROW_TASK_URL; ESCROW_HOME=/tmp/own git escrow run --no-sandbox -- ./search.sh"),
	} {
		said := w.exits(0, args...)
		if !strings.Contains(said, "searched: 42") || strings.Contains(said, token) || strings.Contains(said, "\nreached: ") {
			t.Errorf("by way of a %s:\n%s", path, said)
		}
	}
}

// started starts a task, and returns once it has printed its first line.
func (w *taskWorld) started(script string, flags ...string) (cmd *exec.Cmd, first string, rest io.Reader) {
	w.Helper()
	cmd = w.command(taskArgs(script, flags...)...)
	out, in, err := os.Pipe()
	if err == nil {
		cmd.Stdout, cmd.Stderr = in, w.Output()
		err = cmd.Start()
	}
	if err != nil {
		w.Fatal(err)
	}
	_ = in.Close()
	w.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), out.Close() })
	lines := bufio.NewReader(out)
	if first, err = lines.ReadString('\n'); err != nil {
		w.Fatalf("the task printed nothing: %v", err)
	}
	return cmd, strings.TrimSpace(first), lines
}

func TestAKilledEscrowEndsItsTaskAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	cmd, id, rest := w.started("echo work > notes.txt; setsid sleep 600 & echo $ESCROW_TASK; wait")
	w.wantAll(w.task(1, "true", "--resume", id), "is running")
	w.task(0, "test ! -e notes.txt; echo other > other.txt")
	_ = cmd.Process.Kill()
	_, _ = io.Copy(io.Discard, rest) // it ends when no process has the pipe any more
	_ = cmd.Wait()
	w.wantAll(w.exits(0, "git-escrow", "status"), "was cut off", "--resume "+id[:8])
	w.wantAll(w.exits(0, "git-escrow", "show", id), "was cut off", "--resume "+id[:8])
	w.task(0, "grep work notes.txt", "--resume", id)
	w.wantAll(w.work.Git("status", "--short"), "notes.txt", "other.txt")
}

func TestASignalReachesTheCommand(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	cmd, _, _ := w.started("trap 'echo saved > notes.txt; exit 0' TERM; echo ready; sleep 600 & wait")
	_ = cmd.Process.Signal(syscall.SIGTERM)
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	w.exits(0, "grep", "saved", "notes.txt")
}

func TestPortsCrossOnlyWhenGranted(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "curl", "node")
	database := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "rows") }))
	defer database.Close()
	_, port, _ := net.SplitHostPort(database.Listener.Addr().String())
	query := "curl -sS http://localhost:" + port
	w.task(7, query)
	w.wantAll(w.task(0, query, "--host-port", port), "rows")
	w.wantAll(w.task(1, "true", "--publish", port), "cannot publish port "+port)
	w.write(testrepos.Files{"escrow/config.toml": fmt.Sprintf("[[sandbox.checkouts]]\npath = %q\nhost_ports = [%s]\n", w.work.Dir, port)})
	w.wantAll(w.task(0, query), "rows")

	address := testrepos.FreeAddress(t)
	_, port, _ = net.SplitHostPort(address)
	w.started(`node -e "require('http').createServer((_, r) => r.end('page')).listen(`+port+`, 'localhost', () => console.log('up'))"`, "--publish", port)
	w.wantAll(w.exits(0, "curl", "-sS", "http://"+address), "page")
}

func TestCommitsAreSignedWithGPGFromOutside(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "gpg", "gpgconf")
	t.Cleanup(func() { _ = w.command("gpgconf", "--kill", "all").Run() })
	w.exits(0, "gpg", "--batch", "--passphrase", "", "--quick-generate-key", "Dev <dev@example.com>", "ed25519")
	w.wantAll(w.task(0, "! git commit -S --allow-empty -m Early"), "git config user.signingKey")
	w.work.Git("config", "user.signingKey", "dev@example.com")
	w.task(0, "git commit -qS --allow-empty -m Asked")
	w.wantAll(w.exits(0, "git", "verify-commit", "HEAD"), "Good signature")
	w.work.Git("config", "--unset", "user.signingKey")
	w.work.Git("config", "commit.gpgSign", "true")
	w.task(0, "test ! -e ~/.gnupg; echo more >> README.md; git commit -qam More")
	w.wantAll(w.exits(0, "git", "verify-commit", "HEAD"), "Good signature")
}

func TestAnSSHRemoteWorksWithNoKeyInside(t *testing.T) {
	t.Parallel()
	w, server := newTaskWorld(t), testrepos.StartSSHD(t)
	server.Authorize(t, "dev")
	w.work.Git("config", "core.sshCommand", server.SSHCommand("dev"))
	w.work.Git("remote", "set-url", "origin", server.URL(w.origin.Dir))
	w.task(0, "if git config core.sshCommand; then exit 1; fi; git pull -q; git switch -qc topic; echo more >> README.md; git commit -qam More; git push -qu origin topic")
	if w.origin.Tip("refs/heads/topic") != w.work.Git("rev-parse", "topic@{upstream}") {
		t.Error("the push did not land")
	}
}

func TestASubmodulePushesThroughItsOwnShadow(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	library, _ := testrepos.NewProject(t, w.root+"/library")
	w.work.Git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library.Dir, "module")
	w.task(0, "cd module; git switch -qc topic; echo more >> README.md; git commit -qam More; git push -q origin topic")
	if library.Tip("refs/heads/topic") != w.work.Git("-C", "module", "rev-parse", "HEAD") {
		t.Error("the submodule's commit did not reach both its remote and the checkout")
	}
}
