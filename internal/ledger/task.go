package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/text"
)

// A Task is one run of a command, which may be resumed, or all that an agent does at a service with one token.
type Task struct {
	facts.Task
	Checkout  text.Raw  `json:"checkout"`
	Branch    text.Raw  `json:"branch,omitempty"` // the one that it started on
	Command   string    `json:"command"`          // the program's name alone; arguments may hold secrets
	Prompt    string    `json:"prompt,omitempty"` // the start of what its agent was first asked, with secrets masked
	Atomic    bool      `json:"atomic"`
	InPlace   bool      `json:"in_place"`
	Review    bool      `json:"review"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Status    *int      `json:"status,omitempty"` // what the command last ended with
	// Served lists its repositories, if its agent works through a service. Checkout is then AgentPlace.
	Served string `json:"served,omitempty"`
}

// AgentPlace takes the place of a checkout for an agent at a service: what people
// trust or grant for a checkout holds for that agent's tasks.
func AgentPlace(agent string) string { return "agent:" + agent }

const taskBucket = "tasks"

// SaveTask writes a task whole. Use UpdateTask once others may change it too.
func (l *Store) SaveTask(ctx context.Context, t *Task) error { return l.Put(ctx, taskBucket, t.ID, t) }

// SaveTask is Store.SaveTask as part of a transaction.
func (tx *Edit) SaveTask(ctx context.Context, t *Task) error { return tx.Put(ctx, taskBucket, t.ID, t) }

// NotePrompt keeps what a task's agent was first asked, for people to read in the queue.
func (l *Store) NotePrompt(ctx context.Context, id, prompt string) error {
	const longest = 1000
	prompt = secrets.Redact(prompt)
	return l.UpdateTask(ctx, id, func(t *Task) error {
		t.Prompt = cmp.Or(t.Prompt, strings.ToValidUTF8(prompt[:min(len(prompt), longest)], ""))
		return nil
	})
}

// UpdateTask changes a task in one transaction.
func (l *Store) UpdateTask(ctx context.Context, id string, change func(*Task) error) error {
	return l.Edit(ctx, func(tx *Edit) error {
		t, err := tx.Task(ctx, id)
		if err != nil {
			return err
		}
		if err := change(t); err != nil {
			return err
		}
		return tx.Put(ctx, taskBucket, t.ID, t)
	})
}

// Task returns the one task whose id starts with prefix.
func (r reader) Task(ctx context.Context, prefix string) (*Task, error) {
	exact := &Task{}
	if found, err := r.Get(ctx, taskBucket, prefix, exact); found || err != nil {
		return exact, err
	}
	start := column(strings.ToLower(prefix))
	found, err := decodeAll[Task](ctx, r, "SELECT value FROM shelves WHERE shelf = $1 AND substr(name, 1, $2) = $3 LIMIT 2", taskBucket, len(start), start)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0 || prefix == "":
		return nil, fmt.Errorf("task %q %w; \"git escrow status --all\" lists the ids", prefix, ErrNotFound)
	case len(found) > 1:
		return nil, fmt.Errorf("%q starts more than one id, such as %s and %s; give more of it", prefix, found[0].ID, found[1].ID)
	}
	return found[0], nil
}

// Tasks returns every task, oldest first.
func (l *View) Tasks(ctx context.Context) ([]*Task, error) {
	tasks, err := List[Task](ctx, l, taskBucket)
	slices.SortStableFunc(tasks, func(a, b *Task) int { return a.StartedAt.Compare(b.StartedAt) })
	return tasks, err
}
