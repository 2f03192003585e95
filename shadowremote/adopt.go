package shadowremote

import (
	"context"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
)

// packForMirror returns a new object folder with just what the updates lead to.
// The client's own pack may hold more, such as a ref that is held.
func (rel *release) packForMirror(ctx context.Context, updates []git.RefUpdate) (string, error) {
	scratch, err := os.MkdirTemp(rel.scratch, scratchPrefix)
	if err != nil {
		return "", err
	}
	var tips []string
	for _, u := range updates {
		if u.New != "" {
			tips = append(tips, u.New)
		}
	}
	packs := filepath.Join(scratch, "pack")
	if err = os.Mkdir(packs, 0o700); err == nil && len(tips) > 0 {
		err = rel.repo.WithObjects(scratch).PackInto(ctx, packs, tips, rel.real.tips())
	}
	return scratch, err
}

// adopt puts into the mirror what the real remote has just taken, which saves
// downloading it again. The objects are those of packForMirror.
func (rel *release) adopt(ctx context.Context, updates []git.RefUpdate, objects string) error {
	mirror := rel.remote.mirror(rel.real.format)
	unlock, err := lockMirror(ctx, mirror, filelock.Exclusive)
	if err != nil {
		return err
	}
	defer unlock()
	if !exists(mirror.Dir) {
		return os.ErrNotExist
	}
	if err := linkObjects(objects, mirror.ObjectDir()); err != nil {
		return err
	}
	if err := mirror.UpdateRefs(ctx, updates...); err != nil {
		return err
	}
	if s := rel.remote.synced.Load(); s != nil {
		rel.remote.synced.CompareAndSwap(s, s.after(updates))
	}
	mergePacks(ctx, mirror)
	return nil
}
