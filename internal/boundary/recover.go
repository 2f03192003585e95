package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// Recover deals with each action that was admitted and not finished, and that no
// live process is releasing. It records what has landed, finishes what has not
// while its pass is good, and returns the rest to a person. It returns the
// records whose state changed. It never renews a pass.
func (b *Boundary) Recover(ctx context.Context) ([]*ledger.Record, error) {
	records, err := b.ledger.Records(ctx, ledger.Filter{States: interrupted})
	if err != nil {
		return nil, err
	}
	var changed []*ledger.Record
	var faults []error
	done := map[string]bool{}
	for _, r := range records {
		if _, known := b.doors[r.Door]; !known || r.Group != "" && done[r.Group] {
			continue
		}
		done[r.Group] = true
		moved, err := b.recoverUnit(ctx, r)
		if changed = append(changed, moved...); err != nil && !errors.Is(err, ledger.ErrBusy) {
			faults = append(faults, fmt.Errorf("cannot recover %s yet: %w", r.Short(), err))
		}
	}
	return changed, errors.Join(faults...)
}

func (b *Boundary) recoverUnit(ctx context.Context, r *ledger.Record) (changed []*ledger.Record, err error) {
	ctx, items, unlock, err := b.lockUnit(ctx, r, b.ledger.TryLock)
	if err != nil {
		return nil, err
	}
	defer unlock()
	before := make([]ledger.State, len(items))
	for i, it := range items {
		before[i] = it.State
	}
	err = b.finish(ctx, items)
	for i, it := range items {
		if it.State != before[i] {
			changed = append(changed, it.Record)
		}
	}
	return changed, err
}

// askTimeout bounds one question to the other side, since any command may be waiting behind it.
const askTimeout = time.Minute

// finish recovers the interrupted items of a unit, whose locks the caller holds.
func (b *Boundary) finish(ctx context.Context, items []*item) error {
	var unsent []*item
	var blocked *item
	for _, it := range items {
		if it.interrupted() {
			asking, stop := context.WithTimeout(ctx, askTimeout)
			landed, cannotTell := b.landed(asking, it)
			if stop(); landed && cannotTell != nil {
				return cannotTell // the ledger must say so before anything else is sent
			}
			if it.resumable = !landed && cannotTell == nil; it.resumable {
				unsent = append(unsent, it)
			}
		}
		if blocked == nil && !it.resumable && it.State != ledger.Released {
			blocked = it
		}
	}
	switch {
	case len(unsent) == 0:
		return nil
	case blocked != nil && (blocked.State != ledger.Stale || ofTask(blocked.Record)):
		return b.fail(ctx, unsent, fmt.Sprintf("it was not sent, since %s did not land", blocked.Short()))
	}
	if ended, err := b.endLostUnit(ctx, unsent); ended || err != nil {
		return err
	}
	if err := b.checkWhole(ctx, unsent[0].Record); errors.As(err, new(*Ended)) {
		return b.fail(ctx, unsent, "it was not sent: "+err.Error())
	} else if err != nil {
		return err
	}
	return b.sendAgain(ctx, unsent)
}

// endLostUnit ends what is left of a push of several refs, if one of them was admitted with it and lost a race.
func (b *Boundary) endLostUnit(ctx context.Context, unsent []*item) (ended bool, err error) {
	first := unsent[0].Record
	if first.Group == "" || ofTask(first) {
		return false, nil
	}
	lost, err := b.ledger.Records(ctx, ledger.Filter{Group: first.Group, States: []ledger.State{ledger.Stale}})
	i := slices.IndexFunc(lost, func(r *ledger.Record) bool { return r.AdmittedAt.Equal(first.AdmittedAt) })
	if i < 0 {
		return false, err
	}
	return true, b.update(ctx, unsent, func(c *change) error {
		for _, it := range unsent {
			if err := c.move(ctx, it, ledger.Stale, "it was one push with "+lost[i].Short()); err != nil {
				return err
			}
		}
		return nil
	})
}

// EndLosers ends the admitted pushes to a ref that another push has beaten to it.
func (b *Boundary) EndLosers(ctx context.Context, door Door, repo, ref text.Raw) error {
	if n, err := b.ledger.Count(ctx, ledger.Filter{States: interrupted, Door: door.Properties().Name, Repo: repo, Target: ref}); err != nil || n == 0 {
		return err
	}
	target := b.newItem(door, "", Proposal{Action: ledger.Action{Repo: repo, Target: ref}})
	ctx, unlock, err := b.ledger.Lock(ctx, lockName(target.Properties, target.Action))
	if err != nil {
		return err
	}
	defer unlock()
	return b.settleTarget(ctx, target)
}

// sendAgain goes on with admitted items that are known not to have landed.
func (b *Boundary) sendAgain(ctx context.Context, items []*item) error {
	first := items[0]
	prepared, err := first.door.Prepare(ctx, first.Record)
	if errors.Is(err, ErrNoStage) || err == nil && prepared.AwaitsPusher {
		return b.awaitPusher(ctx, items)
	}
	// Preparing reads the target, and may fetch. The lock has been held since.
	first.prepare = func(context.Context, *ledger.Record) (*Prepared, error) { return prepared, err }
	err = b.judgeAgain(ctx, items)
	first.prepare = first.door.Prepare
	if errors.As(err, new(*Ended)) {
		// The rest of an atomic push has ended with it; the rest of a task has not.
		rest := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return !it.interrupted() || !ofTask(it.Record) })
		return b.fail(ctx, rest, "it was not sent: "+err.Error())
	}
	if err == nil {
		err = b.decide(ctx, items)
	}
	if err != nil && first.interrupted() {
		return errors.Join(err, b.fail(ctx, items, "its release was interrupted and did not happen: "+err.Error()))
	}
	return err
}

func needsNoPerson(items []*item) bool { return strictest(items) == facts.Allow || items[0].Deferred }

// awaitPusher deals with items that only their pusher can send. They stay
// admitted while their passes are good: a forge may still be at work, and the
// same push may come again.
func (b *Boundary) awaitPusher(ctx context.Context, items []*item) error {
	return b.update(ctx, items, func(c *change) error {
		var short *approvers.Shortfall
		if _, err := b.stillCovered(ctx, c, items[0].Record); !errors.As(err, &short) {
			return err
		}
		state, reason := ledger.Held, short.Reason
		if needsNoPerson(items) {
			state, reason = ledger.Stale, "it was allowed but did not land, and only its pusher can send it again"
		}
		for _, it := range items {
			if err := c.move(ctx, it, state, reason); err != nil {
				return err
			}
		}
		return nil
	})
}
