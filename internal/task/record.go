package task

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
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
		r.task = r.newTask(ctx)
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

// notesOf returns a line for each thing that people have written about a task's actions.
func notesOf(records []*ledger.Record) (lines []string) {
	for _, r := range records {
		for _, note := range r.Notes {
			lines = append(lines, fmt.Sprintf("%s (%s): %s", r.Short(), display.What(r), text.Line(display.Note(note))))
		}
	}
	return lines
}

// notePrompt keeps what the task's agent was first asked, for people to read in the queue.
func (r *run) notePrompt(ctx context.Context, prompt string) {
	_ = r.Boundary.Store().NotePrompt(ctx, r.task.ID, prompt) // the task is no worse off without it
}

// markEnded records that the task will propose nothing more. There is no status if its command never ran.
func (r *run) markEnded(ctx context.Context, status *int) error {
	return r.Boundary.Store().UpdateTask(ctx, r.task.ID, func(t *ledger.Task) error {
		t.EndedAt, t.Status = time.Now().UTC(), status
		return nil
	})
}

// isLive reports whether a new task's changes are to land as it makes them.
func (r *run) isLive() bool {
	return r.InPlace || r.Attended && r.Box != nil && !r.Staged && !r.Review && !r.Atomic
}

func (r *run) sandboxName() string {
	if r.Box == nil {
		return ""
	}
	return r.Box.Name()
}

func (r *run) newTask(ctx context.Context) *ledger.Task {
	head, _ := r.Checkout.Repo().Head(ctx) // it is only for people to read
	id := make([]byte, 8)
	_, _ = rand.Read(id) // it never fails
	return &ledger.Task{
		Task:     facts.Task{ID: hex.EncodeToString(id), Confined: r.Box != nil, Sandbox: r.sandboxName(), Scope: r.Scope},
		Checkout: text.Raw(r.Checkout.Root), Command: filepath.Base(r.Args[0]), StartedAt: time.Now().UTC(),
		Branch: text.Raw(strings.TrimPrefix(head, "refs/heads/")),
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
	records, err := r.Boundary.Ledger().Records(ctx, ledger.Filter{Task: t.ID})
	r.notes = notesOf(records)
	goesOn := slices.ContainsFunc(records, func(a *ledger.Record) bool {
		return a.IsOpen() || len(a.Notes) > 0 && a.Notes[len(a.Notes)-1].Time.After(t.EndedAt)
	})
	differs := func(asked, has []string) bool { return len(asked) > 0 && !slices.Equal(asked, has) }
	switch short, root := t.ID[:8], overlay.RootOf(ctx, r.Boundary.Home(), t); {
	case err != nil:
		return nil, err
	case root != r.Checkout.Root:
		return nil, fmt.Errorf("task %s belongs to %q; change to that checkout to resume it", short, root)
	case t.Confined != (r.Box != nil):
		return nil, fmt.Errorf("task %s cannot change whether it is confined; resume it as it was started, or start a new task", short)
	case t.Confined && cmp.Or(t.Sandbox, sandbox.Namespaces) != r.Box.Name():
		return nil, fmt.Errorf("task %s was confined by %s, and its workspace fits no other; resume it with %s=%[2]s", short, cmp.Or(t.Sandbox, sandbox.Namespaces), sandbox.ChoiceVariable)
	case differs(r.Scope.Branches, t.Scope.Branches) || differs(r.Scope.Paths, t.Scope.Paths) || r.Atomic && !t.Atomic || r.InPlace && !t.InPlace || (r.Staged || r.Review) && t.InPlace:
		return nil, fmt.Errorf("task %s keeps the scope and manner that it was started with; leave out --branch, --path, --atomic, --in-place, --staged and --review", short)
	case !goesOn && !overlay.Unfinished(r.Boundary.Home(), t.ID) && !filelock.IsHeld(r.Boundary.Home().TaskLock(t.ID)):
		return nil, fmt.Errorf("task %s has ended and nothing of it waits; start a new one", short)
	}
	return t, nil
}

func (r *run) lock() error {
	home := r.Boundary.Home()
	dir, err := home.Dir("tasks", r.task.ID)
	if err != nil {
		return err
	}
	// Whoever merely looks whether a task runs holds the lock for an instant.
	lock, err := filelock.TakeWithin(context.Background(), home.TaskLock(r.task.ID), 200*time.Millisecond)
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
	return stored(ctx, b, func(t *ledger.Task) bool { return filelock.IsHeld(b.Home().TaskLock(t.ID)) })
}

func unfinished(ctx context.Context, b *boundary.Boundary, keep func(*ledger.Task) bool) []*ledger.Task {
	return stored(ctx, b, func(t *ledger.Task) bool {
		return !filelock.IsHeld(b.Home().TaskLock(t.ID)) && overlay.Unfinished(b.Home(), t.ID) && keep(t)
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
		if id := entry.Name(); id == r.task.ID || !filelock.IsHeld(home.TaskLock(id)) {
			_ = sandbox.RemoveAll(filepath.Join(all, id))
		}
	}
	dir := filepath.Join(all, r.task.ID)
	r.atEnd(func() { _ = sandbox.RemoveAll(dir) })
	return dir, os.Mkdir(dir, 0o700)
}
