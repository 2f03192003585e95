package overlay

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

func (f *folder) mkdir(name string) error {
	return f.at("make", name, func(dir int, base string) error { return unix.Mkdirat(dir, base, 0o700) })
}

func (f *folder) symlink(name, target string) error {
	return f.at("make", name, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) })
}

// create makes a new file that must come out as n describes. Without an Mtime
// it gets the present time.
func (f *folder) create(name string, n *node, content io.Reader) error {
	return f.at("write", name, func(dir int, base string) error {
		fd, err := unix.Openat(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), name)
		sum, err := copySummed(file, content, n.Size)
		if err == nil && n.Sum != "" && sum != n.Sum {
			err = errDamaged
		}
		if err == nil {
			err = file.Chmod(fs.FileMode(n.Perm))
		}
		if when := unix.NsecToTimespec(n.Mtime); err == nil && n.Mtime != 0 {
			err = unix.UtimesNanoAt(dir, base, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
		}
		return errors.Join(err, file.Close())
	})
}

// chmod sets the permissions of a file or folder, and keeps its other mode bits.
func (f *folder) chmod(name string, perm uint32) error {
	return f.at("change the mode of", name, func(dir int, base string) error {
		var st unix.Stat_t
		if err := unix.Fstatat(dir, base, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		if st.Mode&unix.S_IFMT == unix.S_IFLNK {
			return unix.ELOOP
		}
		mode := uint32(st.Mode&0o7000) | perm //nolint:unconvert // Mode is narrower on macOS
		err := unix.Fchmodat(dir, base, mode, unix.AT_SYMLINK_NOFOLLOW)
		if errors.Is(err, unix.EOPNOTSUPP) { // Linux before 6.6
			err = unix.Fchmodat(dir, base, mode, 0)
		}
		return err
	})
}

// move renames a path to one of another folder, where nothing must be yet.
func (f *folder) move(name string, to *folder, newName string) error {
	f.forget()
	to.forget()
	rename := func() error {
		return f.at("move", name, func(dir int, base string) error {
			return to.at("place", newName, func(newDir int, newBase string) error {
				return renameExclusive(dir, base, newDir, newBase)
			})
		})
	}
	if err := rename(); !errors.Is(err, unix.EACCES) {
		return err
	}
	// A rename writes to both folders, and to what is moved if that is a folder.
	defer f.loosen(path.Dir(name))(f, path.Dir(name))
	defer to.loosen(path.Dir(newName))(to, path.Dir(newName))
	restore := f.loosen(name)
	if err := rename(); err != nil {
		restore(f, name)
		return err
	}
	restore(to, newName)
	return nil
}

// loosen lets the owner into a folder. The result puts its mode back, given
// where it then is.
func (f *folder) loosen(name string) func(*folder, string) {
	n, err := f.look(name)
	if err != nil || !n.is(kindFolder) || n.Perm&0o700 == 0o700 || f.chmod(name, n.Perm|0o700) != nil {
		return func(*folder, string) {}
	}
	return func(now *folder, name string) { _ = now.chmod(name, n.Perm) }
}

// renameChecked is renameExclusive for a file system that lacks the flag.
func renameChecked(dir int, name string, newDir int, newName string) error {
	var st unix.Stat_t
	if err := unix.Fstatat(newDir, newName, &st, unix.AT_SYMLINK_NOFOLLOW); err == nil {
		return unix.EEXIST
	} else if !errors.Is(err, unix.ENOENT) {
		return err
	}
	return unix.Renameat(dir, name, newDir, newName)
}

// maxSummed is the size up to which a fingerprint reads a single file.
const maxSummed = 16 << 20

// fingerprint identifies what is at a path, with all below it, in a way that
// a rename keeps. It is empty for nothing.
func (f *folder) fingerprint(name string) (string, error) {
	f.forget()
	n, err := f.look(name)
	if n == nil || err != nil {
		return "", err
	}
	if n.is(kindFile) && n.Size <= maxSummed && n.Perm&0o400 != 0 {
		sum, err := f.copyTo(io.Discard, name, n.Size)
		return fmt.Sprintf("file %o %s", n.Perm, sum), err
	}
	hash := sha256.New()
	err = f.describe(hash, name, n)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (f *folder) describe(w io.Writer, name string, n *node) error {
	switch {
	case n.is(kindFile):
		fmt.Fprintf(w, "file %o %d %d\n", n.Perm, n.Size, n.Mtime)
		return nil
	case n == nil:
		return nil
	}
	fmt.Fprintf(w, "%s %o %q {\n", n.Kind, n.Perm, n.Link)
	defer fmt.Fprintln(w, "}")
	if !n.is(kindFolder) || n.Perm&0o500 != 0o500 {
		return nil
	}
	names, err := f.list(name)
	for _, base := range names {
		if base == "index" && slices.Contains(names, "HEAD") && slices.Contains(names, "objects") {
			continue // git status rewrites it
		}
		fmt.Fprintf(w, "%q ", base)
		child, err := f.look(path.Join(name, base))
		if err == nil {
			err = f.describe(w, path.Join(name, base), child)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// duplicate copies a path with all below it, by hard links where it can.
func duplicate(from, to string) error {
	info, err := os.Lstat(from)
	switch {
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case info.IsDir():
		return duplicateFolder(from, to, info.Mode().Perm())
	case os.Link(from, to) == nil || !info.Mode().IsRegular():
		return nil
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	parent, err := openFolder(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer parent.close()
	return parent.create(filepath.Base(to), &node{Perm: uint32(info.Mode().Perm()), Size: info.Size(), Mtime: info.ModTime().UnixNano()}, source)
}

func duplicateFolder(from, to string, perm fs.FileMode) error {
	if perm&0o500 != 0o500 && os.Chmod(from, perm|0o500) == nil {
		defer func() { _ = os.Chmod(from, perm) }()
	}
	children, err := os.ReadDir(from)
	if err = errors.Join(err, os.Mkdir(to, 0o700)); err != nil {
		return err
	}
	for _, child := range children {
		if err := duplicate(filepath.Join(from, child.Name()), filepath.Join(to, child.Name())); err != nil {
			return err
		}
	}
	return os.Chmod(to, perm)
}

// fewFiles is how many files are synced one by one. Past it, one sync of the
// whole file system is quicker.
const fewFiles = 100

// syncPaths makes files and folders durable. Those that are gone are skipped.
func (f *folder) syncPaths(names []string) error {
	if len(names) > fewFiles {
		return f.fault("sync", ".", syncFileSystem(f.rootFD))
	}
	for _, name := range names {
		err := f.at("sync", name, func(dir int, base string) error {
			fd, err := unix.Openat(dir, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
			if err != nil {
				return nil
			}
			defer unix.Close(fd)
			return unix.Fsync(fd)
		})
		if errors.Is(err, unix.EIO) || errors.Is(err, unix.ENOSPC) {
			return err
		}
	}
	return nil
}

// syncTree makes a folder durable, with all that is in it.
func syncTree(dir string) error {
	var names []string
	_ = filepath.WalkDir(dir, func(name string, found fs.DirEntry, err error) error {
		if err == nil && (found.IsDir() || found.Type().IsRegular()) {
			names = append(names, relative(name, dir))
		}
		if len(names) > fewFiles {
			return fs.SkipAll
		}
		return nil
	})
	opened, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer opened.close()
	return opened.syncPaths(names)
}
