package shadowremote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
)

// scratchPrefix starts the name of whatever is left over only after a crash.
const scratchPrefix = "tmp-"

// lockMirror takes a mirror's lock: exclusive while its refs or packs change, and
// shared while its packs are linked into a stage. Git itself reads without it.
func lockMirror(ctx context.Context, mirror *git.Repo, mode filelock.Mode) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(mirror.Dir), 0o700); err != nil {
		return nil, err
	}
	file, err := filelock.Take(ctx, mirror.Dir+".lock", mode)
	if err != nil {
		return nil, fmt.Errorf("cannot lock the mirror: %w", err)
	}
	return func() { file.Close() }, nil
}

// linkObjects gives the object folder to all the objects of from. Git never
// changes such files, so links cost no space, and outlast a repack of from.
func linkObjects(from, to string) error {
	var indexes []string
	err := filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := strings.TrimPrefix(path, from)
		switch dir := filepath.Base(filepath.Dir(name)); {
		case len(dir) == 2 && git.IsID(dir+entry.Name()), isPackFile(name, ".pack"):
			return linkFile(path, to+name)
		case isPackFile(name, ".idx"):
			indexes = append(indexes, name)
		}
		return nil
	})
	// Git takes a pack for whole once it has an index.
	for _, name := range indexes {
		if err == nil {
			err = linkFile(from+name, to+name)
		}
	}
	return err
}

func isPackFile(name, ending string) bool {
	return strings.HasPrefix(name, "/pack/pack-") && strings.HasSuffix(name, ending)
}

// linkFile makes to a link to from, or else a copy. Files here are named by
// their content, so one that exists already is the same.
func linkFile(from, to string) error {
	err := os.Link(from, to)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
			return err
		}
		err = os.Link(from, to)
	}
	if err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return writeFile(to, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}

// writeFile makes a file that appears whole or not at all.
func writeFile(path string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), scratchPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(fill(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
