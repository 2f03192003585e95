package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/ledger"
)

// Find returns what the start of an id names: one action, or a task with its
// actions in the order of release. If it names neither, the error is ledger.ErrNotFound.
func (b *Boundary) Find(ctx context.Context, id string) (*ledger.Task, []*ledger.Record, error) {
	r, noAction := b.ledger.Record(ctx, id)
	task, noTask := b.ledger.Task(ctx, id)
	switch {
	case noAction == nil && noTask == nil:
		return nil, nil, fmt.Errorf("%q starts the ids of action %s and of task %s; give more of it", id, r.ID, task.ID)
	case !errors.Is(noAction, ledger.ErrNotFound):
		return nil, []*ledger.Record{r}, noAction
	case errors.Is(noTask, ledger.ErrNotFound):
		return nil, nil, unknownID(id)
	case noTask != nil:
		return nil, nil, noTask
	}
	records, err := b.ledger.Records(ctx, ledger.Filter{Task: task.ID})
	inReleaseOrder(records)
	return task, records, err
}

type unknownID string

func (id unknownID) Error() string {
	return fmt.Sprintf("no action or task has the id %q; \"git escrow status --all\" lists them", string(id))
}

func (unknownID) Unwrap() error { return ledger.ErrNotFound }

// IdentifyApprover names the approver whom a key lets in from another machine.
// Unlike approverWithKey it refuses a revoked key, and its refusal is fit for a stranger.
func (b *Boundary) IdentifyApprover(ctx context.Context, key attest.PublicKey) (string, error) {
	name, err := b.approverWithKey(key)
	if err != nil {
		return "", fmt.Errorf("key %.8s is %w's; the operator lists keys under [[approval.approvers]]", key.ID(), ErrNotAnApprover)
	}
	if revoked, err := b.ledger.IsRevoked(ctx, ledger.AKey, key.ID()); err != nil {
		return "", err
	} else if revoked {
		return "", fmt.Errorf("key %.8s is revoked, so it is %w's", key.ID(), ErrNotAnApprover)
	}
	return name, nil
}

// ErrOutOfScope means that an action goes where an approver does not approve.
var ErrOutOfScope = errors.New("outside the repositories and refs that you approve for; ask another approver")

// CheckScope returns ErrOutOfScope unless the named approver may read and discard every one of the actions.
func (b *Boundary) CheckScope(name string, records ...*ledger.Record) error {
	listed := b.rules.Load().approvers
	for _, r := range records {
		if len(listed) > 0 && !slices.ContainsFunc(listed, func(a approver) bool { return a.Name == name && a.reaches(r.Action) }) {
			return fmt.Errorf("%s is %w", r.Short(), ErrOutOfScope)
		}
	}
	return nil
}

// AllowDestinations is AllowDestination for each destination of a unit's actions that have landed.
func (b *Boundary) AllowDestinations(ctx context.Context, unit []*ledger.Record, by string) error {
	done := []string{""}
	for _, r := range unit {
		if name := b.AllowableDestination(r); r.State == ledger.Released && !slices.Contains(done, name) && slices.Contains(r.Approvers, by) {
			if err := b.AllowDestination(ctx, r.ID, by); err != nil {
				return fmt.Errorf("%s has landed, but %w", r.Short(), err)
			}
			done = append(done, name)
		}
	}
	return nil
}
