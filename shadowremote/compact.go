package shadowremote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
)

const (
	// leftoverAge is past the time that any transfer may take.
	leftoverAge = 24 * time.Hour
	// cacheAge is how long a mirror that nobody uses, or a Git LFS download, is kept.
	cacheAge = 90 * 24 * time.Hour
)

// Compact repacks each mirror, which drops what the real remote no longer has, and
// returns how many there are. It also removes caches that have long been unused,
// and what interrupted transfers left. It touches no stage, and loses nothing.
func (d *Door) Compact(ctx context.Context) (mirrors int, err error) {
	state := d.b.Home().State
	removeOldFiles(filepath.Join(state, uploadsDir), leftoverAge)
	entries, _ := os.ReadDir(filepath.Join(state, mirrorsDir))
	for _, entry := range entries {
		switch path := filepath.Join(state, mirrorsDir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), scratchPrefix) && olderThan(path, leftoverAge):
			err = errors.Join(err, os.RemoveAll(path))
		case strings.HasSuffix(path, ".git"):
			if err = errors.Join(err, compact(ctx, git.At(path))); exists(path) {
				mirrors++
			}
		}
	}
	return mirrors, err
}

func compact(ctx context.Context, mirror *git.Repo) error {
	unlock, err := lockMirror(ctx, mirror, filelock.Exclusive)
	if err != nil {
		return err
	}
	defer unlock()
	if olderThan(usedMark(mirror), cacheAge) {
		return os.RemoveAll(mirror.Dir)
	}
	removeOldFiles(filepath.Join(mirror.Dir, "lfs"), cacheAge)
	if err := mirror.Compact(ctx); git.DiskFull(err) {
		return os.RemoveAll(mirror.Dir) // with the half-written pack; it is fetched again when needed
	} else if err != nil {
		return fmt.Errorf("cannot repack the mirror %s: %w; it is only a cache, so you may delete it", mirror.Dir, err)
	}
	return nil
}

// usedMark is a file whose time says when a mirror last matched its remote.
func usedMark(mirror *git.Repo) string { return mirror.Dir + ".lock" }

func markUsed(mirror *git.Repo) { _ = os.Chtimes(usedMark(mirror), time.Time{}, time.Now()) }

func olderThan(path string, age time.Duration) bool {
	info, err := os.Lstat(path)
	return err == nil && time.Since(info.ModTime()) > age
}

func removeOldFiles(dir string, age time.Duration) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && olderThan(path, age) {
			_ = os.Remove(path) // a folder goes only if it is empty
		}
		return nil
	})
}
