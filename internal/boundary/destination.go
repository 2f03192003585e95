package boundary

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// lineageRule is the rule that an allowed destination is spared.
const lineageRule = "after-secret"

// destination says where a task's push or request goes. It is nil for anything else.
func (b *Boundary) destination(task string, a ledger.Action) *facts.Destination {
	if task == "" || a.Kind == facts.KindFiles {
		return nil
	}
	name, where := string(a.Repo), string(a.Repo)
	if a.Kind == facts.KindRequest {
		_, where, _ = strings.Cut(string(a.Target), " ")
	}
	place, err := config.ParsePlace(where)
	if a.Kind == facts.KindRequest {
		if name = where; err == nil {
			name = place.Origin().String()
		}
	}
	return &facts.Destination{Name: name, Trusted: err == nil && b.Settings().Lineage.Trusted.Cover(place)}
}

// JudgeRequest evaluates a request that is not staged, by its task's labels as
// they are on record now. It has no side effect.
func (b *Boundary) JudgeRequest(ctx context.Context, task string, a ledger.Action, request *facts.Request) (facts.Decision, error) {
	t, err := b.ledger.Task(ctx, task)
	if err != nil {
		return facts.Decision{}, err
	}
	return b.Judge(ctx, &facts.Input{Kind: a.Kind, Actor: a.Actor, Request: request, Task: &t.Task, Destination: b.destination(task, a)}, nil)
}

// AllowableDestination returns the destination that AllowDestination would
// allow, or "" if the action does not wait because its task read a secret.
func (b *Boundary) AllowableDestination(r *ledger.Record) string {
	to := b.destination(r.Task, r.Action)
	if to == nil || !slices.ContainsFunc(r.Findings, func(f facts.Finding) bool { return f.Rule == lineageRule }) {
		return ""
	}
	return to.Name
}

// AllowDestination lifts the hold for the secret label, for the rest of a task,
// from where one of its actions went. That action must have been released by
// people's passes, so this takes the same authority and quorum as they did.
func (b *Boundary) AllowDestination(ctx context.Context, id, by string) error {
	r, err := b.ledger.Record(ctx, id)
	if err != nil {
		return err
	}
	name := b.AllowableDestination(r)
	if name == "" || r.State != ledger.Released || !slices.Contains(r.Approvers, by) {
		return fmt.Errorf("no destination is allowed: %q has not approved and released %s in spite of a secret", by, r.Short())
	}
	// The log comes first, so that no allowance is off the record.
	err = b.ledger.Note(ctx, ledger.Entry{Event: "allowed", Action: r.ID, Task: r.Task, By: by, Reason: name + ", for the rest of the task"})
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
