package boundary

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/internal/ledger"
)

// A unit is the actions that are admitted together or not at all: the refs of
// an atomic push, or everything that an atomic task staged.

var (
	waiting     = []ledger.State{ledger.Held, ledger.Failed}
	interrupted = []ledger.State{ledger.Admitted, ledger.Unknown}
)

// unitName returns the group of an atomic push, or "" for a single action.
func unitName(unit []Proposal) string {
	if len(unit) < 2 {
		return ""
	}
	digests := make([]string, len(unit))
	for i, p := range unit {
		digests[i] = p.Action.Digest()
	}
	slices.Sort(digests)
	return fmt.Sprintf("push-%.8x", sha256.Sum256(fmt.Append(nil, digests)))
}

func ofTask(r *ledger.Record) bool { return r.Group != "" && r.Group == r.Task }

// inReleaseOrder sorts records as they leave: by their doors' order, and then as they were made.
func (b *Boundary) inReleaseOrder(records []*ledger.Record) {
	slices.SortStableFunc(records, func(x, y *ledger.Record) int { return b.properties(x).Order - b.properties(y).Order })
}

// Unit returns an action with the open actions that stand or fall with it, in the order of release.
func (b *Boundary) Unit(ctx context.Context, r *ledger.Record) ([]*ledger.Record, error) {
	if r.Group == "" || !r.IsOpen() {
		return []*ledger.Record{r}, nil
	}
	records, err := b.ledger.Records(ctx, ledger.Filter{Group: r.Group, States: ledger.Open})
	b.inReleaseOrder(records)
	return records, err
}

// checkWhole returns an error if an atomic task has an action that is denied or
// stale, and that no later action of the task replaces.
func (b *Boundary) checkWhole(ctx context.Context, r *ledger.Record) error {
	if !ofTask(r) {
		return nil
	}
	all, err := b.ledger.Records(ctx, ledger.Filter{Group: r.Group})
	for i, member := range all {
		replaced := member.ReplaceKey != "" && slices.ContainsFunc(all[i+1:], func(later *ledger.Record) bool { return later.ReplaceKey == member.ReplaceKey })
		if member.EndsTask {
			return fmt.Errorf("task %.8s was discarded whole, so nothing more of it lands; start a new one", r.Task)
		} else if !replaced && (member.State == ledger.Denied || member.State == ledger.Stale) {
			return fmt.Errorf("task %.8s lands whole or not at all, and %w", r.Task, ended(member))
		}
	}
	return err
}

// stale ends a record, and the rest of its atomic push with it.
func (c *change) stale(ctx context.Context, r *ledger.Record, reason string) error {
	enter(r, ledger.Stale, reason, c.Now)
	if err := c.save(ctx, r, ledger.Entry{}); err != nil || ofTask(r) {
		return err
	}
	return c.staleUnit(ctx, r.Group, r)
}

// staleLeftUnits ends the atomic pushes that a proposal has taken a ref out of.
func (c *change) staleLeftUnits(ctx context.Context, items []*item) error {
	for _, it := range items {
		if err := c.staleUnit(ctx, it.leftGroup, it.Record); err != nil {
			return err
		}
	}
	return nil
}

func (c *change) staleUnit(ctx context.Context, group string, cause *ledger.Record) error {
	if group == "" {
		return nil
	}
	rest, err := c.Records(ctx, ledger.Filter{Group: group, States: ledger.Open})
	for _, r := range rest {
		if enter(r, ledger.Stale, "it was one atomic push with "+cause.Short(), c.Now); err == nil {
			err = c.save(ctx, r, ledger.Entry{})
		}
	}
	return err
}

// Settle judges all that an atomic task staged as one unit, and releases it if
// the policy allows all of it. It returns the unit, which one hold keeps held.
// An *Ended error names the denied or stale action that keeps everything back.
func (b *Boundary) Settle(ctx context.Context, group string) ([]*ledger.Record, error) {
	all, err := b.ledger.Records(ctx, ledger.Filter{Group: group})
	if err != nil || len(all) == 0 {
		return nil, err
	}
	first := slices.IndexFunc(all, (*ledger.Record).IsOpen)
	if first < 0 {
		return nil, b.checkWhole(ctx, all[0])
	}
	return b.reconsider(ctx, all[first])
}

// reconsider judges a unit that waits again, and releases it if nothing now stands in its way.
func (b *Boundary) reconsider(ctx context.Context, r *ledger.Record) ([]*ledger.Record, error) {
	ctx, items, unlock, err := b.lockUnit(ctx, r, b.ledger.Lock)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if len(items) == 0 {
		return nil, nil
	}
	if slices.ContainsFunc(items, (*item).interrupted) {
		return recordsOf(items), errors.New("an earlier release of it was interrupted; see \"git escrow status\"")
	}
	if err = b.checkWhole(ctx, r); err == nil {
		err = b.judgeAgain(ctx, items)
	}
	if err == nil {
		err = b.decide(ctx, items)
	}
	return recordsOf(items), err
}
