package boundary

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// ErrNewFindings means that an action is not as its approver saw it.
var ErrNewFindings = errors.New("the policy now finds something that was not shown; look at it again")

// Examine reads an action's target and judges it again, for a person to look at.
// It returns the action's whole unit. An *Ended error means that it is stale,
// denied or over.
func (b *Boundary) Examine(ctx context.Context, id string) ([]*ledger.Record, error) {
	return b.withWaiting(ctx, id, b.keepJudgement)
}

// Shown identifies what a person sees of a unit: its actions, attempts and findings.
func Shown(unit []*ledger.Record) string {
	hash := sha256.New()
	for _, r := range unit {
		p := approvers.Draft(r, "", "", time.Time{}, 0)
		fmt.Fprintln(hash, p.Action, p.Attempt, p.After, p.Findings, p.Changes)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// Approve signs a pass for each record of a unit, as it was shown, and submits them.
func (b *Boundary) Approve(ctx context.Context, unit []*ledger.Record, by approvers.Issuer) ([]*ledger.Record, error) {
	return b.approve(ctx, unit, by, nil)
}

func (b *Boundary) approve(ctx context.Context, unit []*ledger.Record, by approvers.Issuer, grants []attest.Pass) ([]*ledger.Record, error) {
	passes := make([]attest.Pass, len(unit))
	for i, r := range unit {
		var err error
		if passes[i], err = by.Sign(r, b.ledger.Now(), b.Approvers().PassTTL()); err != nil {
			return nil, err
		}
	}
	return b.Submit(ctx, unit[0].ID, append(passes, grants...), by.Reason)
}

// Submit takes a person's passes for an action's unit, judges it once more, and
// releases it if they are enough. Each record's state says what became of it.
// One that is still held has a Reason, unless it only waits for its pusher.
func (b *Boundary) Submit(ctx context.Context, id string, passes []attest.Pass, reason string) ([]*ledger.Record, error) {
	var pushed []*facts.Input
	unit, err := b.withWaiting(ctx, id, func(ctx context.Context, items []*item) error {
		for _, it := range items {
			pushed = append(pushed, &it.prepared.Input)
		}
		if cause := obstacle(items); cause != nil {
			return errors.Join(cause, b.keepJudgement(ctx, items))
		}
		var short *approvers.Shortfall
		err := b.update(ctx, items, func(c *change) (err error) {
			short, err = b.addPasses(ctx, c, items, passes)
			for _, it := range items {
				if err == nil && addNote(it.Record, passes[0].Issuer, "approved", reason, c.Now) {
					_, err = c.Append(ctx, noteEntry(it.Record)) // the record is saved with what becomes of it
				}
			}
			return err
		})
		switch {
		case errors.Is(err, ErrNewFindings):
			return errors.Join(err, b.keepJudgement(ctx, items))
		case err != nil:
			return err
		case short != nil:
			return b.hold(ctx, items, short.Reason)
		case awaitsPusher(items):
			for _, it := range items {
				it.Approvers = it.signers
			}
			return b.hold(ctx, items, "")
		}
		return b.decide(ctx, items)
	})
	if err == nil && b.properties(unit[0]).MovesRefs && unit[0].State == ledger.Released {
		unit = append(unit, b.reconsiderFiles(ctx, unit[0].Task, pushed)...)
	}
	return unit, err
}

// withWaiting calls next with a unit that a person may approve, locked and judged afresh.
func (b *Boundary) withWaiting(ctx context.Context, id string, next func(context.Context, []*item) error) ([]*ledger.Record, error) {
	r, err := b.ledger.Record(ctx, id)
	if err != nil {
		return nil, err
	}
	ctx, items, unlock, err := b.lockUnit(ctx, r, b.ledger.Lock)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if slices.ContainsFunc(items, (*item).interrupted) {
		if err := b.finish(ctx, items); err != nil {
			return nil, err
		}
		for _, it := range items {
			if it.unrecorded != nil {
				return nil, fmt.Errorf("%s is %s, and that is not on record yet: %w", it.Short(), it.State, it.unrecorded)
			}
		}
		if items, err = b.readUnit(ctx, r.ID); err != nil {
			return nil, err
		}
	}
	if len(items) == 0 {
		if r, err = b.ledger.Record(ctx, r.ID); err != nil {
			return nil, err
		}
		return nil, ended(r)
	}
	if err := b.checkApprovable(ctx, items); err != nil {
		return nil, err
	}
	if err := b.judgeAgain(ctx, items); err != nil {
		return nil, err
	}
	if err := next(ctx, items); err != nil {
		return nil, err
	}
	return recordsOf(items), nil
}

func (b *Boundary) checkApprovable(ctx context.Context, items []*item) error {
	first := items[0].Record
	if first.State == ledger.Admitted {
		return fmt.Errorf("%s needs no approval: it lands when the same push is made again", first.Short())
	}
	if !ofTask(first) {
		return nil
	}
	task, err := b.ledger.Task(ctx, first.Task)
	if err != nil {
		return err
	}
	if task.EndedAt.IsZero() {
		return fmt.Errorf("task %.8s lands whole, and has not ended; wait for it, or end it with \"git escrow run --resume %.8[1]s -- true\"", task.ID)
	}
	return b.checkWhole(ctx, first)
}

// keepJudgement records a fresh judgement of items whose state stays as it is.
func (b *Boundary) keepJudgement(ctx context.Context, items []*item) error {
	return b.update(ctx, items, func(c *change) error {
		for _, it := range items {
			reason := it.Reason
			if it.prepared.Obstacle != nil {
				reason = it.prepared.Obstacle.Error()
			}
			if err := c.move(ctx, it, it.State, reason); err != nil {
				return err
			}
		}
		return nil
	})
}

// addPasses stores one good pass for each item, and returns what they still lack.
func (b *Boundary) addPasses(ctx context.Context, c *change, items []*item, passes []attest.Pass) (short *approvers.Shortfall, err error) {
	helps := false
	for _, it := range items {
		i := slices.IndexFunc(passes, func(p attest.Pass) bool { return p.Attempt == it.ID && p.IsPersons() })
		if i < 0 {
			return nil, fmt.Errorf("there is no pass for %s, which is a part of this; look at it again", it.Short())
		}
		g, err := b.Approvers().Check(ctx, c.Tx, it.Record, passes[i])
		switch {
		case err != nil:
			return nil, err
		case g.After != it.Receipt:
			return nil, fmt.Errorf("%s was sent after it was shown, and is now %s; look at it again", it.Short(), it.State)
		case slices.ContainsFunc(it.Findings, func(f facts.Finding) bool { return !g.Accepts(f) }):
			return nil, fmt.Errorf("%s: %w", it.Short(), ErrNewFindings)
		}
		helps = helps || strictest(items) == facts.Allow || slices.ContainsFunc(it.Findings, g.Covers)
		if err := c.AddPass(ctx, it.Repo, g.Pass); err != nil {
			return nil, err
		}
		if err := b.addGrant(ctx, c, it, passes); err != nil {
			return nil, err
		}
		if good, err := b.passesFor(ctx, c, it); err == nil {
			it.signers = approverNames(good)
		} else if !errors.As(err, &short) {
			return nil, err
		}
	}
	if !helps {
		return nil, fmt.Errorf("%q approves none of the rules that hold %s; ask another approver", passes[0].Issuer, items[0].Short())
	}
	return short, nil
}
