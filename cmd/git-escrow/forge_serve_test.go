package main

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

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
	hookWithoutGit := func(status int) string {
		hook := exec.Command(filepath.Join(origin.Dir, "hooks", "pre-receive"))
		hook.Dir, hook.Stdin = origin.Dir, strings.NewReader(start+" "+tip+" refs/heads/main\n")
		hook.Env = []string{"PATH=/nonexistent", "GIT_OBJECT_DIRECTORY=" + filepath.Join(work.Dir, ".git", "objects")}
		return exitsWith(t, status, hook)
	}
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
	must(t, b.Ledger().Update(context.Background(), func(*ledger.Tx) error {
		wantSaid(t, refusedPush(t, work, "origin", "main"), "nothing has landed", "for the admin:", "ledger")
		return nil
	}))
	work.Git("push", "--quiet", "origin", "main")
}

// The action's and the job's own scripts run here, in a checkout as shallow as a runner's.
func TestReleaseJobs(t *testing.T) {
	t.Parallel()
	var action struct {
		Runs struct{ Steps []struct{ Run string } }
	}
	var jobs map[string]struct{ Script []string }
	for path, into := range map[string]any{"action/action.yml": &action, "gitlab.yml": &jobs} {
		file, err := os.ReadFile(filepath.Join("..", "..", "integrations", path))
		must(t, err)
		must(t, yaml.Unmarshal(file, into))
	}
	origin, work := testrepos.NewProject(t, t.TempDir())
	reviewer := newInstallation(t, t.TempDir())
	work.Git("tag", "v1")
	reviewer.exits(t, 0, work.Dir, "attest", "--yes", "--tag", "v1")
	tip := work.Commit("Tag the release as latest", testrepos.Risky())
	work.Git("tag", "--annotate", "--message", "Second", "v2")
	work.Git("push", "--quiet", "--tags", "origin", "main")
	key := reviewer.exits(t, 0, "/", "key")

	runAction := func(status int) string {
		checkout := work.Clone("file://"+origin.Dir, t.TempDir(), "--depth=1", "--no-tags")
		checkout.Git("tag", "v2") // as a plain tag, which is how a runner may fetch it
		job := exec.Command("sh", "-ec", action.Runs.Steps[1].Run)
		job.Dir, job.Env = checkout.Dir, append(checkout.Env, "ESCROW_KEY="+key, "ESCROW_PROGRAM="+reviewer.program,
			"ESCROW_REPOSITORY="+origin.Dir, "GITHUB_REF=refs/tags/v2", "GITHUB_SHA="+tip)
		return exitsWith(t, status, job)
	}
	runJob := func(status int) string {
		checkout := work.Clone(origin.Dir, t.TempDir())
		job := exec.Command("sh", "-ec", jobs["escrow-verify"].Script[0])
		job.Dir, job.Env = checkout.Dir, append(checkout.Env, "ESCROW_KEY="+key, "CI_PROJECT_URL="+origin.Dir, "CI_COMMIT_TAG=v2", "CI_COMMIT_SHA="+tip)
		return exitsWith(t, status, job)
	}
	for _, run := range []func(int) string{runAction, runJob} {
		wantSaid(t, run(exitDenied), testrepos.ReleaseWorkflow, "attest --tag v2")
	}
	reviewer.exits(t, 0, work.Dir, "attest", "--yes", "--tag", "v2", "v1..v2")
	for _, run := range []func(int) string{runAction, runJob} {
		wantSaid(t, run(0), `verified: 1 commit since v1, with each guarded change attested, and the tag "v2"`)
	}
}
