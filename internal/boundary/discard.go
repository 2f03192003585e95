package boundary

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/git-escrow/internal/ledger"
)

// discardTimeout bounds the question whether an action has landed, since a
// remote that hangs is a reason to discard.
const discardTimeout = 15 * time.Second

// Discard drops an action that has not landed, with the rest of its atomic push.
// Its content stays in its stage until gc. The reason is for its proposer to read.
func (b *Boundary) Discard(ctx context.Context, id, by, reason string) error {
	r, err := b.ledger.Record(ctx, id)
	if err != nil {
		return err
	}
	ctx, items, unlock, err := b.lockUnit(ctx, r, b.ledger.Lock)
	if err != nil {
		return err
	}
	defer unlock()
	if len(items) == 0 || ofTask(r) {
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
			return nil
		}
	}
	err = b.update(ctx, items, func(c *change) error {
		for _, it := range items {
			enter(it.Record, ledger.Discarded, reason, c.Now)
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
