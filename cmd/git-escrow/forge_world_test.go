package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/testrepos"
)

// An installation is the program with one state folder, as one user runs it.
type installation struct {
	program string
	state   string
	env     []string
}

// newInstallation copies the program into dir, where another user may run it too.
func newInstallation(t *testing.T, dir string) *installation {
	t.Helper()
	built, err := exec.LookPath("git-escrow")
	must(t, err)
	in := &installation{program: filepath.Join(dir, "git-escrow"), state: filepath.Join(dir, "escrow")}
	if os.Link(built, in.program) != nil {
		must(t, exec.Command("cp", built, in.program).Run())
	}
	must(t, os.Chmod(in.program, 0o755))
	in.env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "ESCROW_HOME=" + in.state, "GIT_CONFIG_NOSYSTEM=1"}
	return in
}

var must = testrepos.Must

func (in *installation) command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(in.program, args...)
	cmd.Dir, cmd.Env = dir, slices.Clone(in.env)
	return cmd
}

// exits runs the program in dir, and returns all that it printed.
func (in *installation) exits(t *testing.T, status int, dir string, args ...string) string {
	t.Helper()
	return exitsWith(t, status, in.command(dir, args...))
}

func exitsWith(t *testing.T, status int, cmd *exec.Cmd) string {
	t.Helper()
	said, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		must(t, err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status {
		t.Fatalf("%q: exit status %d, want %d:\n%s", cmd.Args[1:], got, status, said)
	}
	return string(said)
}

// approverFlags makes an approver's key that only the test's user can read.
func (in *installation) approverFlags(t *testing.T) []string {
	t.Helper()
	key, dir := attest.NewKey(), t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "key"), key.PEM(), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "key.pub"), key.Public().PEM(), 0o600))
	in.env = append(in.env, "ESCROW_APPROVER_KEY="+filepath.Join(dir, "key"))
	return []string{"--approver", "root=" + filepath.Join(dir, "key.pub")}
}

var heldID = regexp.MustCompile(`held as ([0-9a-f]{8})`)

// approve approves the action that a refusal names.
func (in *installation) approve(t *testing.T, refusal string) string {
	t.Helper()
	match := heldID.FindStringSubmatch(refusal)
	if match == nil {
		t.Fatalf("nothing was held:\n%s", refusal)
	}
	return in.exits(t, 0, "/", "approve", "--yes", match[1])
}

// publicKey writes the installation's key to a file, and returns its path.
func (in *installation) publicKey(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(path, []byte(in.exits(t, 0, "/", "key")), 0o644))
	return path
}

func (in *installation) addSettings(t *testing.T, old, settings string) {
	t.Helper()
	path := filepath.Join(in.state, "config.toml")
	file, _ := os.ReadFile(path)
	must(t, os.WriteFile(path, []byte(strings.Replace(string(file), old, old+settings, 1)), 0o600))
}

// serve starts serve until the test ends, and returns its address.
func (in *installation) serve(t *testing.T) string {
	t.Helper()
	address := testrepos.FreeAddress(t)
	testrepos.StartService(t, in.command("/", "serve", "--listen", address), testrepos.Listening(address))
	return address
}

// refusedPush runs a git push that must fail, and returns what it printed.
func refusedPush(t *testing.T, work *testrepos.Repo, args ...string) string {
	t.Helper()
	said, ok := work.Try(append([]string{"push"}, args...)...)
	if ok {
		t.Fatalf("git push %q went through:\n%s", args, said)
	}
	return said
}

func wantSaid(t *testing.T, said string, wanted ...string) {
	t.Helper()
	for _, phrase := range wanted {
		if !strings.Contains(said, phrase) {
			t.Errorf("%q is missing from:\n%s", phrase, said)
		}
	}
}

// checkUpstream has an agent push to a real remote through run and through serve.
func checkUpstream(t *testing.T, laptop *installation, work *testrepos.Repo, landed func(ref string) string, repoAdd ...string) {
	t.Helper()
	work.Git("checkout", "--quiet", "-b", "by-run")
	tip := work.Commit("Extend the README", testrepos.Files{"README.md": "# lantern\n\nBy run.\n"})
	laptop.exits(t, 0, work.Dir, "run", "--no-sandbox", "--", "git", "push", "origin", "by-run")
	if landed("refs/heads/by-run") != tip {
		t.Error("run's push did not land")
	}
	laptop.exits(t, 0, work.Dir, "verify", "main..by-run")

	laptop.exits(t, 0, work.Dir, append([]string{"repo", "add"}, repoAdd...)...)
	token, err := laptop.command("/", "token", "add", "agent", "--repo", "lantern").Output()
	must(t, err)
	shadow := "http://agent:" + strings.TrimSpace(string(token)) + "@" + laptop.serve(t) + "/lantern.git"
	tip = work.Commit("Tag the release as latest", testrepos.Risky())
	refusal := refusedPush(t, work, shadow, "HEAD:refs/heads/by-serve")
	if landed("refs/heads/by-serve") != "" {
		t.Error("a held push reached the real remote")
	}
	laptop.approve(t, refusal)
	if landed("refs/heads/by-serve") != tip {
		t.Error("serve's push did not land after its approval")
	}
	laptop.exits(t, 0, work.Dir, "verify", "main..HEAD")
}
