package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

func hookedProject(t *testing.T, dir string) (gate *installation, origin, work *testrepos.Repo) {
	origin, work = testrepos.NewProject(t, t.TempDir())
	gate = newInstallation(t, dir)
	gate.exits(t, 0, "/", "hook", "install", origin.Dir)
	return gate, origin, work
}

// fetchPage returns a page that must answer 200.
func fetchPage(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: status %d, %v", url, response.StatusCode, err)
	}
	return string(page)
}

func TestHookHandsOverToServe(t *testing.T) {
	t.Parallel()
	gate, origin, work := hookedProject(t, testrepos.NewAccount(t, false).Home) // a socket needs a short path
	address := testrepos.FreeAddress(t)
	serve := gate.command("/", "serve", "--listen", address)
	testrepos.StartService(t, serve, func() bool { return hooks.Served(config.HomeAt(gate.state)) })
	health := func(ready, gauge string) {
		t.Helper()
		wantSaid(t, fetchPage(t, "http://"+address+"/readyz"), ready)
		wantSaid(t, fetchPage(t, "http://"+address+"/metrics"), "escrow_settings_broken "+gauge)
	}

	// A hook that finds no git cannot judge, so an answer is serve's.
	start, tip := origin.Tip("refs/heads/main"), work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	hook := func() *exec.Cmd {
		hook := exec.Command(filepath.Join(origin.Dir, "hooks", "pre-receive"))
		hook.Dir, hook.Stdin = origin.Dir, strings.NewReader(start+" "+tip+" refs/heads/main\n")
		hook.Env = []string{"PATH=/nonexistent", "GIT_OBJECT_DIRECTORY=" + filepath.Join(work.Dir, ".git", "objects")}
		return hook
	}
	hookWithoutGit := func(status int) string { return exitsWith(t, status, hook()) }
	hookWithoutGit(0)

	// Serve goes by the settings as they are now, and while they are broken by the last good ones.
	gate.addSettings(t, "", "[forge]\nagents = [\"*\"]\n")
	wantSaid(t, hookWithoutGit(1), "default-branch")
	health("ok\n", "0")
	settings := filepath.Join(gate.state, "config.toml")
	for i, broken := range []string{"[forge]\nagnets = []\n", "[forge\n", "[forge]\ntrusted_keys = [\"ssh-ed25519\"]\n", ""} {
		if must(t, os.Remove(settings)); broken != "" {
			must(t, os.WriteFile(settings, []byte(broken), 0o600))
		}
		health("degraded", "1")
		wantSaid(t, hookWithoutGit(1), "default-branch")
		if i == 0 {
			work.Git("push", "--quiet", "origin", start+":refs/heads/topic")
			wantSaid(t, gate.exits(t, 1, "/", "hook", "status"), `unknown setting "forge.agnets"`, "by the last good ones")
		}
	}
	must(t, os.WriteFile(settings, nil, 0o600))
	health("ok\n", "0")

	// The pusher hears what serve waits for.
	l, err := ledger.Connect(t.Context(), ledger.Options{Dir: gate.state})
	must(t, err)
	defer l.Close()
	waits := hook()
	said, err := waits.StderrPipe()
	must(t, err)
	must(t, l.Update(t.Context(), func(*ledger.Tx) error {
		must(t, waits.Start())
		line, err := bufio.NewReader(said).ReadString('\n')
		wantSaid(t, line, "escrow: waiting for another writer to finish with the ledger")
		return err
	}))
	must(t, waits.Wait())

	// A serve that was killed leaves its socket, and the hook decides alone.
	must(t, serve.Process.Kill())
	work.Git("push", "--quiet", "origin", "main")
	gate.exits(t, 0, work.Dir, "verify", start+"..main")
}

// One careless import would have every hook start half of the program first.
func TestTheHandoverStartsBeforeTheLibraries(t *testing.T) {
	t.Parallel()
	cmd := newInstallation(t, t.TempDir()).command("/", "--version")
	cmd.Env = append(cmd.Env, "GODEBUG=inittrace=1")
	before, after, found := strings.Cut(exitsWith(t, 0, cmd), "/internal/early @")
	if !found || strings.Contains(before, "init crypto/sha256 @") || !strings.Contains(after, "init crypto/sha256 @") {
		t.Errorf("these start before the handover:\n%s", before)
	}
}

func TestLockedLedgerRefusesThePush(t *testing.T) {
	t.Parallel()
	gate, _, work := hookedProject(t, t.TempDir())
	b, err := boundary.Open(context.Background(), config.HomeAt(gate.state))
	must(t, err)
	defer b.Close()
	work.Commit("Add a note", testrepos.Files{"NOTES.md": "A note.\n"})
	must(t, b.WholeLedger().Update(context.Background(), func(*ledger.Tx) error {
		wantSaid(t, refusedPush(t, work, "origin", "main"), "nothing has landed", "for the admin:", "ledger")
		return nil
	}))
	work.Git("push", "--quiet", "origin", "main")
}
