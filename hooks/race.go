package hooks

import (
	"context"
	"slices"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// Git moves a ref after pre-receive has ended, so several pushes from one commit
// can all be admitted, and no hook runs for those that then lose. The winner's
// post-receive ends their records. What is here covers the two edges of that.

// checkStillThere refuses an update whose ref has moved since the claims were
// checked: the winner's post-receive may be over. It starts no git unless the log has grown.
func (p *push) checkStillThere(ctx context.Context, u git.RefUpdate) error {
	if now, err := p.b.Ledger().Checkpoint(ctx); err != nil || now == p.logAtStart {
		return err
	}
	refs, err := p.repo.RefTable(ctx, u.Ref)
	if err != nil {
		return err
	}
	return checkClaim(u, refs)
}

// takenForLost returns the pusher's admission of an update that landed, but was
// overwritten so soon that it was taken for a loser. It returns nil if there is none.
func (p *push) takenForLost(ctx context.Context, u git.RefUpdate) (*ledger.Record, error) {
	records, err := p.b.Ledger().Records(ctx, ledger.Filter{
		States: []ledger.State{ledger.Stale}, Door: doorName, Repo: p.id, Target: text.Raw(u.Ref), Actor: p.actor.Name, Newest: true, Limit: 16,
	})
	for _, r := range records {
		if det, err := detailOf(r); err == nil && r.Receipt != "" && det.update(r) == u && slices.Equal(r.With, p.options) {
			return r, nil
		}
	}
	return nil, err
}
