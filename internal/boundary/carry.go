package boundary

import (
	"context"
	"errors"
	"maps"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
)

// What a person has said before admits nothing by itself. Whether it is a grant, an
// approval of the same bytes or an attestation at a forge, it becomes a carried
// pass for one action, which is then checked and used up like any other.

// findEarlier notes what people have said before of an action that was just judged.
func (b *Boundary) findEarlier(ctx context.Context, it *item) (err error) {
	it.carried, it.Scope = provenance.Carried{}, ledger.Scope{}
	if it.Verdict != facts.Hold {
		return nil
	}
	scope, in := it.prepared.Scope, &it.prepared.Input
	if it.Task != "" && slices.ContainsFunc(it.Findings, scope.Answers) {
		it.Scope = scope
	}
	switch {
	case it.prepared.Earlier != nil && it.proposed:
		var found provenance.EarlierApprovals
		if found, err = it.prepared.Earlier(ctx); err == nil {
			it.carried, err = found.Carry(ctx, b.Approvers(), it.Action, in, it.Findings)
		}
	case it.Task != "" && (it.proposed || it.Receipt == ""): // else only a person sends it again
		it.carried, err = provenance.Remembered(ctx, b.Ledger(), b.Approvers(), it.Record, in)
	}
	return err
}

// carriedGrants turns earlier approvals into passes for this action.
func (b *Boundary) carriedGrants(ctx context.Context, c *change, it *item) ([]approvers.Grant, error) {
	r, earlier := it.Record, it.carried
	accepted := maps.Clone(earlier.Accepted)
	for _, own := range earlier.Passes {
		if revoked, err := c.PassRevoked(ctx, own); err != nil {
			return nil, err
		} else if revoked { // since the action was judged
			delete(accepted, own.Issuer)
		}
	}
	var passes []attest.Pass
	for _, name := range slices.Sorted(maps.Keys(accepted)) {
		p := approvers.Draft(r, name, attest.RoleCarried, c.Now, approvers.PolicyPassTTL)
		p.Findings = slices.Compact(slices.Sorted(slices.Values(accepted[name])))
		if err := p.Sign(b.keys.Current); err != nil {
			return nil, err
		}
		passes = append(passes, p)
	}
	grants, err := b.Approvers().Grants(ctx, c.Tx, r, passes)
	for _, same := range earlier.Same {
		stored, failed := b.Approvers().Stored(ctx, c.Tx, same)
		grants, err = append(grants, stored...), errors.Join(err, failed)
	}
	return grants, err
}

func isCarried(p attest.Pass) bool { return p.Role == attest.RoleCarried }

// attestedPasses returns the passes that a push's attestation shows. A carried one
// goes only with those behind it, and a checkout's own name its path, so they stay here.
func (it *item) attestedPasses(passes []attest.Pass) []attest.Pass {
	public := provenance.PublicPasses(passes)
	if it.prepared.Earlier != nil && slices.ContainsFunc(passes, isCarried) {
		return append(public, it.carried.Passes...)
	}
	return slices.DeleteFunc(public, isCarried)
}

// Undone logs that a person took a released action back, and revokes the passes
// that people signed for it, so that none is carried to the same bytes again.
func (b *Boundary) Undone(ctx context.Context, r *ledger.Record, by string) error {
	return b.update(ctx, nil, func(c *change) error {
		if _, err := c.Append(ctx, ledger.Entry{Event: "undone", Action: r.ID, Kind: r.Kind, Repo: r.Repo, Target: r.Target, Task: r.Task, By: by}); err != nil {
			return err
		}
		passes, err := c.Passes(ctx, r.Digest())
		for _, p := range passes {
			if err == nil && p.Attempt == r.ID && !p.Revoked {
				err = c.Revoke(ctx, ledger.APass, p.Nonce, by)
			}
		}
		return err
	})
}
