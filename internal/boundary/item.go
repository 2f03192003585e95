package boundary

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/policies"
)

// An item is a record on its way through the boundary, with what has been
// found out about it under its target's lock.
type item struct {
	*ledger.Record
	Properties
	door Door
	// prepare is the door's, unless that has just answered under the same lock.
	prepare func(context.Context, *ledger.Record) (*Prepared, error)

	prepared  *Prepared
	input     []byte // the document that was judged
	policy    *policies.Policy
	chains    *provenance.Chains
	carried   provenance.Carried
	unguarded error    // why it is not deferred, if only a guard is lacking
	partly    []string // who has approved it, if that is not enough

	// apart is the proposal as it came, if it has joined an open record.
	apart *ledger.Record

	proposed   bool     // its proposer is here now
	signers    []string // whose passes were enough when the last was handed in
	freshStage bool     // its stage is not yet safe from a crash
	regrouped  bool     // it is proposed again, in another unit
	leftGroup  string   // the unit that it belonged to before it was proposed again
	resumable  bool     // it was admitted, and is known not to have landed
	bundle     []byte
	unrecorded error // why the ledger does not have its state yet
}

func (b *Boundary) itemOf(r *ledger.Record, door Door) *item {
	return &item{Record: r, Properties: door.Properties(), door: door, prepare: door.Prepare, chains: b.chains(r.Repo)}
}

func recordsOf(items []*item) []*ledger.Record {
	records := make([]*ledger.Record, len(items))
	for i, it := range items {
		records[i] = it.Record
	}
	return records
}

func (it *item) interrupted() bool { return it.State == ledger.Admitted || it.State == ledger.Unknown }

// enter changes a record's state, in memory.
func enter(r *ledger.Record, state ledger.State, reason string, now time.Time) {
	const most = 4 << 10
	reason = secrets.Redact(reason)
	if state != ledger.Held {
		r.Signed = nil
	}
	r.State, r.Reason, r.EndedAt = state, reason[:min(len(reason), most)], time.Time{}
	if !r.IsOpen() {
		r.EndedAt = now
	}
}

// lockName includes the door, since a shadow remote's release may meet a
// forge's hook that shares this ledger.
func lockName(door Properties, a ledger.Action) string {
	if door.Independent {
		return door.Name + " " + a.Digest()
	}
	return ledger.TargetLock(door.Name, a)
}

type locker func(context.Context, ...string) (context.Context, func(), error)

// lockUnit locks the targets of an action and of those that stand or fall with
// it, and reads them again. The unit is empty if the action has ended.
func (b *Boundary) lockUnit(ctx context.Context, r *ledger.Record, lock locker) (context.Context, []*item, func(), error) {
	names := []string{lockName(b.properties(r), r.Action)}
	for {
		locked, unlock, err := lock(ctx, names...)
		if err != nil {
			return nil, nil, nil, err
		}
		items, err := b.readUnit(locked, r.ID)
		if err != nil {
			unlock()
			return nil, nil, nil, err
		}
		had := len(names)
		for _, it := range items {
			if name := lockName(it.Properties, it.Action); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		if len(names) == had {
			return locked, items, unlock, nil
		}
		unlock()
	}
}

func (b *Boundary) readUnit(ctx context.Context, id string) ([]*item, error) {
	r, err := b.ledger.Record(ctx, id)
	if err != nil || !r.IsOpen() {
		return nil, err
	}
	records, err := b.Unit(ctx, r)
	items := make([]*item, len(records))
	for i, member := range records {
		door, missing := b.door(member)
		if missing != nil {
			return nil, missing
		}
		items[i] = b.itemOf(member, door)
	}
	return items, err
}

// A change is a transaction that remembers which records it saved.
type change struct {
	*ledger.Tx
	saved []*ledger.Record
}

func (c *change) save(ctx context.Context, r *ledger.Record, e ledger.Entry) error {
	if e.Event == "" {
		c.saved = append(c.saved, r)
	}
	return c.Save(ctx, r, e)
}

// update runs a transaction on items. If it fails, they are as they were.
func (b *Boundary) update(ctx context.Context, items []*item, do func(*change) error) error {
	before := make([]ledger.Record, len(items))
	for i, it := range items {
		before[i] = *it.Record
	}
	c := &change{}
	if err := b.ledger.Update(ctx, func(tx *ledger.Tx) error { c.Tx = tx; return do(c) }); err != nil {
		for i, it := range items {
			*it.Record = before[i]
		}
		return err
	}
	for _, r := range c.saved {
		for _, changed := range b.watchers {
			changed(*r)
		}
	}
	return nil
}

// fail records that admitted items were not sent, and wait for a person.
func (b *Boundary) fail(ctx context.Context, items []*item, reason string) error {
	return b.update(ctx, items, func(c *change) error {
		for _, it := range items {
			if err := c.move(ctx, it, ledger.Failed, reason); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *change) move(ctx context.Context, it *item, state ledger.State, reason string) error {
	var e ledger.Entry
	if it.Saved() && it.State == state {
		e.Event = ledger.Judged
	}
	enter(it.Record, state, reason, c.Now)
	if err := c.keepEvidence(ctx, it); err != nil {
		return err
	}
	return c.save(ctx, it.Record, e)
}

// keepEvidence stores what a judgement was made from, so that it can be replayed.
func (c *change) keepEvidence(ctx context.Context, it *item) (err error) {
	if it.input == nil {
		return nil
	}
	it.Bundle = it.policy.Bundle().Revision
	if it.Input, err = c.PutBlob(ctx, it.input); err != nil {
		return err
	}
	if err := c.keepAbridged(ctx, it); err != nil {
		return err
	}
	if known, err := c.HasBlob(ctx, it.Policy); err != nil {
		return err
	} else if !known {
		if _, err := c.PutBlob(ctx, it.policy.Snapshot()); err != nil {
			return err
		}
	}
	return it.chains.Save(ctx, c.Tx)
}

// keepAbridged spares the first person who looks at a large hold the reading of its whole input.
func (c *change) keepAbridged(ctx context.Context, it *item) error {
	const large = 200
	if it.Abridged = ""; it.State != ledger.Held || it.prepared == nil || len(it.prepared.Input.Changes) < large {
		return nil
	}
	encoded, err := json.Marshal(it.prepared.Input.Abridged(it.Findings))
	if err == nil {
		it.Abridged, err = c.PutBlob(ctx, encoded)
	}
	return err
}

// keepStages makes the items' stages outlive a crash, and this node.
func (b *Boundary) keepStages(ctx context.Context, items []*item) error {
	done := map[string]bool{"": true}
	for _, it := range items {
		if done[it.Stage] || !it.freshStage {
			continue
		}
		dir, err := b.Stages().path(it.Stage)
		if err == nil {
			// Another process may have made the folder of stages, and not yet synced its name.
			err = errors.Join(durable.SyncTree(dir), durable.Sync(b.home.State))
		}
		if err == nil && b.ledger.Shared() && !it.Local {
			err = b.ledger.PutStage(ctx, it.Stage, dir)
		}
		if err != nil {
			return fmt.Errorf("cannot keep the staged content: %w", err)
		}
		done[it.Stage] = true
	}
	for _, it := range items {
		it.freshStage = false
	}
	return nil
}
