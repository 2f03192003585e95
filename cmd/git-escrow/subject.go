package main

import (
	"context"
	"errors"
	"fmt"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
)

// A subject is what an id on the command line names: one action, or a task with all of its actions.
type subject struct {
	task    *ledger.Task // nil for an action
	records []*ledger.Record
}

func findSubject(ctx context.Context, b *boundary.Boundary, id string) (subject, error) {
	r, noAction := b.Ledger().Record(ctx, id)
	task, noTask := b.Ledger().Task(ctx, id)
	switch {
	case noAction == nil && noTask == nil:
		return subject{}, fmt.Errorf("%q starts the ids of action %s and of task %s; give more of it", id, r.ID, task.ID)
	case !errors.Is(noAction, ledger.ErrNotFound):
		return subject{records: []*ledger.Record{r}}, noAction
	case errors.Is(noTask, ledger.ErrNotFound):
		return subject{}, fmt.Errorf("no action or task has the id %q; \"git escrow status --all\" lists them", id)
	case noTask != nil:
		return subject{}, noTask
	}
	records, err := b.Ledger().Records(ctx, ledger.Filter{Task: task.ID})
	boundary.InReleaseOrder(records)
	return subject{task: task, records: records}, err
}

// findSubjects looks up every id before anything is done to one of them.
func findSubjects(ctx context.Context, b *boundary.Boundary, ids []string) ([]subject, error) {
	subjects := make([]subject, len(ids))
	for i, id := range ids {
		var err error
		if subjects[i], err = findSubject(ctx, b, id); err != nil {
			return nil, err
		}
	}
	return subjects, nil
}
