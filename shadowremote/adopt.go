package shadowremote

import (
	"context"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
)

// An adoption puts into the mirror what the real remote has just taken, which
// saves downloading it again. It packs just what the updates lead to: the
// client's own pack may hold more, such as a ref that is held.
type adoption struct {
	mirror  *git.Repo
	remote  *remote
	updates []git.RefUpdate
	scratch string
	packed  chan struct{}
	err     error
	cancel  func()
}

// startAdoption packs aside, while the push is under way.
func (rel *release) startAdoption(ctx context.Context, updates []git.RefUpdate) *adoption {
	a := &adoption{mirror: rel.remote.mirror(rel.real.format), remote: rel.remote, updates: updates, packed: make(chan struct{})}
	ctx, a.cancel = context.WithCancel(ctx)
	var tips []string
	for _, u := range updates {
		if u.New != "" {
			tips = append(tips, u.New)
		}
	}
	go func() {
		defer close(a.packed)
		if a.scratch, a.err = os.MkdirTemp(rel.scratch, scratchPrefix); a.err != nil {
			return
		}
		packs := filepath.Join(a.scratch, "pack")
		if a.err = os.Mkdir(packs, 0o700); a.err == nil && len(tips) > 0 {
			a.err = rel.repo.WithObjects(a.scratch).PackInto(ctx, packs, tips, rel.real.tips())
		}
	}()
	return a
}

// finish is for after the push has landed. If it fails, the next fetch catches up.
func (a *adoption) finish(ctx context.Context) {
	<-a.packed
	if a.err != nil || a.enter(ctx) != nil {
		a.remote.synced.Store(nil)
	}
}

func (a *adoption) enter(ctx context.Context) error {
	unlock, err := lockMirror(ctx, a.mirror, filelock.Exclusive)
	if err != nil {
		return err
	}
	defer unlock()
	if !exists(a.mirror.Dir) {
		return os.ErrNotExist
	}
	if err := linkObjects(a.scratch, a.mirror.ObjectDir()); err != nil {
		return err
	}
	if err := a.mirror.UpdateRefs(ctx, a.updates...); err != nil {
		return err
	}
	if s := a.remote.synced.Load(); s != nil {
		a.remote.synced.CompareAndSwap(s, s.after(a.updates))
	}
	mergePacks(ctx, a.mirror)
	return nil
}

func (a *adoption) end() {
	a.cancel()
	<-a.packed
}
