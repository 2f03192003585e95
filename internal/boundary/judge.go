package boundary

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
)

// Judge evaluates a document, with no side effect.
func (b *Boundary) Judge(ctx context.Context, in *facts.Input, repoPolicy map[string][]byte) (facts.Decision, error) {
	in.Version = facts.Version
	return b.Policy().With(repoPolicy).Evaluate(ctx, in)
}

// An evaluationError is a policy that gave no verdict.
type evaluationError struct{ error }

func (e evaluationError) Unwrap() error { return e.error }

// judge rebuilds an action from its stage, reads its target, and asks today's
// policy. It writes only which tags it has seen. The caller holds the target's lock.
func (b *Boundary) judge(ctx context.Context, it *item) error {
	prepared, err := it.prepare(ctx, it.Record)
	if err != nil {
		return err
	}
	if prepared.Action.Digest() != it.Digest() {
		return errors.New("the staged content is not what was proposed; discard it, and propose it again")
	}
	in := &prepared.Input
	in.Version, in.Kind, in.Actor, in.Repository = facts.Version, it.Kind, it.Actor, it.Repo
	in.Destination = b.destination(it.Properties, it.Task, it.Action)
	if in.Task, err = b.taskFacts(ctx, it); err != nil {
		return err
	}
	if it.MovesRefs {
		if _, err = b.ledger.Get(ctx, importBucket, it.Digest(), &in.Imported); err != nil {
			return err
		}
	}
	if u := in.Update; u != nil && (u.Kind == "rewrite" || u.Kind == "delete") {
		if u.Own, err = b.ledger.Owns(ctx, it.Action, u.Old, u.Dropped, u.New == ""); err != nil {
			return err
		}
	}
	if prepared.Remote != nil {
		if err = it.chains.Inspect(ctx, prepared.Remote, prepared.Chains); err != nil {
			return err
		}
	}
	if err = b.Pins(string(it.Repo)).Annotate(ctx, in); err != nil {
		return err
	}
	it.prepared, it.policy = prepared, b.Policy().With(prepared.RepoPolicy)
	it.Policy = it.policy.Digest()
	decision, err := it.policy.Evaluate(ctx, in)
	var unwritten error
	if it.input, unwritten = json.Marshal(in); unwritten != nil { // only now does it have the content that rules ask for
		return unwritten
	}
	if prepared.Fill != nil && (err != nil || decision.Verdict != facts.Allow) {
		if err := prepared.Fill(); err != nil {
			return err
		}
	}
	if err != nil {
		return evaluationError{err}
	}
	it.Decision, it.Error, it.Changes = decision, "", provenance.ChangeKeys(in, decision.Findings)
	b.considerDeferring(ctx, it)
	return b.findEarlier(ctx, it)
}

// taskFacts returns the action's task. The lineage in it is what the task had
// done when it proposed the action. If a second task proposes the same, both count.
func (b *Boundary) taskFacts(ctx context.Context, it *item) (*facts.Task, error) {
	if it.Task == "" {
		return nil, nil
	}
	task, err := b.ledger.Task(ctx, it.Task)
	if err != nil {
		return nil, err
	}
	if it.proposed {
		it.Labels = slices.Compact(slices.Sorted(slices.Values(slices.Concat(it.Labels, task.Labels))))
		earlier := it.Lineage
		for _, event := range task.Lineage {
			same := func(e facts.Event) bool {
				return e.Time.Equal(event.Time) && e.Kind == event.Kind && e.Source == event.Source
			}
			if !slices.ContainsFunc(earlier, same) {
				it.Lineage = append(it.Lineage, event)
			}
		}
	}
	task.Labels, task.Lineage = append([]string{}, it.Labels...), append([]facts.Event{}, it.Lineage...)
	return &task.Task, nil
}

// strictest returns the verdict of a unit.
func strictest(items []*item) facts.Verdict {
	verdict := facts.Allow
	for _, it := range items {
		switch it.Verdict {
		case facts.Allow:
		case facts.Hold:
			verdict = facts.Hold
		default:
			return facts.Deny
		}
	}
	return verdict
}

// obstacle says why a unit that was judged cannot be released as things are.
func obstacle(items []*item) error {
	for _, it := range items {
		if it.prepared.Obstacle != nil {
			return it.prepared.Obstacle
		}
	}
	return nil
}

func awaitsPusher(items []*item) bool {
	return slices.ContainsFunc(items, func(it *item) bool { return it.prepared.AwaitsPusher })
}

// refuse puts on record that an action was not judged or not admitted, and returns why.
func (b *Boundary) refuse(ctx context.Context, it *item, cause error) error {
	if errors.Is(cause, ledger.ErrAltered) || errors.Is(cause, ledger.ErrUnwritable) {
		return cause
	}
	r := *it.Record
	hideSecrets(&r)
	r.Decision, r.Input, r.Policy = facts.Decision{}, "", ""
	// The refusal stands whether or not it can be written down.
	_ = b.ledger.Note(context.WithoutCancel(ctx), ledger.Entry{Event: ledger.Refused, Reason: secrets.Redact(cause.Error())}.About(&r))
	return cause
}

// hideSecrets masks the names in a record that will never be released.
func hideSecrets(r *ledger.Record) {
	r.Target, r.ReplaceKey, r.With = redact(r.Target), redact(r.ReplaceKey), slices.Clone(r.With)
	for i := range r.With {
		r.With[i] = redact(r.With[i])
	}
}

func redact[S ~string](s S) S { return S(secrets.Redact(string(s))) }

// Observe judges an action and logs the verdict. It holds and releases nothing,
// and the record that it returns is not kept.
func (b *Boundary) Observe(ctx context.Context, door Door, p Proposal) (*ledger.Record, error) {
	it := b.newItem(door, "", p)
	if err := b.judge(ctx, it); err != nil {
		return nil, b.refuse(ctx, it, err)
	}
	hideSecrets(it.Record)
	return it.Record, b.update(ctx, nil, func(c *change) error {
		if err := c.keepEvidence(ctx, it); err != nil {
			return err
		}
		_, err := c.Append(ctx, ledger.Entry{Event: ledger.Observed}.About(it.Record))
		return err
	})
}

// judgeAgain judges a unit that is on record. If its target has moved or the
// policy now denies it, that is recorded, and the error says so.
func (b *Boundary) judgeAgain(ctx context.Context, items []*item) error {
	for _, it := range items {
		err := b.judge(ctx, it)
		if errors.Is(err, ErrStale) {
			if it.Receipt != "" {
				// A release that seemed to fail may be what moved the target.
				if landed, _ := b.landed(ctx, it); landed {
					return ended(it.Record)
				}
			}
			if failed := b.update(ctx, items, func(c *change) error { return c.stale(ctx, it.Record, err.Error()) }); failed != nil {
				return failed
			}
			return ended(it.Record)
		} else if err != nil {
			return b.refuse(ctx, it, fmt.Errorf("cannot judge %s, which stays %s: %w", it.Short(), it.State, err))
		}
	}
	if strictest(items) != facts.Deny {
		return nil
	}
	if err := b.deny(ctx, items); err != nil {
		return err
	}
	return ended(items[slices.IndexFunc(items, func(it *item) bool { return it.Verdict == facts.Deny })].Record)
}

// An Ended is the error for an action that can no longer be approved.
type Ended struct{ Record *ledger.Record }

func ended(r *ledger.Record) error { return &Ended{r} }

func (e *Ended) Error() string {
	r := e.Record
	switch r.State {
	case ledger.Denied:
		return fmt.Sprintf("%s is denied, and a denial cannot be approved; \"git escrow show %[1]s\" says what to change", r.Short())
	case ledger.Stale:
		if strings.Contains(r.Reason, "; ") { // it has its own advice
			return fmt.Sprintf("%s is stale, so nothing landed: %s", r.Short(), r.Reason)
		}
		return fmt.Sprintf("%s is stale, so nothing landed: %s; have it proposed again", r.Short(), r.Reason)
	}
	return fmt.Sprintf("%s was already %s", r.Short(), r.State)
}
