package boundary

import (
	"context"
	"fmt"
	"slices"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// lineageRule is the rule that an allowed destination is spared.
const lineageRule = "after-secret"

// destination says where a task's push or request goes. It is nil for anything else.
func (b *Boundary) destination(door Properties, task string, a ledger.Action) *facts.Destination {
	if task == "" || door.Destination == nil {
		return nil
	}
	name, address := door.Destination(a)
	place, err := config.ParsePlace(address)
	return &facts.Destination{Name: name, Trusted: err == nil && b.Settings().Lineage.Trusted.Cover(place)}
}

// JudgeRequest evaluates a request that is not staged, by its task's labels as
// they are on record now. It has no side effect.
func (b *Boundary) JudgeRequest(ctx context.Context, door Door, task string, a ledger.Action, request *facts.Request) (facts.Decision, error) {
	t, err := b.ledger.Task(ctx, task)
	if err != nil {
		return facts.Decision{}, err
	}
	return b.Judge(ctx, &facts.Input{Kind: a.Kind, Actor: a.Actor, Repository: a.Repo, Request: request, Task: &t.Task, Destination: b.destination(door.Properties(), task, a)}, nil)
}

// AllowableDestination returns the destination that AllowDestinations would
// allow, or "" if the action does not wait because its task read a secret.
func (b *Boundary) AllowableDestination(r *ledger.Record) string {
	to := b.destination(b.properties(r), r.Task, r.Action)
	if to == nil || !slices.ContainsFunc(r.Findings, func(f facts.Finding) bool { return f.Rule == lineageRule }) {
		return ""
	}
	return to.Name
}

// AllowDestinations removes the hold for the secret label, for the rest of a task, from
// where a unit's actions went. It does so only for those that this person has approved
// and that were released, so it takes the same authority and quorum as they did.
func (b *Boundary) AllowDestinations(ctx context.Context, unit []*ledger.Record, by string) error {
	done := []string{""}
	for _, shown := range unit {
		r, err := b.ledger.Record(ctx, shown.ID)
		if err != nil {
			return err
		}
		if name := b.AllowableDestination(r); r.State == ledger.Released && !slices.Contains(done, name) && slices.Contains(r.Approvers, by) {
			if err := b.allow(ctx, r, name, by); err != nil {
				return fmt.Errorf("%s has landed, but %w", r.Short(), err)
			}
			done = append(done, name)
		}
	}
	return nil
}

func (b *Boundary) allow(ctx context.Context, r *ledger.Record, name, by string) error {
	// The log comes first, so that no allowance is off the record.
	err := b.ledger.Note(ctx, ledger.Entry{Event: "allowed", Action: r.ID, Task: r.Task, By: by, Reason: name + ", for the rest of the task"})
	if err != nil {
		return err
	}
	return b.ledger.UpdateTask(ctx, r.Task, func(task *ledger.Task) error {
		if !slices.Contains(task.Allowed, name) {
			task.Allowed = append(task.Allowed, name)
		}
		return nil
	})
}
