package boundary

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"example.com/git-escrow/internal/ledger"
)

// orphanAge is how old a stage that no record names must be to count as a crash's leftover.
const orphanAge = 24 * time.Hour

// UseStage keeps SweepStages away from a stage until done is called. A door needs
// it for a stage that it proposes from more than once.
func (b *Boundary) UseStage(name string) (done func(), err error) {
	return b.lockStage(name, syscall.LOCK_SH)
}

func (b *Boundary) lockStage(name string, how int) (unlock func(), err error) {
	path, err := b.stagePath(name)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), how); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return func() { _ = dir.Close() }, nil
}

// SweepStages removes the stages whose actions have all been released or
// discarded, and returns how many. With dry it only counts them.
func (b *Boundary) SweepStages(ctx context.Context, dry bool) (removed int, err error) {
	names, err := b.stageNames(ctx)
	for _, name := range names {
		unlock, cause := b.lockStage(name, syscall.LOCK_EX|syscall.LOCK_NB)
		if errors.Is(cause, fs.ErrNotExist) { // only the shared ledger has it
			unlock = func() {}
		} else if cause != nil {
			continue
		}
		spent, cause := b.isSpent(ctx, name)
		if spent && !dry {
			cause = b.RemoveStage(ctx, name)
		}
		if unlock(); spent && cause == nil {
			removed++
		}
		err = errors.Join(err, cause)
	}
	return removed, err
}

func (b *Boundary) stageNames(ctx context.Context) ([]string, error) {
	names, err := b.ledger.Stages(ctx)
	entries, _ := os.ReadDir(b.Stages())
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (b *Boundary) isSpent(ctx context.Context, name string) (bool, error) {
	records, err := b.ledger.Records(ctx, ledger.Filter{Stage: name})
	if err != nil {
		return false, err
	}
	if len(records) == 0 {
		path, _ := b.stagePath(name)
		info, err := os.Stat(path)
		return err == nil && b.ledger.Now().Sub(info.ModTime()) > orphanAge, nil
	}
	return !slices.ContainsFunc(records, func(r *ledger.Record) bool { return r.State != ledger.Released && r.State != ledger.Discarded }), nil
}

// Neglected returns the work that has been held, failed, denied or stale for longer
// than age. Work that may be on its way out is never among it.
func (b *Boundary) Neglected(ctx context.Context, age time.Duration) ([]*ledger.Record, error) {
	records, err := b.ledger.Records(ctx, ledger.Filter{States: []ledger.State{ledger.Held, ledger.Failed, ledger.Denied, ledger.Stale}})
	cutoff := b.ledger.Now().Add(-age)
	return slices.DeleteFunc(records, func(r *ledger.Record) bool {
		return r.ProposedAt.After(cutoff) || r.AdmittedAt.After(cutoff) || r.EndedAt.After(cutoff)
	}), err
}
