package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// Rehearse judges an action that nobody has proposed yet, with no side effect.
// It returns a record that is not kept, and the document that was judged.
func (b *Boundary) Rehearse(ctx context.Context, door Door, p Proposal) (*ledger.Record, *facts.Input, error) {
	return b.rehearse(ctx, door, p, false)
}

// Offer is Propose for an action that the policy allows, and Rehearse for any other.
func (b *Boundary) Offer(ctx context.Context, door Door, p Proposal) (*ledger.Record, *facts.Input, error) {
	return b.rehearse(ctx, door, p, true)
}

func (b *Boundary) rehearse(ctx context.Context, door Door, p Proposal, release bool) (*ledger.Record, *facts.Input, error) {
	it := b.newItem(door, "", p)
	ctx, unlock, err := b.ledger.Lock(ctx, lockName(it.Properties, it.Action))
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	if err := b.judge(ctx, it); err != nil {
		return nil, nil, err
	}
	if release && it.Verdict == facts.Allow && it.prepared.Obstacle == nil {
		err = b.decide(ctx, []*item{it})
	}
	return it.Record, &it.prepared.Input, err
}

// IssueAhead signs and stores a pass for an action that was rehearsed. The first
// proposal of that very action within ttl uses it up.
func (b *Boundary) IssueAhead(ctx context.Context, r *ledger.Record, by approvers.Issuer, ttl time.Duration) (attest.Pass, error) {
	if r.Verdict == facts.Deny {
		return attest.Pass{}, errors.New("the policy denies it, and a denial cannot be approved")
	}
	p, err := by.Sign(r, b.ledger.Now(), ttl)
	if err != nil {
		return p, err
	}
	return p, b.update(ctx, nil, func(c *change) error {
		g, err := b.Approvers().Check(ctx, c.Tx, r, p)
		if err != nil {
			return err
		}
		if r.Verdict != facts.Allow && !slices.ContainsFunc(r.Findings, g.Covers) {
			return fmt.Errorf("%q approves none of the rules that would hold it; ask another approver", by.Name)
		}
		return c.AddPass(ctx, r.Repo, p)
	})
}
