package overlay

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/journal"
	"example.com/git-escrow/overlay/internal/stored"
)

// A fuse is a context that kills the process at its nth use. Applying asks its
// context before each step and before each git, once the journal exists.
type fuse struct {
	context.Context
	journal string
	left    atomic.Int64
}

func (f *fuse) burn() {
	if _, err := os.Stat(f.journal); err == nil && f.left.Add(-1) < 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}

func (f *fuse) Err() error {
	f.burn()
	return nil
}

func (f *fuse) Done() <-chan struct{} {
	f.burn()
	return nil
}

// mortalDoor releases under a fuse.
type mortalDoor struct {
	*Door
	fuse *fuse
}

func (d mortalDoor) Prepare(ctx context.Context, r *ledger.Record) (*boundary.Prepared, error) {
	prepared, err := d.Door.Prepare(ctx, r)
	if err == nil {
		release := prepared.Release
		prepared.Release = func(_ context.Context, admitted []boundary.Admission) error { return release(d.fuse, admitted) }
	}
	return prepared, err
}

// mortal is a process that is killed at step n of "release", "approve" or "undo".
func mortal(args []string) error {
	verb, home, id := args[0], config.HomeAt(args[1]), args[2]
	n, _ := strconv.ParseInt(args[3], 10, 64)
	ctx := context.Background()
	b, err := boundary.Open(ctx, home)
	if err != nil {
		return err
	}
	r, err := b.Ledger().Record(ctx, id)
	if err != nil {
		return err
	}
	door := mortalDoor{NewDoor(b, nil), &fuse{Context: ctx, journal: journal.File(home, string(r.Target))}}
	door.fuse.left.Store(n)
	b.Register(door)
	switch verb {
	case "release":
		prepared, err := door.Prepare(ctx, r)
		if err != nil {
			return err
		}
		return prepared.Release(ctx, nil)
	case "undo":
		_, err = door.Undo(door.fuse, r.Task, "", "dev")
	default:
		issuer, _ := b.Approvers().IssuerFor(b.Approvers().Keys.Current)
		_, err = b.Approve(ctx, []*ledger.Record{r}, issuer)
	}
	return err
}

// killAt reports whether the process was killed, which it is unless it has fewer steps.
func (w *world) killAt(n int, verb string, r *ledger.Record) bool {
	w.t.Helper()
	cmd := exec.Command(must(os.Executable())(w.t), "__mortal", verb, w.b.Home().State, r.ID, strconv.Itoa(n))
	out, err := cmd.CombinedOutput()
	if err != nil && (cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != -1) {
		w.t.Fatalf("%s at step %d: %v: %s", verb, n, err, out)
	}
	return err != nil
}

const busyTask = `git switch -qc topic --track origin/main; echo task > README.md; rm -r src; mkdir new; echo x > new/a; chmod 700 tools
	git add -A; git commit -qm Work; echo y >> new/a; git stash -q`

func TestAKillAtEachStepIsTakenBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before, after := w.state(w.root), w.twin(busyTask)
	r := w.run(busyTask + "; exit 9")
	halfway := 0
	for n := 0; w.killAt(n, "release", r); n++ {
		if _, err := os.Stat(filepath.Join(w.root, "src")); err != nil {
			halfway++
		}
		if must(w.door.Landed(t.Context(), boundary.Admission{Record: r}))(t) {
			t.Fatalf("after a kill at step %d, it reads as landed", n)
		}
		w.equals(before)
	}
	w.equals(after)
	if t.Logf("%d kills left the checkout half changed", halfway); halfway == 0 {
		t.Error("no kill came in the middle")
	}
	// Undo goes by the same steps.
	for n := 0; w.killAt(n, "undo", r); n += 5 {
		check(t, journal.Settle(t.Context(), w.b.Home(), w.root))
		if slices.Equal(before, w.state(w.root)) {
			return
		}
		w.equals(after)
	}
	w.equals(before)
}

// killHalfway kills a process once it has set README.md aside and placed the task's.
func (w *world) killHalfway(verb string, r *ledger.Record) {
	w.t.Helper()
	for n := 0; w.killAt(n, "release", r); n++ {
		placed := w.sh("cat README.md 2>/dev/null || true") == "task"
		if check(w.t, journal.Settle(w.t.Context(), w.b.Home(), w.root)); placed {
			w.killAt(n, verb, r)
			return
		}
	}
	w.t.Fatal("no kill came in the middle")
}

func TestTheNextCommandEndsAKilledApproval(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const script = "echo task > README.md; echo task > src/index.js"
	after := w.twin(script)
	r := w.run(script + "; exit 9")
	w.killHalfway("approve", r)
	check(t, journal.Recover(t.Context(), w.b.Home()))
	w.expect(must(w.b.Recover(t.Context()))(t)[0], ledger.Released, "command-failed")
	w.equals(after)
}

func TestAnEditAfterAKillIsKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run("echo task > README.md; echo task > src/index.js; exit 9")
	w.killHalfway("release", r)
	w.sh("echo user >> README.md")
	check(t, journal.Recover(t.Context(), w.b.Home()))
	w.prints("cat README.md; head -1 README.md.before-*; git status --porcelain --ignored | wc -l", "task\nuser\n# lantern\n2")
}

// What has landed may be found with any part of the tidying still to do.
func TestAKillWhileTidyingIsFinished(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := w.state(w.root)
	for _, lacksReceipt := range []bool{true, false} {
		r := w.run("echo task > README.md")
		after, dir := w.state(w.root), journal.ReceiptDir(w.b.Home(), r.Task, r.ID)
		j := &journal.Journal{Home: w.b.Home()}
		check(t, stored.ReadJSON(journal.ReceiptFile(dir), j, journal.Version))
		check(t, os.Rename(filepath.Join(dir, "0"), j.ScratchDir(0)))
		j.Phase = "done"
		if check(t, stored.WriteJSON(journal.File(w.b.Home(), w.root), j, true)); lacksReceipt {
			check(t, os.RemoveAll(dir))
		}
		if !must(w.door.Landed(t.Context(), boundary.Admission{Record: r}))(t) {
			t.Fatal("it reads as not landed")
		}
		w.equals(after)
		must(w.door.Undo(t.Context(), r.Task, "", "dev"))(t)
		w.equals(before)
	}
}

func TestTheLocksOfAKilledGitAreRemovedAndNoOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := w.state(w.root)
	r := w.run("echo task > README.md; git commit -qam Task; exit 9")
	for n := 0; w.killAt(n, "release", r); n++ {
		j := &journal.Journal{}
		if check(t, stored.ReadJSON(journal.File(w.b.Home(), w.root), j, journal.Version)); j.Phase == "refs" && w.sh("git diff --cached --name-only") != "" {
			w.sh("touch -r " + journal.File(w.b.Home(), w.root) + " .git/index.lock .git/refs/heads/main.lock; touch -d yesterday .git/config.lock")
			check(t, journal.Recover(t.Context(), w.b.Home()))
			w.equals(before)
			w.prints("find .git -name '*.lock'", ".git/config.lock")
			return
		}
		check(t, journal.Recover(t.Context(), w.b.Home()))
	}
	t.Fatal("no kill came between the index and the refs")
}
