package main

import (
	"context"

	"example.com/git-escrow/internal/ledger"
)

// A source is where actions wait: the boundary, or the client of a service.
type source interface {
	Find(ctx context.Context, id string) (*ledger.Task, []*ledger.Record, error)
	Unit(context.Context, *ledger.Record) ([]*ledger.Record, error)
	Examine(ctx context.Context, id string) ([]*ledger.Record, error)
	AllowableDestination(*ledger.Record) string
}

// A subject is what an id on the command line names: one action, or a task with all of its actions.
type subject struct {
	task    *ledger.Task // nil for an action
	records []*ledger.Record
}

func findSubject(ctx context.Context, b source, id string) (subject, error) {
	task, records, err := b.Find(ctx, id)
	return subject{task: task, records: records}, err
}

// findSubjects looks up every id before anything is done to one of them.
func findSubjects(ctx context.Context, b source, ids []string) ([]subject, error) {
	subjects := make([]subject, len(ids))
	for i, id := range ids {
		var err error
		if subjects[i], err = findSubject(ctx, b, id); err != nil {
			return nil, err
		}
	}
	return subjects, nil
}
