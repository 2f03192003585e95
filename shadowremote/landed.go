package shadowremote

import (
	"context"
	"os"
	"time"

	"example.com/git-escrow/internal/boundary"
)

// Landed finds out from the real remote whether an interrupted release happened.
func (d *Door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	rel, err := d.prepare(ctx, []boundary.Admission{a}, time.Now())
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
	switch {
	case err != nil:
		return false, err
	case !landed:
		// The ref may have been moved again since. Its attestation stays.
		return len(chains) == 0 && len(a.Bundle) > 0 && d.b.Settings().Attestations.Push, nil
	case len(chains) > 0:
		_ = rel.push(ctx, chains, nil) // failing that, it goes with the ref's next push
	}
	return true, nil
}
