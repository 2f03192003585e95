package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/ledger"
)

// discardTimeout bounds the question whether an action has landed, since a
// remote that hangs is a reason to discard.
const discardTimeout = 15 * time.Second

// Discard drops an action that has not landed, with the rest of its atomic push.
// Its content stays in its stage until gc. The reason is for its proposer to read.
func (b *Boundary) Discard(ctx context.Context, id, by, reason string) error {
	return b.discard(ctx, id, by, reason, false)
}

// DiscardAll drops several actions. An atomic task that has one of them is dropped
// whole, and its waiting parts in one step, so that none can land without the others.
func (b *Boundary) DiscardAll(ctx context.Context, records []*ledger.Record, by, reason string) error {
	done := map[string]bool{}
	for _, r := range records {
		unit, err := b.Unit(ctx, r)
		if ofTask(r) {
			unit, err = b.ledger.Records(ctx, ledger.Filter{Group: r.Group, States: slices.Concat(ledger.Open, []ledger.State{ledger.Denied, ledger.Stale})})
		}
		if err != nil {
			return err
		}
		// The first that is open takes all open ones with it, and must go before a denial that keeps them back.
		first := r
		if i := slices.IndexFunc(unit, (*ledger.Record).IsOpen); i >= 0 {
			first = unit[i]
		}
		for _, member := range append([]*ledger.Record{first}, unit...) {
			if !done[member.ID] && (member == first || !member.IsOpen()) {
				if err := b.discard(ctx, member.ID, by, reason, true); err != nil {
					return err
				}
			}
			done[member.ID] = true
		}
	}
	return nil
}

func (b *Boundary) discard(ctx context.Context, id, by, reason string, wholeTask bool) error {
	r, err := b.ledger.Record(ctx, id)
	if err != nil {
		return err
	}
	ctx, items, unlock, err := b.lockUnit(ctx, r, b.ledger.Lock)
	if err != nil {
		return err
	}
	defer unlock()
	if len(items) == 0 || ofTask(r) && !wholeTask {
		if r, err = b.ledger.Record(ctx, r.ID); err != nil {
			return err
		}
		door, err := b.door(r)
		if err != nil {
			return err
		}
		items = []*item{b.itemOf(r, door)}
	}
	for _, it := range items {
		if it.interrupted() {
			asking, stop := context.WithTimeout(ctx, discardTimeout)
			_, _ = b.landed(asking, it) // if nobody can tell, the person's word ends it
			stop()
		}
		switch it.State {
		case ledger.Released:
			return fmt.Errorf("%s has landed, and cannot be discarded", it.Short())
		case ledger.Discarded:
			return b.update(ctx, items, func(c *change) error { return c.note(ctx, it.Record, by, "discarded", reason) })
		}
	}
	err = b.update(ctx, items, func(c *change) error {
		for _, it := range items {
			if wholeTask && ofTask(it.Record) {
				task, err := c.Task(ctx, it.Task)
				if err != nil {
					return err
				}
				it.EndsTask = task.EndedAt.IsZero()
			}
			why := reason
			if it.State == ledger.Unknown {
				why = strings.TrimSuffix("it was sent, and may have arrived; "+reason, "; ")
			}
			enter(it.Record, ledger.Discarded, why, c.Now)
			addNote(it.Record, by, "discarded", reason, c.Now)
			if err := c.save(ctx, it.Record, ledger.Entry{By: by}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer b.ledger.ReuseSpace(ctx) // the disk may be full, with many more to discard
	for _, it := range items {
		err = errors.Join(err, it.door.Discard(ctx, it.Record))
	}
	return err
}
