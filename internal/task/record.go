package task

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
)

// begin puts the task on record, and locks it for as long as it runs.
func (r *run) begin(ctx context.Context) (err error) {
	book := r.Boundary.Store()
	if r.Resume == "" {
		r.task = r.newTask()
	} else if r.task, err = r.resumed(ctx); err != nil {
		return err
	}
	if err := r.lock(); err != nil {
		return err
	}
	if r.Resume == "" {
		return book.SaveTask(ctx, r.task)
	}
	return book.UpdateTask(ctx, r.task.ID, func(t *ledger.Task) error {
		t.EndedAt, t.Review, t.Checkout = time.Time{}, t.Review || r.Review, text.Raw(r.Checkout.Root)
		r.task = t
		return nil
	})
}

// markEnded records that the task will propose nothing more.
func (r *run) markEnded(ctx context.Context) error {
	return r.Boundary.Store().UpdateTask(ctx, r.task.ID, func(t *ledger.Task) error {
		t.EndedAt = time.Now().UTC()
		return nil
	})
}

// isLive reports whether a new task's changes are to land as it makes them.
func (r *run) isLive() bool {
	return r.InPlace || r.Attended && r.Box != nil && !r.Staged && !r.Review && !r.Atomic
}

func (r *run) newTask() *ledger.Task {
	id := make([]byte, 8)
	_, _ = rand.Read(id) // it never fails
	return &ledger.Task{
		Task:     facts.Task{ID: hex.EncodeToString(id), Confined: r.Box != nil, Scope: r.Scope},
		Checkout: text.Raw(r.Checkout.Root), Command: filepath.Base(r.Args[0]), StartedAt: time.Now().UTC(),
		Atomic: r.Atomic, InPlace: r.isLive(), Review: r.Review,
	}
}

// resumed returns the task to resume. All that it may do comes from the ledger
// and the operator's settings, and nothing from its workspace.
func (r *run) resumed(ctx context.Context) (*ledger.Task, error) {
	t, err := r.Boundary.Ledger().Task(ctx, r.Resume)
	if err != nil {
		return nil, err
	}
	open, err := r.Boundary.Ledger().Records(ctx, ledger.Filter{Task: t.ID, States: ledger.Open})
	differs := func(asked, has []string) bool { return len(asked) > 0 && !slices.Equal(asked, has) }
	switch short, root := t.ID[:8], overlay.RootOf(ctx, r.Boundary.Home(), t); {
	case err != nil:
		return nil, err
	case root != r.Checkout.Root:
		return nil, fmt.Errorf("task %s belongs to %q; change to that checkout to resume it", short, root)
	case t.Confined != (r.Box != nil):
		return nil, fmt.Errorf("task %s cannot change whether it is confined; resume it as it was started, or start a new task", short)
	case differs(r.Scope.Branches, t.Scope.Branches) || differs(r.Scope.Paths, t.Scope.Paths) || r.Atomic && !t.Atomic || r.InPlace && !t.InPlace || (r.Staged || r.Review) && t.InPlace:
		return nil, fmt.Errorf("task %s keeps the scope and manner that it was started with; leave out --branch, --path, --atomic, --in-place, --staged and --review", short)
	case len(open) == 0 && !overlay.Unfinished(r.Boundary.Home(), t.ID) && !running(r.Boundary.Home(), t.ID):
		return nil, fmt.Errorf("task %s has ended and nothing of it waits; start a new one", short)
	}
	return t, nil
}

func lockFile(home config.Home, id string) string {
	return filepath.Join(home.State, "tasks", id, "lock")
}

func (r *run) lock() error {
	home := r.Boundary.Home()
	dir, err := home.Dir("tasks", r.task.ID)
	if err != nil {
		return err
	}
	// Whoever merely looks whether a task runs holds the lock for an instant.
	lock, err := filelock.TakeWithin(context.Background(), lockFile(home, r.task.ID), 200*time.Millisecond)
	if errors.Is(err, filelock.ErrBusy) {
		return fmt.Errorf("task %s is running; wait for its end, or start a new task", r.task.ID[:8])
	} else if err != nil {
		return err
	}
	r.atEnd(func() {
		if left, _ := os.ReadDir(dir); len(left) == 1 {
			_, _ = os.Remove(lock.Name()), os.Remove(dir)
		}
		_ = lock.Close()
	})
	return nil
}

func running(home config.Home, id string) bool {
	lock, err := os.Open(lockFile(home, id))
	if err != nil {
		return false
	}
	defer lock.Close()
	return errors.Is(syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// Unfinished returns the tasks of a checkout that wait to be resumed, oldest first.
func Unfinished(ctx context.Context, b *boundary.Boundary, checkout string) []*ledger.Task {
	return unfinished(ctx, b, func(t *ledger.Task) bool { return overlay.RootOf(ctx, b.Home(), t) == checkout })
}

// Unproposed returns the tasks that have kept work which no waiting action stands
// for: they were cut off, or their files were denied or could not be staged. The
// oldest comes first.
func Unproposed(ctx context.Context, b *boundary.Boundary) []*ledger.Task {
	return unfinished(ctx, b, func(t *ledger.Task) bool {
		open, _ := b.Ledger().Records(ctx, ledger.Filter{Task: t.ID, States: ledger.Open})
		return t.EndedAt.IsZero() || !slices.ContainsFunc(open, overlay.ProposedFiles)
	})
}

// Running returns the tasks that are at work now, oldest first.
func Running(ctx context.Context, b *boundary.Boundary) []*ledger.Task {
	return stored(ctx, b, func(t *ledger.Task) bool { return running(b.Home(), t.ID) })
}

func unfinished(ctx context.Context, b *boundary.Boundary, keep func(*ledger.Task) bool) []*ledger.Task {
	return stored(ctx, b, func(t *ledger.Task) bool {
		return !running(b.Home(), t.ID) && overlay.Unfinished(b.Home(), t.ID) && keep(t)
	})
}

// stored returns those of the tasks with a folder that pass a test.
func stored(ctx context.Context, b *boundary.Boundary, keep func(*ledger.Task) bool) []*ledger.Task {
	var tasks []*ledger.Task
	entries, _ := os.ReadDir(filepath.Join(b.Home().State, "tasks"))
	for _, entry := range entries {
		if held, _ := os.ReadDir(filepath.Join(b.Home().State, "tasks", entry.Name())); len(held) == 0 {
			continue
		}
		if t, err := b.Ledger().Task(ctx, entry.Name()); err == nil && keep(t) {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, func(a, b *ledger.Task) int { return a.StartedAt.Compare(b.StartedAt) })
	return tasks
}

// newScratch returns a folder that lasts for this run. It also removes those
// of runs that were killed.
func (r *run) newScratch() (string, error) {
	home := r.Boundary.Home()
	all, err := home.Dir("scratch")
	if err != nil {
		return "", err
	}
	entries, _ := os.ReadDir(all)
	for _, entry := range entries {
		if id := entry.Name(); id == r.task.ID || !running(home, id) {
			_ = sandbox.RemoveAll(filepath.Join(all, id))
		}
	}
	dir := filepath.Join(all, r.task.ID)
	r.atEnd(func() { _ = sandbox.RemoveAll(dir) })
	return dir, os.Mkdir(dir, 0o700)
}
