package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
		if noAction == nil {
			_, noAction = b.Approvers().Recount(ctx, r)
		}
		return nil, []*ledger.Record{r}, noAction
	case errors.Is(noTask, ledger.ErrNotFound):
		return nil, nil, unknownID(id)
	case noTask != nil:
		return nil, nil, noTask
	}
	records, err := b.ledger.Records(ctx, ledger.Filter{Task: task.ID})
	b.InOrder(records)
	for _, r := range records {
		if err == nil {
			_, err = b.Approvers().Recount(ctx, r)
		}
	}
	return task, records, err
}

type unknownID string

func (id unknownID) Error() string {
	return fmt.Sprintf("no action or task has the id %q; \"git escrow status --all\" lists them", string(id))
}

func (unknownID) Unwrap() error { return ledger.ErrNotFound }

// ToApprove returns what an approval means of that which Find returned: the action, or what the task has waiting.
func ToApprove(task *ledger.Task, records []*ledger.Record) ([]*ledger.Record, error) {
	if task == nil {
		return records, nil
	}
	if open := slices.DeleteFunc(slices.Clone(records), func(r *ledger.Record) bool { return !r.IsOpen() }); len(open) > 0 {
		return open, nil
	}
	if i := slices.IndexFunc(records, func(r *ledger.Record) bool { return r.State == ledger.Denied }); i >= 0 {
		return records[i : i+1], nil
	}
	return nil, fmt.Errorf("task %.8s has nothing that waits for approval", task.ID)
}
