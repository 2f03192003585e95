// Package durable writes files so that they survive a crash or a power cut.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace puts content at path, whole or not at all, readable by its owner alone.
func Replace(path string, content []byte) error { return ReplaceAs(path, content, 0o600) }

// ReplaceAs is Replace with another mode.
func ReplaceAs(path string, content []byte, mode fs.FileMode) error {
	return place(path, content, mode, os.Rename)
}

// Create is Replace for a file that must not exist yet. If it does, the error
// is fs.ErrExist and the file is unchanged.
func Create(path string, content []byte) error { return place(path, content, 0o600, os.Link) }

func place(path string, content []byte, mode fs.FileMode, move func(from, to string) error) error {
	// The dot also keeps a forge from running the draft of a hook.
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := move(draft.Name(), path); err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// MkdirAll makes a folder and those above it that are missing, for their owner alone.
func MkdirAll(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return os.MkdirAll(dir, 0o700) // it names what is in the way
	}
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := Sync(parent); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return syncFileSystem(dir)
}

// Sync flushes one file or folder.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// SyncTree flushes a folder, all that is in it, and its own name.
func SyncTree(dir string) error {
	// Past a few files, one flush of the whole file system is quicker. It also
	// reaches files that their owner cannot open.
	const few = 64
	paths, whole := []string{filepath.Dir(dir)}, false
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if whole = len(paths) > few || errors.Is(err, fs.ErrPermission); whole {
			return fs.SkipAll
		}
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			paths = append(paths, path)
		}
		return err
	})
	for i := 0; i < len(paths) && err == nil && !whole; i++ {
		err = Sync(paths[i])
	}
	if whole || errors.Is(err, fs.ErrPermission) {
		return syncFileSystem(dir)
	}
	return err
}
