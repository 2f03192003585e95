package lineage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const (
	labelledBucket  = "labelled"
	labelledVersion = 1
)

// Labelled is what tasks with the secret label have left in a repository, and no person has approved.
type Labelled struct {
	// Files are by absolute path, since a repository can have several work trees.
	Files []Mark `json:"files"`
	// Objects are git's, by id.
	Objects []Mark `json:"objects"`
	// Everything marks the repository, for a task that wrote more than can be listed.
	Everything []Mark `json:"everything"`
}

// A Mark says who left a file or an object, and when.
type Mark struct {
	Name  text.Raw  `json:"name"`
	Task  string    `json:"task"`
	At    time.Time `json:"at"`
	Blobs []string  `json:"blobs,omitempty"` // the ids that a file's content then had, with either kind of line end
}

// IsEmpty reports whether nothing has the label.
func (l *Labelled) IsEmpty() bool { return len(l.Files)+len(l.Objects)+len(l.Everything) == 0 }

// labels is what the ledger keeps for a repository.
type labels struct {
	Version int `json:"version"`
	Labelled
	// Tasks have the label, and may still write something or have it approved.
	Tasks map[string]*followed `json:"tasks"`
	// Before holds the tips of all refs from when nothing had the label.
	Before []string `json:"before"`
	// Unseen holds the commits that such tasks pushed with no person's approval.
	Unseen []string `json:"unseen"`
}

type followed struct {
	Process int       `json:"process"` // of its last run
	Since   time.Time `json:"since"`   // from when its writes in place and to kept files are not marked yet
	Kept    []Kept    `json:"kept,omitempty"`
	Done    []string  `json:"done"` // the actions whose files are marked
}

// A repository is the place that labels are kept for.
type repository struct {
	ledger *ledger.Store
	*git.Checkout
}

// change edits a repository's labels under their lock. Unless create is set, it
// does nothing where there are none.
func (r repository) change(ctx context.Context, create bool, edit func(context.Context, *labels) error) error {
	state := &labels{Version: labelledVersion, Tasks: map[string]*followed{}}
	if found, err := r.ledger.Get(ctx, labelledBucket, r.CommonDir, &struct{}{}); err != nil || !found && !create {
		return err
	}
	ctx, unlock, err := r.ledger.Lock(ctx, "labels "+r.CommonDir)
	if err != nil {
		return err
	}
	defer unlock()
	found, err := r.ledger.Get(ctx, labelledBucket, r.CommonDir, state)
	if err != nil {
		return err
	} else if state.Version > labelledVersion {
		return errors.New("a newer git-escrow has stored the repository's labels; upgrade")
	}
	if !found {
		refs, err := r.Repo().Refs(ctx, "refs/")
		if err != nil {
			return err
		}
		state.Before = slices.Compact(slices.Sorted(maps.Values(refs)))
	}
	if err := edit(ctx, state); err != nil {
		return err
	}
	if state.IsEmpty() && len(state.Tasks) == 0 {
		return r.ledger.Delete(ctx, labelledBucket, r.CommonDir)
	}
	return r.ledger.Put(ctx, labelledBucket, r.CommonDir, state)
}

// follow notes that a task has the label. It comes before anything that the task leaves can land.
func (r repository) follow(ctx context.Context, task string, runStarted time.Time, kept []Kept) error {
	return r.change(ctx, true, func(_ context.Context, state *labels) error {
		if state.Tasks[task] == nil {
			state.Tasks[task] = &followed{}
		}
		f := state.Tasks[task]
		f.alsoKeeps(kept)
		if f.Process = os.Getpid(); f.Since.IsZero() {
			f.Since = runStarted
		}
		return nil
	})
}

// LabelledIn brings a repository's labels up to date with what has landed and
// what people have approved, and returns what has one now.
func LabelledIn(ctx context.Context, l *ledger.Store, checkout *git.Checkout) (*Labelled, error) {
	r, now := repository{l, checkout}, &Labelled{}
	err := r.change(ctx, false, func(ctx context.Context, state *labels) (err error) {
		u := newUpdate(r, state)
		if err := u.takeInTasks(ctx); err != nil {
			return err
		}
		now, err = u.takeInApprovals(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot tell what earlier tasks with a secret have left here: %w", err)
	}
	return now, nil
}

// Unlabel takes the label off what people have approved. What a task has written again since keeps it.
func Unlabel(ctx context.Context, l *ledger.Store, checkout *git.Checkout, approved *Labelled) error {
	return repository{l, checkout}.change(ctx, false, func(_ context.Context, state *labels) error {
		seen := byName(slices.Concat(approved.Files, approved.Objects, approved.Everything))
		for _, marks := range []*[]Mark{&state.Files, &state.Objects, &state.Everything} {
			*marks = slices.DeleteFunc(*marks, func(m Mark) bool { return seen[string(m.Name)].At.Equal(m.At) })
		}
		return nil
	})
}

func byName(marks []Mark) map[string]Mark {
	named := make(map[string]Mark, len(marks))
	for _, m := range marks {
		named[string(m.Name)] = m
	}
	return named
}

func inOrder(named map[string]Mark) (marks []Mark) {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		marks = append(marks, named[name])
	}
	return marks
}
