package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// amend puts a mount's files in place and hides its hidden paths.
func (b *builder) amend(s *step) error {
	if s.Kind == Overlay {
		return nil // its extra layer does both
	}
	for _, file := range s.files {
		put := b.cover
		if s.Kind == Memory {
			put = b.write
		} else if file.Link != "" {
			continue // the host's own is there
		}
		if err := put(filepath.Join(s.Target, file.Path), file); err != nil {
			return err
		}
	}
	for _, path := range s.hidden {
		if err := b.cover(filepath.Join(s.Target, path), File{}); err != nil {
			return err
		}
	}
	return nil
}

// write makes a file in a folder of the sandbox's own.
func (b *builder) write(path string, file File) error {
	parent, err := b.reach(filepath.Dir(path), true)
	if err != nil {
		return err
	}
	defer parent.Close()
	return file.create(fdPath(parent) + "/" + filepath.Base(path))
}

// cover mounts a file over one of the host's, or an empty folder over a folder.
func (b *builder) cover(path string, file File) error {
	covered, err := b.find(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer covered.Close()
	info, err := covered.Stat()
	if err != nil {
		return err
	}
	name := b.newName()
	if info.IsDir() {
		err = os.Mkdir(name, 0o755)
	} else {
		err = file.create(name)
	}
	if err != nil {
		return err
	}
	return b.bind(name, path, readOnly)
}

func (f File) create(at string) error {
	if f.Link != "" {
		return os.Symlink(f.Link, at)
	}
	file, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, cmp.Or(f.Mode, 0o644))
	if err != nil {
		return err
	}
	_, err = file.Write(f.Content)
	return errors.Join(err, file.Close())
}

// makeLayer makes the layer that lies between an overlay's source and its changes.
func makeLayer(layer string, s *step) error {
	for _, file := range s.files {
		if err := copyFolders(layer, fdPath(s.from), filepath.Dir(file.Path)); err != nil {
			return err
		}
		if err := file.create(filepath.Join(layer, file.Path)); err != nil {
			return err
		}
	}
	// Backward, a folder comes after what it holds, and so replaces it.
	for _, path := range slices.Backward(slices.Sorted(slices.Values(s.hidden))) {
		if err := copyFolders(layer, fdPath(s.from), filepath.Dir(path)); err != nil {
			return err
		}
		whiteout := filepath.Join(layer, path)
		if err := errors.Join(os.RemoveAll(whiteout), unix.Mknod(whiteout, unix.S_IFCHR, 0)); err != nil {
			return err
		}
	}
	return nil
}

// copyFolders makes dir in the layer. An overlay shows the mode of the topmost
// folder, so each gets the mode that it has in the source.
func copyFolders(layer, source, dir string) error {
	if dir != "." {
		if err := copyFolders(layer, source, filepath.Dir(dir)); err != nil {
			return err
		}
	}
	mode := fs.FileMode(0o755)
	if info, err := os.Stat(source + "/" + dir); err == nil {
		mode = info.Mode()
	}
	dir = filepath.Join(layer, dir)
	if err := os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.Chmod(dir, mode)
}
