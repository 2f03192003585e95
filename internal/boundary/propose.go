package boundary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// Propose judges staged actions, and releases them if the policy allows them or
// a stored pass covers them. Several are one unit: all land or none. Each
// record's state says what became of it. After an error nothing has left.
func (b *Boundary) Propose(ctx context.Context, door Door, unit ...Proposal) ([]*ledger.Record, error) {
	return b.propose(ctx, door, unitName(unit), unit, b.decide)
}

// ProposeOne is Propose for a single action. With a group, which is the id of its
// atomic task, it releases nothing: the record is held or denied until Settle.
func (b *Boundary) ProposeOne(ctx context.Context, door Door, group string, p Proposal) (*ledger.Record, error) {
	next := b.decide
	if group != "" {
		if group != p.Task {
			return nil, fmt.Errorf("an action of task %q cannot be kept for %q", p.Task, group)
		}
		next = func(ctx context.Context, items []*item) error {
			return b.hold(ctx, items, "it is staged, and waits for its whole task")
		}
	}
	records, err := b.propose(ctx, door, group, []Proposal{p}, next)
	if err != nil {
		return nil, err
	}
	return records[0], nil
}

func (b *Boundary) propose(ctx context.Context, door Door, group string, unit []Proposal, next func(context.Context, []*item) error) ([]*ledger.Record, error) {
	items, names := make([]*item, len(unit)), make([]string, len(unit))
	for i, p := range unit {
		items[i], names[i] = b.newItem(door, group, p), lockName(door.Properties(), p.Action)
	}
	ctx, unlock, err := b.ledger.Lock(ctx, names...)
	if err != nil {
		return nil, err
	}
	defer unlock()
	for _, it := range items {
		earlier, goOn, err := b.join(ctx, it)
		if err != nil {
			return nil, err
		} else if !goOn {
			return []*ledger.Record{it.Record}, nil
		}
		if earlier != "" && earlier != it.Stage {
			defer b.Stages().Drop(ctx, earlier)
		}
	}
	for _, it := range items {
		if err := b.judge(ctx, it); err != nil {
			return nil, b.unjudged(ctx, it, err)
		}
	}
	if strictest(items) == facts.Deny {
		next = b.deny
	}
	if err := next(ctx, items); err != nil {
		return nil, b.refuse(ctx, items[0], err)
	}
	return recordsOf(items), nil
}

func (b *Boundary) newItem(door Door, group string, p Proposal) *item {
	it := b.itemOf(&ledger.Record{
		Action: p.Action, Door: door.Properties().Name, Task: p.Task, Group: group, ReplaceKey: p.ReplaceKey,
		Stage: p.Stage, Detail: p.Detail, ProposedAt: b.ledger.Now(),
	}, door)
	it.proposed, it.freshStage = true, true
	return it
}

// join makes a proposal continue the open record of the same action, if there is
// one, and returns the stage that it had. If that record was sent and nothing
// shows that it did not arrive, the proposal must not go on.
func (b *Boundary) join(ctx context.Context, it *item) (earlierStage string, goOn bool, err error) {
	if it.MovesRefs {
		if err := b.settleTarget(ctx, it); err != nil {
			return "", false, err
		}
	}
	open, err := b.ledger.Records(ctx, ledger.Filter{Digest: it.Digest(), Door: it.Door})
	i := slices.IndexFunc(open, func(r *ledger.Record) bool {
		return r.IsOpen() && (r.Group == it.Group || !ofTask(r) && !ofTask(it.Record))
	})
	if i < 0 {
		return "", err == nil, err
	}
	proposal := it.Record
	it.Record, it.apart = open[i], proposal
	if it.interrupted() && !it.MovesRefs {
		if landed, err := b.landed(ctx, it); landed || err != nil {
			return "", false, nil
		}
	}
	it.resumable = it.interrupted() || it.LeftToPusher
	if it.regrouped = it.Group != proposal.Group; it.regrouped {
		it.leftGroup = it.Group
	}
	earlierStage = it.Stage
	it.Task, it.Group, it.ReplaceKey = cmp.Or(proposal.Task, it.Task), proposal.Group, proposal.ReplaceKey
	it.Stage, it.Detail = proposal.Stage, proposal.Detail
	return earlierStage, true, nil
}

// settleTarget finds out what became of the interrupted pushes to a ref.
func (b *Boundary) settleTarget(ctx context.Context, it *item) error {
	filter := ledger.Filter{States: interrupted, Door: it.Door, Repo: it.Repo, Target: it.Target}
	records, err := b.ledger.Records(ctx, filter)
	for _, r := range records {
		if _, cause := b.landed(ctx, b.itemOf(r, it.door)); cause != nil && r.State != ledger.Failed && r.State != ledger.Stale && r.Digest() == it.Digest() {
			return fmt.Errorf("cannot tell whether %s has landed: %w", r.Short(), cause)
		}
	}
	return err
}

// unjudged records a proposal that got no verdict. A broken policy denies a new
// action, and leaves one that already waits as it is.
func (b *Boundary) unjudged(ctx context.Context, it *item, cause error) error {
	if !errors.As(cause, &evaluationError{}) || it.Saved() || ctx.Err() != nil {
		return b.refuse(ctx, it, cause)
	}
	it.Decision, it.Error = facts.Decision{Verdict: facts.Deny, Findings: []facts.Finding{}}, redact(cause.Error())
	return errors.Join(cause, b.deny(ctx, []*item{it}))
}

// decide takes a unit that was judged and not denied as far as it can go.
func (b *Boundary) decide(ctx context.Context, items []*item) error {
	if cause := obstacle(items); cause != nil {
		return b.hold(ctx, items, cause.Error())
	}
	// A pusher still has its commits after a crash. Files and requests are only in their
	// stage, and what took a person's pass may have to go back to one.
	if !items[0].MovesRefs || !needsNoPerson(items) {
		if err := b.keepStages(ctx, items); err != nil {
			return err
		}
	}
	err := b.admit(ctx, items)
	var short *approvers.Shortfall
	var limit *config.LimitError
	switch {
	case err == nil:
		b.release(ctx, items)
		return nil
	case errors.As(err, &short) && items[0].signers != nil:
		return b.hold(ctx, items, cmp.Or(short.Reason, "its pass expired or was revoked before it could be used"))
	case errors.As(err, &short):
		return b.hold(ctx, items, cmp.Or(short.Reason, whyNotDeferred(items)))
	case errors.As(err, &limit) && (items[0].Local || ofTask(items[0].Record)):
		return b.hold(ctx, items, err.Error()) // its proposer is gone, and cannot try again later
	}
	return err
}

// hold records that a unit waits for a person.
func (b *Boundary) hold(ctx context.Context, items []*item, reason string) error {
	for _, it := range items {
		if it.prepared.PatchID != nil && it.PatchID == "" {
			it.PatchID, _ = it.prepared.PatchID(ctx) // only a hint for the reviewer
		}
	}
	if err := b.keepStages(ctx, items); err != nil {
		return err
	}
	return b.update(ctx, items, func(c *change) error {
		for _, it := range items {
			if it.proposed {
				it.Approvers, it.LeftToPusher = nil, false // whatever they signed is no longer enough
			}
			added := !it.Saved() && !it.Local
			if it.Saved() && it.State == ledger.Held && len(it.partly) > len(it.Signed) {
				c.saved = append(c.saved, it.Record) // its state is the same, and watchers want to hear of this too
			}
			it.Signed = it.partly
			if err := c.move(ctx, it, ledger.Held, reason); err != nil {
				return err
			}
			if err := c.replaceEarlier(ctx, it); err != nil {
				return err
			}
			if added {
				if err := b.checkHeldQuota(ctx, c, it.Actor); err != nil {
					return err
				}
			}
		}
		return c.staleLeftUnits(ctx, items)
	})
}

// deny records that a unit is denied. In an atomic task the other actions stay
// held, so that the task can be resumed and the denied one replaced.
func (b *Boundary) deny(ctx context.Context, items []*item) error {
	for _, it := range items {
		it.leaveIfDraggedDown()
	}
	if err := b.keepStages(ctx, items); err != nil {
		return err
	}
	return b.update(ctx, items, func(c *change) error {
		for _, it := range items {
			state, reason := ledger.Denied, ""
			if it.Verdict != facts.Deny {
				reason = "it stands or falls with an action that is denied"
				if ofTask(it.Record) {
					state = ledger.Held
				}
			}
			if !it.Saved() {
				hideSecrets(it.Record)
			}
			if err := c.move(ctx, it, state, reason); err != nil {
				return err
			}
		}
		return c.staleLeftUnits(ctx, items)
	})
}

// leaveIfDraggedDown undoes a join when the proposal is denied only for the rest
// of its atomic push. What waited before stays as it was, with its approvals.
func (it *item) leaveIfDraggedDown() {
	if it.apart == nil || it.Verdict == facts.Deny || !it.regrouped {
		return
	}
	it.apart.Decision, it.apart.Policy, it.apart.Labels, it.apart.Lineage = it.Decision, it.Policy, it.Labels, it.Lineage
	it.apart.Changes = it.Changes
	it.Record, it.apart, it.leftGroup = it.apart, nil, ""
}

// Withdraw takes a proposal that asks for things to stay as they are. There is
// nothing to judge or send, but it replaces what waits under its ReplaceKey.
func (b *Boundary) Withdraw(ctx context.Context, door Door, p Proposal) error {
	ctx, unlock, err := b.ledger.Lock(ctx, lockName(door.Properties(), p.Action))
	if err != nil {
		return err
	}
	defer unlock()
	return b.update(ctx, nil, func(c *change) error {
		return c.replaceWaiting(ctx, b.newItem(door, "", p), "its proposer withdrew it")
	})
}

// replaceEarlier makes the actions that wait under a proposal's ReplaceKey stale.
func (c *change) replaceEarlier(ctx context.Context, it *item) error {
	if it.ReplaceKey == "" || !it.proposed {
		return nil
	}
	return c.replaceWaiting(ctx, it, "it was replaced by "+it.Short())
}

func (c *change) replaceWaiting(ctx context.Context, it *item, reason string) error {
	earlier, err := c.Records(ctx, ledger.Filter{ReplaceKey: it.ReplaceKey, Door: it.Door, States: waiting})
	for _, r := range earlier {
		if err == nil && r.ID != it.ID {
			err = c.stale(ctx, r, reason)
		}
	}
	return err
}
