package shadowremote

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
)

// Landed finds out from the real remote whether an interrupted release happened.
func (d *Door) Landed(ctx context.Context, a boundary.Admission) (bool, error) {
	rel, err := d.prepare(ctx, []boundary.Admission{a}, time.Now())
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(rel.scratch)
	landed, err := rel.arrived(ctx, a.Record)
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

// arrived reports whether the ref is where the push would put it, or has gone on from there.
func (rel *release) arrived(ctx context.Context, record *ledger.Record) (bool, error) {
	switch now := rel.real.IDs[string(record.Target)]; {
	case now == record.Content:
		return true, nil
	case now == record.From || now == "" || record.Content == "" || !strings.HasPrefix(string(record.Target), "refs/heads/"):
		return false, nil
	default:
		objects := rel.repo.Objects(ctx)
		defer objects.Close()
		if _, err := objects.Stat(record.Content); errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		fork, err := rel.repo.ForkPoint(ctx, record.Content, now)
		if err != nil || fork != record.Content {
			return false, err
		}
		// After a rewind that never happened, the ref is past its target too.
		kept, err := rel.repo.ForkPoint(ctx, record.From, record.Content)
		return kept != record.Content, err
	}
}
