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

// Use keeps Sweep away from a stage until done is called. A door needs
// it for a stage that it proposes from more than once.
func (s Stages) Use(name string) (done func(), err error) {
	return s.lock(name, syscall.LOCK_SH)
}

func (s Stages) lock(name string, how int) (unlock func(), err error) {
	path, err := s.path(name)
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

// Sweep removes the stages whose actions have all been released or
// discarded, and returns how many. With dry it only counts them.
func (s Stages) Sweep(ctx context.Context, dry bool) (removed int, err error) {
	names, err := s.names(ctx)
	for _, name := range names {
		unlock, cause := s.lock(name, syscall.LOCK_EX|syscall.LOCK_NB)
		if errors.Is(cause, fs.ErrNotExist) { // only the shared ledger has it
			unlock = func() {}
		} else if cause != nil {
			continue
		}
		spent, cause := s.isSpent(ctx, name)
		if spent && !dry {
			cause = s.Remove(ctx, name)
		}
		if unlock(); spent && cause == nil {
			removed++
		}
		err = errors.Join(err, cause)
	}
	return removed, err
}

func (s Stages) names(ctx context.Context) ([]string, error) {
	names, err := s.ledger.Stages(ctx)
	entries, _ := os.ReadDir(s.Root())
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (s Stages) isSpent(ctx context.Context, name string) (bool, error) {
	records, err := s.ledger.Records(ctx, ledger.Filter{Stage: name})
	if err != nil {
		return false, err
	}
	if len(records) == 0 {
		path, _ := s.path(name)
		info, err := os.Stat(path)
		return err == nil && s.ledger.Now().Sub(info.ModTime()) > orphanAge, nil
	}
	return !slices.ContainsFunc(records, func(r *ledger.Record) bool { return r.State != ledger.Released && r.State != ledger.Discarded }), nil
}
