package nofollow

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

func (f *Folder) Mkdir(name string) error {
	return f.at("make", name, func(dir int, base string) error { return unix.Mkdirat(dir, base, 0o700) })
}

func (f *Folder) Symlink(name, target string) error {
	return f.at("make", name, func(dir int, base string) error { return unix.Symlinkat(target, dir, base) })
}

// Create makes a new file that must come out as n describes. Without an Mtime
// it gets the present time.
func (f *Folder) Create(name string, n *Node, content io.Reader) error {
	return f.at("write", name, func(dir int, base string) error {
		fd, err := unix.Openat(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), name)
		out := NewWriter(file)
		out.Holes = n.Sparse
		sum, err := CopySummed(out, content, n.Size)
		err = errors.Join(err, out.Flush())
		if err == nil && n.Sum != "" && sum != n.Sum {
			err = ErrDamaged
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

// Chmod sets the permissions of a file or folder, and keeps its other mode bits.
func (f *Folder) Chmod(name string, perm uint32) error {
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

// Move renames a path to one of another folder, where nothing must be yet.
func (f *Folder) Move(name string, to *Folder, newName string) error {
	f.Forget()
	to.Forget()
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
	defer f.Loosen(path.Dir(name))(f, path.Dir(name))
	defer to.Loosen(path.Dir(newName))(to, path.Dir(newName))
	restore := f.Loosen(name)
	if err := rename(); err != nil {
		restore(f, name)
		return err
	}
	restore(to, newName)
	return nil
}

// Exchange swaps a path with one of another folder, so that neither is ever missing.
// Where the file system cannot, the error is errors.ErrUnsupported.
func (f *Folder) Exchange(name string, with *Folder, other string) error {
	f.Forget()
	with.Forget()
	return f.at("replace", name, func(dir int, base string) error {
		return with.at("replace", other, func(otherDir int, otherBase string) error { return exchange(dir, base, otherDir, otherBase) })
	})
}

// RemoveFolder removes an empty folder.
func (f *Folder) RemoveFolder(name string) error {
	defer f.Forget()
	return f.at("remove", name, func(dir int, base string) error { return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR) })
}

// IsBeingWritten reports whether some process has a file open for writing.
func (f *Folder) IsBeingWritten(name string) (is bool) {
	_ = f.at("read", name, func(dir int, base string) error {
		fd, err := unix.Openat(dir, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		is = hasWriter(fd)
		return unix.Close(fd)
	})
	return is
}

// Loosen lets the owner into a folder. The result puts its mode back, given
// where it then is.
func (f *Folder) Loosen(name string) func(*Folder, string) {
	n, err := f.Look(name)
	if err != nil || !n.Is(Dir) || n.Perm&0o700 == 0o700 || f.Chmod(name, n.Perm|0o700) != nil {
		return func(*Folder, string) {}
	}
	return func(now *Folder, name string) { _ = now.Chmod(name, n.Perm) }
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

// Fingerprint identifies what is at a path, with all below it, in a way that
// a rename keeps. It is empty for nothing.
func (f *Folder) Fingerprint(name string) (string, error) {
	f.Forget()
	n, err := f.Look(name)
	if n == nil || err != nil {
		return "", err
	}
	if n.Is(File) && n.Size <= maxSummed && n.Perm&0o400 != 0 {
		sum, err := f.CopyTo(io.Discard, name, n.Size)
		return fmt.Sprintf("file %o %s", n.Perm, sum), err
	}
	hash := sha256.New()
	err = f.describe(hash, name, n)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func (f *Folder) describe(w io.Writer, name string, n *Node) error {
	switch {
	case n.Is(File):
		fmt.Fprintf(w, "file %o %d %d\n", n.Perm, n.Size, n.Mtime)
		return nil
	case n == nil:
		return nil
	}
	fmt.Fprintf(w, "%s %o %q {\n", n.Kind, n.Perm, n.Link)
	defer fmt.Fprintln(w, "}")
	if !n.Is(Dir) || n.Perm&0o500 != 0o500 {
		return nil
	}
	names, err := f.List(name)
	for _, base := range names {
		if base == "index" && slices.Contains(names, "HEAD") && (slices.Contains(names, "objects") || slices.Contains(names, "commondir")) {
			continue // git status rewrites it
		}
		fmt.Fprintf(w, "%q ", base)
		child, err := f.Look(path.Join(name, base))
		if err == nil {
			err = f.describe(w, path.Join(name, base), child)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// LookInCheckout is Look, except that a .git is one thing, which changes whenever its refs do.
func (f *Folder) LookInCheckout(name string) (*Node, error) {
	n, err := f.Look(name)
	if n == nil || err != nil || path.Base(name) != ".git" {
		return n, err
	}
	return f.Repository(name), nil
}

// Repository describes the git directory at a path by its refs, in a way that a copy keeps.
func (f *Folder) Repository(name string) *Node {
	hash := sha256.New()
	for _, part := range []string{"HEAD", "packed-refs", "refs", "reftable"} {
		inner, _ := f.Look(path.Join(name, part))
		_ = f.describe(hash, path.Join(name, part), inner)
	}
	return &Node{Kind: Repository, Sum: hex.EncodeToString(hash.Sum(nil))}
}

// Duplicate copies a path with all below it, by hard links where it can.
func Duplicate(from, to string) error {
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
	parent, err := Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Create(filepath.Base(to), &Node{Perm: uint32(info.Mode().Perm()), Size: info.Size(), Mtime: info.ModTime().UnixNano()}, source)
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
		if err := Duplicate(filepath.Join(from, child.Name()), filepath.Join(to, child.Name())); err != nil {
			return err
		}
	}
	return os.Chmod(to, perm)
}

// FewFiles is how many files are synced one by one. Past it, one sync of the
// whole file system is quicker.
const FewFiles = 100

// SyncPaths makes files and folders durable. Those that are gone are skipped.
func (f *Folder) SyncPaths(names []string) error {
	if len(names) > FewFiles {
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

// SyncTree makes a folder durable, with all that is in it.
func SyncTree(dir string) error {
	var names []string
	_ = filepath.WalkDir(dir, func(name string, found fs.DirEntry, err error) error {
		if err == nil && (found.IsDir() || found.Type().IsRegular()) {
			names = append(names, Relative(name, dir))
		}
		if len(names) > FewFiles {
			return fs.SkipAll
		}
		return nil
	})
	opened, err := Open(dir)
	if err != nil {
		return err
	}
	defer opened.Close()
	return opened.SyncPaths(names)
}
