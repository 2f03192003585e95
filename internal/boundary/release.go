package boundary

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"example.com/git-escrow/internal/ledger"
)

// release dispatches admitted items in order, and stops at the first that does
// not land. Their states then tell the truth even if the ledger cannot be
// written: it still says "admitted", and recovery finds out the rest.
func (b *Boundary) release(ctx context.Context, items []*item) {
	// An action that is half sent is worse than one that its proposer no longer waits for.
	ctx = context.WithoutCancel(ctx)
	for len(items) > 0 {
		var batch []*item
		batch, items = nextBatch(items)
		if !b.dispatch(ctx, batch) && len(items) > 0 {
			b.conclude(ctx, items, ledger.Failed, fmt.Sprintf("it was not sent, since %s did not land", batch[0].Short()))
			return
		}
	}
}

// nextBatch takes the first item, and the other pushes to its repository with it.
func nextBatch(items []*item) (batch, rest []*item) {
	first := items[0]
	for _, it := range items {
		if it == first || it.MovesRefs && it.Door == first.Door && it.Repo == first.Repo {
			batch = append(batch, it)
		} else {
			rest = append(rest, it)
		}
	}
	return batch, rest
}

// dispatch reports whether the batch has landed, or is in a forge's hands.
func (b *Boundary) dispatch(ctx context.Context, batch []*item) bool {
	admitted := make([]Admission, len(batch))
	for i, it := range batch {
		it.DispatchedAt = b.ledger.Now()
		admitted[i] = Admission{Record: it.Record, Bundle: it.bundle, Chains: it.chains}
	}
	switch err := batch[0].prepared.Release(ctx, admitted); {
	case errors.Is(err, ErrHandedOver):
		return true
	case err == nil:
		b.conclude(ctx, batch, ledger.Released, "")
	case errors.Is(err, ErrStale):
		b.conclude(ctx, batch, ledger.Stale, err.Error())
	case errors.Is(err, ErrLeftToPusher):
		for _, it := range batch {
			it.LeftToPusher = true
		}
		b.conclude(ctx, batch, ledger.Held, err.Error())
	case errors.Is(err, ErrRefused):
		b.conclude(ctx, batch, ledger.Failed, err.Error())
	default:
		for _, it := range batch {
			it.Reason = err.Error()
			if landed, cannotTell := b.landed(ctx, it); !landed && cannotTell == nil {
				b.conclude(ctx, []*item{it}, ledger.Failed, err.Error())
			}
		}
	}
	return !slices.ContainsFunc(batch, func(it *item) bool { return it.State != ledger.Released })
}

// landed asks the door about an admitted action. It records a release that has
// happened, and the state "unknown" if the door cannot tell. Only false with no
// error means that the action may be sent again.
func (b *Boundary) landed(ctx context.Context, it *item) (bool, error) {
	receipt, err := b.ledger.Receipt(ctx, it.Receipt)
	if err != nil {
		return false, err
	}
	it.bundle, it.chains = receipt.Bundle, b.chains(it.Repo)
	landed, err := it.door.Landed(ctx, Admission{Record: it.Record, Bundle: it.bundle, Chains: it.chains})
	switch {
	case err == nil && landed:
		return true, b.tryToConclude(ctx, []*item{it}, ledger.Released, "")
	case errors.Is(err, ErrStale) && it.interrupted():
		b.conclude(ctx, []*item{it}, ledger.Stale, err.Error())
	case errors.Is(err, ErrTorn) && it.interrupted():
		b.conclude(ctx, []*item{it}, ledger.Failed, err.Error())
	case err != nil && it.State == ledger.Admitted:
		reason := err.Error()
		if it.Reason != "" && it.Reason != reason {
			reason = it.Reason + "; " + reason
		}
		b.conclude(ctx, []*item{it}, ledger.Unknown, reason)
	}
	return false, err
}

// conclude records the outcome of a dispatch, or leaves that to recovery.
func (b *Boundary) conclude(ctx context.Context, items []*item, state ledger.State, reason string) {
	if err := b.tryToConclude(ctx, items, state, reason); err != nil {
		slog.WarnContext(ctx, "the outcome of a release is not on record yet; the next command finds it out", "action", items[0].Short(), "error", err)
	}
}

// tryToConclude leaves the items in their new state, even if that cannot be recorded.
func (b *Boundary) tryToConclude(ctx context.Context, items []*item, state ledger.State, reason string) error {
	ctx = context.WithoutCancel(ctx)
	var err error
	if state != ledger.Released {
		err = b.keepStages(ctx, items)
	}
	err = errors.Join(err, b.update(ctx, items, func(c *change) error {
		for _, it := range items {
			enter(it.Record, state, reason, c.Now)
			if err := c.save(ctx, it.Record, ledger.Entry{}); err != nil {
				return err
			}
			if state == ledger.Released && it.MovesRefs {
				if err := it.chains.Landed(ctx, c.Tx, it.Record, it.bundle); err != nil {
					return err
				}
				if err := c.staleOvertaken(ctx, it.Record); err != nil {
					return err
				}
			}
		}
		return nil
	}))
	if err != nil {
		for _, it := range items {
			enter(it.Record, state, reason, b.ledger.Now())
			it.unrecorded = err
		}
	}
	return err
}

// staleOvertaken ends the earlier, unfinished pushes that started where one that
// has landed did. Recovery would otherwise take them for landed too, if that one
// builds on their commits.
func (c *change) staleOvertaken(ctx context.Context, landed *ledger.Record) error {
	others, err := c.Records(ctx, ledger.Filter{States: interrupted, Door: landed.Door, Repo: landed.Repo, Target: landed.Target})
	for _, r := range others {
		if err == nil && r.From == landed.From && r.AdmittedAt.Before(landed.AdmittedAt) {
			err = c.stale(ctx, r, landed.Short()+" landed in its place")
		}
	}
	return err
}

// Confirm records that an action which was handed over to a forge has landed.
// It is an error if the door finds that it has not.
func (b *Boundary) Confirm(ctx context.Context, door Door, id string) error {
	r, err := b.ledger.Record(ctx, id)
	if err != nil {
		return err
	}
	ctx, unlock, err := b.ledger.Lock(ctx, lockName(door.Properties(), r.Action))
	if err != nil {
		return err
	}
	defer unlock()
	if r, err = b.ledger.Record(ctx, r.ID); err != nil || r.State == ledger.Released {
		return err
	}
	// Recovery may have given up on a slow forge, so any state with a receipt will do.
	if r.Receipt == "" {
		return fmt.Errorf("%s was never admitted", r.Short())
	}
	landed, err := b.landed(ctx, b.itemOf(r, door))
	if err == nil && !landed {
		err = fmt.Errorf("%s has not landed", r.Short())
	}
	return err
}
