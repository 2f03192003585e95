package shadowremote

import (
	"context"
	"fmt"
	"os"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/text"
)

// Landed finds out from the real remote whether an interrupted release happened.
func (d *Door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	return d.landed(ctx, a, nil)
}

func (d *Door) landed(ctx context.Context, a boundary.Admission, pusher *push) (bool, error) {
	rel, err := d.newRelease(ctx, []boundary.Admission{a}, pusher, time.Now())
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(rel.scratch)
	update := rel.refs()[0]
	landed, err := rel.repo.WentThrough(ctx, update, rel.real.IDs[update.Ref])
	if err != nil {
		return false, err
	}
	chains, err := rel.chains(ctx)
	attested := len(chains) == 0 && len(a.Bundle) > 0 && d.b.Settings().Attestations.Push
	switch {
	case err != nil:
		return false, err
	case !landed && attested && rel.real.IDs[update.Ref] == update.Old:
		// Even in an atomic push, a git that is killed may have moved one ref of two.
		return false, fmt.Errorf("%w: the real remote has its attestation, and %s has not moved", boundary.ErrTorn, text.Line(update.Ref))
	case !landed:
		return attested, nil // the ref may have been moved again since
	case len(chains) > 0:
		if err := rel.pushChains(ctx, chains...); err != nil {
			rel.keepInLedger(ctx, err)
		}
	}
	return true, nil
}
