package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// Rehearse judges an action that nobody has proposed yet, with no side effect.
// It returns a record that is not kept, and the document that was judged.
func (b *Boundary) Rehearse(ctx context.Context, door Door, p Proposal) (*ledger.Record, *facts.Input, error) {
	it := b.newItem(door, "", p)
	ctx, unlock, err := b.ledger.Lock(ctx, lockName(it.Door, it.Action))
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	if err := b.judge(ctx, it); err != nil {
		return nil, nil, err
	}
	return it.Record, &it.desc.Input, nil
}

// IssueAhead signs and stores a pass for an action that was rehearsed. The first
// proposal of that very action within ttl uses it up.
func (b *Boundary) IssueAhead(ctx context.Context, r *ledger.Record, by Issuer, ttl time.Duration) (attest.Pass, error) {
	p := Draft(r, by.Name, by.Role, b.ledger.Now(), ttl)
	if r.Verdict == facts.Deny {
		return p, errors.New("the policy denies it, and a denial cannot be approved")
	}
	if err := p.Sign(by.Signer); err != nil {
		return p, err
	}
	return p, b.update(ctx, nil, func(c *change) error {
		g, err := b.checkPass(ctx, c, r, p)
		if err != nil {
			return err
		}
		if r.Verdict != facts.Allow && !slices.ContainsFunc(r.Findings, g.covers) {
			return fmt.Errorf("%q approves none of the rules that would hold it; ask another approver", by.Name)
		}
		return c.AddPass(ctx, r.Repo, p)
	})
}
