package boundary

import (
	"context"
	"fmt"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
)

// addGrant stores a person's grant for an item's scope, if one came with their pass.
func (b *Boundary) addGrant(ctx context.Context, c *change, it *item, passes []attest.Pass) error {
	for _, span := range []approvers.Span{approvers.ForCheckout, approvers.ForTask} {
		scope := approvers.GrantFor(it.Record, span)
		for _, p := range passes {
			if p.Action != scope.Digest() || !p.IsPersons() {
				continue
			}
			if _, err := b.Approvers().Check(ctx, c.Tx, scope, p); err != nil {
				return err
			}
			// The same person's earlier grant gives way, so that there is one to revoke.
			stored, err := c.Passes(ctx, p.Action)
			for _, old := range stored {
				if old.Nonce == p.Nonce {
					return nil // it came with another action of the unit
				} else if err == nil && old.Issuer == p.Issuer && !old.Revoked {
					err = c.Revoke(ctx, ledger.APass, old.Nonce, p.Issuer)
				}
			}
			if err != nil {
				return err
			}
			return c.AddPass(ctx, it.Repo, p)
		}
	}
	return nil
}

// Scopes returns what Remember would let pass for a unit.
func Scopes(unit []*ledger.Record) (names []string) {
	for _, r := range unit {
		if name := r.Scope.Name; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Remember is Approve with a grant for each of the unit's scopes. They are stored with the
// passes, so a client that waited is not held at its next call. It returns the grants that
// are in force, even after an error.
func (b *Boundary) Remember(ctx context.Context, unit []*ledger.Record, by approvers.Issuer, span approvers.Span) (_ []*ledger.Record, grants []attest.Pass, err error) {
	for _, name := range Scopes(unit) {
		r := unit[slices.IndexFunc(unit, func(r *ledger.Record) bool { return r.Scope.Name == name })]
		p, err := by.SignGrant(r, span, b.ledger.Now())
		if err != nil {
			return nil, nil, fmt.Errorf("cannot sign the grant: %w", err)
		}
		grants = append(grants, p)
	}
	unit, err = b.approve(ctx, unit, by, grants)
	grants = slices.DeleteFunc(grants, func(p attest.Pass) bool {
		stored, failed := b.ledger.Passes(context.WithoutCancel(ctx), p.Action)
		return failed == nil && !slices.ContainsFunc(stored, func(s ledger.StoredPass) bool { return s.Nonce == p.Nonce })
	})
	return unit, grants, err
}

// Granted returns the nonces of the grants that answer all the findings of a read, each
// by its quorum, or nil. A read takes no pass, so this has no side effect.
func (b *Boundary) Granted(ctx context.Context, read *ledger.Record) (nonces []string, err error) {
	granted, err := provenance.Granted(ctx, b.Approvers(), read)
	if err != nil || !granted.Enough(b.Approvers(), read.Decision) {
		return nil, err
	}
	return granted.Nonces(), nil
}
