package overlay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	diff "github.com/google/go-cmp/cmp"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/testrepos"
)

// TestMain lets the test binary stand in for escrow, inside a task and as a
// process to be killed.
func TestMain(m *testing.M) {
	var err error
	switch args := append(slices.Clone(os.Args[1:]), ""); args[0] {
	case "__export":
		err = Export(context.Background(), os.Stdin, os.Stdout)
	case "__import":
		err = Import(context.Background(), os.Stdin)
	case "__mortal":
		err = mortal(os.Args[2:])
	case "__history":
		err = playHistory(os.Args[2])
	default:
		os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
		os.Setenv("GIT_CONFIG_GLOBAL", "/nonexistent")
		for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
			os.Setenv(role+"NAME", "Dev")
			os.Setenv(role+"EMAIL", "dev@example.com")
		}
		os.Exit(testrepos.Short{M: m, Pattern: "DoorContract|Fuzz"}.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A world is a checkout, its real remote and escrow's state. Tasks run in a
// real sandbox, where the remote is a plain folder.
type world struct {
	t            testing.TB
	dir, root    string
	origin, work *testrepos.Repo
	b            *boundary.Boundary
	door         *Door
	known        *secrets.Known
	saying       sync.Mutex
	notes        string // since the last run began
}

// ownMirror takes a remote that is a local folder for its own mirror.
type ownMirror struct{}

func (ownMirror) Mirror(_ context.Context, _ *git.Checkout, _, url string, _ bool) (*git.Repo, error) {
	_, err := os.Stat(filepath.Join(url, "objects"))
	return git.At(url), err
}

func newWorld(t testing.TB, flags ...string) *world {
	t.Helper()
	w := &world{t: t, dir: must(filepath.EvalSymlinks(t.TempDir()))(t)}
	t.Cleanup(func() { _ = sandbox.RemoveAll(w.dir) })
	w.origin, w.work = testrepos.NewProject(t, w.dir, flags...)
	w.root = w.work.Dir
	w.b = must(boundary.Open(t.Context(), config.HomeAt(filepath.Join(w.dir, "escrow"))))(t)
	t.Cleanup(func() { w.b.Close() })
	w.door = NewDoor(w.b, ownMirror{})
	w.door.Say = w.say
	w.b.Register(w.door)
	return w
}

func (w *world) say(format string, args ...any) {
	w.saying.Lock()
	defer w.saying.Unlock()
	w.notes += fmt.Sprintf(format, args...) + "\n"
}

// said checks what has been said since the last task's start.
func (w *world) said(words ...string) {
	w.t.Helper()
	for _, word := range words {
		if !strings.Contains(w.notes, word) {
			w.t.Fatalf("nothing says %q in:\n%s", word, w.notes)
		}
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// environment fixes the dates, so that the same work gives the same commits.
func environment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_EDITOR=true", "GIT_ALLOW_PROTOCOL=file",
		"GIT_AUTHOR_NAME=Dev", "GIT_AUTHOR_EMAIL=dev@example.com", "GIT_AUTHOR_DATE=1700000000 +0000",
		"GIT_COMMITTER_NAME=Dev", "GIT_COMMITTER_EMAIL=dev@example.com", "GIT_COMMITTER_DATE=1700000000 +0000",
	}
}

// sh runs a script as the user, in the checkout.
func (w *world) sh(script string) string {
	w.t.Helper()
	return w.shIn(w.root, script)
}

func (w *world) shIn(dir, script string) string {
	w.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, environment()
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s\n%v: %s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// A run is a task between its start and its proposal.
type run struct {
	*world
	task     *ledger.Task
	space    *Workspace
	spec     sandbox.Spec
	failed   bool
	settings *ledger.Record // what end proposed of them
}

func (w *world) start(options ...func(*ledger.Task)) *run {
	w.t.Helper()
	task := &ledger.Task{Task: facts.Task{ID: nofollow.SumOf([]byte(rand.Text()))[:16], Confined: true}, StartedAt: time.Now()}
	for _, option := range options {
		option(task)
	}
	check(w.t, w.b.Store().SaveTask(w.t.Context(), task))
	return w.open(task)
}

func (w *world) resume(id string) *run {
	w.t.Helper()
	return w.open(must(w.b.Ledger().Task(w.t.Context(), id))(w.t))
}

func (w *world) open(task *ledger.Task) *run {
	w.t.Helper()
	checkout := must(git.Find(w.t.Context(), w.root))(w.t)
	w.notes = ""
	options := Options{Home: "/home/dev", Settings: must(checkout.Settings(w.t.Context()))(w.t), Say: w.say}
	r := &run{world: w, task: task, space: must(Open(w.t.Context(), w.door, task, checkout, options))(w.t)}
	w.t.Cleanup(r.space.Close)
	r.spec = must(r.space.Mounts(w.t.Context(), r.system()))(w.t)
	return r
}

func (r *run) system() sandbox.Spec {
	self, _ := os.Executable()
	spec := sandbox.System("dev", "/home/dev")
	spec.Mounts = slices.Concat(spec.Mounts, toolenv.Toolchains("/home/dev", r.root, "git"),
		[]sandbox.Mount{{Kind: sandbox.Bind, Target: r.origin.Dir}, {Source: self, Target: "/escrow"}})
	return spec
}

func (r *run) inside(ctx context.Context, mounts func(context.Context, sandbox.Spec) (sandbox.Spec, error), command sandbox.Command) (int, error) {
	box, err := sandbox.Start()
	if err == nil {
		defer box.Close()
		err = box.Ready()
	}
	if err != nil {
		return 0, err
	}
	spec, err := mounts(ctx, r.system())
	if err != nil {
		return 0, err
	}
	if err := box.Build(spec); err != nil {
		return 0, err
	}
	command.Env, command.Dir = append(environment(), "HOME=/home/dev"), r.root
	return box.Run(ctx, command)
}

// do runs a script inside. It must succeed, or end with "exit 9".
func (r *run) do(script string) *run {
	r.t.Helper()
	var said strings.Builder
	status, err := r.inside(r.t.Context(), func(context.Context, sandbox.Spec) (sandbox.Spec, error) { return r.spec, nil }, sandbox.Command{Args: []string{"sh", "-ec", "exec 2>&1\n" + script}, Stdout: &said})
	if unavailable := (*sandbox.UnavailableError)(nil); errors.As(err, &unavailable) {
		r.t.Skipf("this machine offers no sandbox: %v", err)
	}
	if r.failed = status == 9; err != nil || status != 0 && !r.failed {
		r.t.Fatalf("%s\nended with %d, %v:\n%s", script, status, err, &said)
	}
	return r
}

func (r *run) runInside(ctx context.Context, command string, mounts Mounter, stdin io.Reader, stdout io.Writer) error {
	var said strings.Builder
	status, err := r.inside(ctx, mounts, sandbox.Command{Args: []string{"/escrow", command}, Stdin: stdin, Stdout: stdout, Stderr: &said})
	if err == nil && status != 0 {
		err = errors.New(said.String())
	}
	return err
}

func (r *run) collect() error { return r.space.Collect(r.t.Context(), r.runInside) }

// end proposes the task's changes, and returns the record of its files.
func (r *run) end() (files *ledger.Record) {
	r.t.Helper()
	defer r.space.Close()
	check(r.t, r.collect())
	for _, record := range must(r.space.Propose(r.t.Context(), Ending{Actor: approvers.LocalAgent(), Failed: r.failed, Known: r.known}))(r.t) {
		if !ProposedFiles(record) {
			r.settings = record
		} else {
			files = record
		}
	}
	r.say("%s", strings.Join(r.space.Notes(), "\n"))
	return files
}

func (w *world) run(script string, options ...func(*ledger.Task)) *ledger.Record {
	w.t.Helper()
	return w.start(options...).do(script).end()
}

func inPlace(task *ledger.Task) { task.InPlace = true }

// expect checks a record's state and, as "rule path", all its findings.
func (w *world) expect(r *ledger.Record, state ledger.State, findings ...string) *ledger.Record {
	w.t.Helper()
	if r == nil {
		w.t.Fatalf("nothing was proposed, want %s", state)
		return nil
	}
	var found []string
	for _, f := range r.Findings {
		found = append(found, strings.TrimSpace(f.Rule+" "+string(f.Path)))
	}
	slices.Sort(found)
	if slices.Sort(findings); r.State != state || !slices.Equal(slices.Compact(found), findings) {
		w.t.Fatalf("it is %s (%s) with %v; want %s with %q", r.State, r.Reason, r.Findings, state, findings)
	}
	return r
}

func (w *world) approve(r *ledger.Record) (*ledger.Record, error) {
	unit, err := w.b.Examine(w.t.Context(), r.ID)
	if err == nil {
		unit, err = w.b.Approve(w.t.Context(), unit, must(w.b.Approvers().IssuerFor(w.b.Approvers().Keys.Current))(w.t))
	}
	if err != nil {
		return nil, err
	}
	return unit[0], nil
}

// land approves a record unless it has landed.
func (w *world) land(r *ledger.Record) *ledger.Record {
	w.t.Helper()
	if r != nil && r.State != ledger.Released {
		if r = must(w.approve(r))(w.t); r.State != ledger.Released {
			w.t.Fatalf("it is %s after approval: %s", r.State, r.Reason)
		}
	}
	return r
}

// shown returns the diff that a person sees of a record.
func (w *world) shown(r *ledger.Record) string {
	w.t.Helper()
	var patch strings.Builder
	shown := must(w.door.Preview(w.t.Context(), r))(w.t)
	check(w.t, shown.Repo.Patch(w.t.Context(), shown.Base, shown.Tip, func(r io.Reader) error { _, err := io.Copy(&patch, r); return err }))
	return shown.Text + patch.String()
}

func (w *world) refuses(err error, words ...string) {
	w.t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			w.t.Fatalf("got %v, want an error that says %q", err, word)
		}
	}
}

func (w *world) prints(script, want string) {
	w.t.Helper()
	if got := w.sh(script); got != want {
		w.t.Fatalf("%s\nprints %q, want %q", script, got, want)
	}
}

// state is all that a user can see of a checkout.
func (w *world) state(root string) []string {
	w.t.Helper()
	var lines []string
	check(w.t, filepath.WalkDir(root, func(name string, found fs.DirEntry, err error) error {
		if name == root || err != nil {
			return nil
		}
		if found.Name() == ".git" && found.IsDir() {
			return fs.SkipDir
		}
		info, err := found.Info()
		if err != nil {
			return err
		}
		link, _ := os.Readlink(name)
		var content []byte
		if info.Mode().IsRegular() {
			content, _ = os.ReadFile(name)
		}
		lines = append(lines, fmt.Sprintf("%q %s %q %.12s", nofollow.Relative(name, root), info.Mode(), link, nofollow.SumOf(content)))
		return nil
	}))
	return append(lines, strings.Split(w.shIn(root, `git --no-optional-locks status --porcelain --branch 2>&1; git ls-files --stage -t
		git stash list --format='%H %gs'; git for-each-ref --format='%(refname) %(objectname) %(upstream)'; git rev-parse HEAD`), "\n")...)
}

func (w *world) equals(want []string) {
	w.t.Helper()
	if d := diff.Diff(want, w.state(w.root)); d != "" {
		w.t.Fatalf("the checkout differs (-want +got):\n%s", d)
	}
}

// twin returns what a script makes of a plain copy of the checkout.
func (w *world) twin(script string) []string {
	w.t.Helper()
	dir := filepath.Join(w.dir, "twin-"+rand.Text())
	w.sh("cp -a . " + dir)
	w.shIn(dir, script)
	return w.state(dir)
}

// sameAsPlain checks that a script leaves the same as without escrow, and that undo leads back.
func (w *world) sameAsPlain(script string) *ledger.Record {
	w.t.Helper()
	before, want := w.state(w.root), w.twin(script)
	first := w.run(script)
	if first != nil && first.State != ledger.Released {
		w.equals(before)
	}
	w.land(first)
	w.equals(want)
	w.sh("git fsck --no-dangling")
	if first != nil {
		must(w.door.Undo(w.t.Context(), first.Task, "", "dev"))(w.t)
	}
	w.equals(before)
	return first
}

const (
	editRelease = "echo '      - run: npm dist-tag add lantern latest' >> .github/workflows/release.yml\n"
	heldRelease = "privileged-job .github/workflows/release.yml"
)
