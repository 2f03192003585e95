// Package nofollow reads and changes the paths below a folder without following
// any symlink, since a task may have planted one anywhere.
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
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/text"
)

// A Kind says what sort of thing is at a path.
type Kind string

// The kinds. Their names are stored.
const (
	File       Kind = "file"
	Link       Kind = "link"
	Dir        Kind = "folder"
	Repository Kind = "repository" // a nested .git, which is never looked at as files
	Special    Kind = "special"    // a device, FIFO or socket
)

// A Node is what is at a path. The nil node is nothing.
type Node struct {
	Kind  Kind     `json:"kind"`
	Perm  uint32   `json:"perm"`
	Size  int64    `json:"size,omitempty"`
	Mtime int64    `json:"mtime,omitempty"`
	Ctime int64    `json:"ctime,omitempty"`
	Inode uint64   `json:"inode,omitempty"` // 0 if the file may have changed since the task began
	Link  text.Raw `json:"link,omitempty"`
	Sum   string   `json:"sum,omitempty"` // SHA-256 of the content, where it is known
	// Sparse means that the file has holes, which a copy of it should have too.
	Sparse bool `json:"sparse,omitempty"`

	// The content is in the stage's data at this offset, if Stored.
	Stored bool  `json:"stored,omitempty"`
	Offset int64 `json:"offset,omitempty"`
}

func (n *Node) Is(k Kind) bool { return n != nil && n.Kind == k }

// IsBlob reports whether git could track n.
func (n *Node) IsBlob() bool { return n.Is(File) || n.Is(Link) }

// SameStamp reports whether two looks at a path saw one unchanged thing.
func (n *Node) SameStamp(o *Node) bool {
	if n == nil || o == nil {
		return n == o
	}
	return n.Inode != 0 && n.Kind == o.Kind && n.Inode == o.Inode && n.Ctime == o.Ctime &&
		n.Mtime == o.Mtime && n.Size == o.Size && n.Perm == o.Perm
}

// ErrDamaged means that stored content does not have the sum that was recorded for it.
var ErrDamaged = errors.New("the stage is damaged: its content is not what was recorded")

// ErrNoFolder means that a path's folder is missing, or is a file or a symlink.
var ErrNoFolder = errors.New("its folder is gone or is no longer a folder")

// A Folder reaches the paths below a directory without following any symlink.
// It is for one goroutine at a time.
type Folder struct {
	root   string
	rootFD int
	dir    string // the folder used last, which is kept open as dirFD
	dirFD  int
}

const folderFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC

func Open(root string) (*Folder, error) {
	fd, err := unix.Open(root, folderFlags, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: root, Err: err}
	}
	return &Folder{root: root, rootFD: fd, dir: ".", dirFD: fd}, nil
}

// Below opens the folder dir as one of its own.
func (f *Folder) Below(dir string) (*Folder, error) {
	fd, err := f.enter(dir)
	if err == nil {
		fd, err = unix.Openat(fd, ".", folderFlags, 0)
	}
	if err != nil {
		return nil, f.fault("open", dir, err)
	}
	return &Folder{root: path.Join(f.root, dir), rootFD: fd, dir: ".", dirFD: fd}, nil
}

func (f *Folder) Close() {
	f.Forget()
	_ = unix.Close(f.rootFD)
}

// Forget makes the next use look its folders up again.
func (f *Folder) Forget() {
	if f.dirFD != f.rootFD {
		_ = unix.Close(f.dirFD)
	}
	f.dir, f.dirFD = ".", f.rootFD
}

// enter returns a descriptor of dir, which is good until the next use of f.
func (f *Folder) enter(dir string) (int, error) {
	if dir != f.dir && !strings.HasPrefix(dir, f.dir+"/") {
		f.Forget()
	}
	for f.dir != dir {
		name, _, _ := strings.Cut(strings.TrimPrefix(dir, f.dir+"/"), "/")
		if name == "" || name == "." || name == ".." {
			return 0, fmt.Errorf("%q is not a plain relative path", dir)
		}
		fd, err := unix.Openat(f.dirFD, name, folderFlags|unix.O_NOFOLLOW, 0)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
			return 0, ErrNoFolder
		} else if err != nil {
			return 0, err
		}
		entered := path.Join(f.dir, name)
		f.Forget()
		f.dir, f.dirFD = entered, fd
	}
	return f.dirFD, nil
}

// at calls do with the open folder of a path, and its last name.
func (f *Folder) at(op, name string, do func(dir int, base string) error) error {
	if !fs.ValidPath(strings.ToValidUTF8(name, "?")) {
		return fmt.Errorf("%q is not a plain relative path", name)
	}
	fd, err := f.enter(path.Dir(name))
	if err == nil {
		err = do(fd, path.Base(name))
	}
	return f.fault(op, name, err)
}

func (f *Folder) fault(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %q: %w", op, path.Join(f.root, name), err)
}

// Look returns what is at a path, or nil.
func (f *Folder) Look(name string) (found *Node, err error) {
	err = f.at("look at", name, func(dir int, base string) error {
		var st unix.Stat_t
		if err := unix.Fstatat(dir, base, &st, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.ENOENT) {
			return nil
		} else if err != nil {
			return err
		}
		if found = nodeOf(&st); found.Kind != Link {
			return nil
		}
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, base, target)
		found.Link = text.Raw(target[:max(n, 0)])
		return err
	})
	return found, err
}

func nodeOf(st *unix.Stat_t) *Node {
	n := &Node{Kind: KindOf(st), Perm: uint32(st.Mode & 0o777), Size: st.Size, Mtime: st.Mtim.Nano(), Ctime: st.Ctim.Nano(), Inode: st.Ino} //nolint:unconvert // Mode is narrower on macOS
	n.Sparse = n.Kind == File && st.Blocks*512+holeSize <= st.Size
	return n
}

// KindOf says what sort of thing st describes.
func KindOf(st *unix.Stat_t) Kind {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return File
	case unix.S_IFLNK:
		return Link
	case unix.S_IFDIR:
		return Dir
	}
	return Special
}

// Path returns where a path of the folder is, for a program that cannot be given a descriptor.
func (f *Folder) Path(name string) string { return path.Join(f.root, name) }

// List returns the names in a folder, sorted.
func (f *Folder) List(dir string) ([]string, error) {
	opened, err := f.Below(dir)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(opened.rootFD), opened.root)
	defer file.Close()
	names, err := file.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// CopyTo copies a regular file to w, and returns its SHA-256. The file must
// have that size.
func (f *Folder) CopyTo(w io.Writer, name string, size int64) (sum string, err error) {
	err = f.at("read", name, func(dir int, base string) error {
		// Without O_NONBLOCK, a FIFO that took the file's place would never open.
		fd, err := unix.Openat(dir, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), name)
		defer file.Close()
		if info, err := file.Stat(); err != nil {
			return err
		} else if !info.Mode().IsRegular() || info.Size() != size {
			return errors.New("it is being changed")
		}
		sum, err = CopySummed(w, file, size)
		return err
	})
	return sum, err
}

func (f *Folder) Read(name string, size int64) ([]byte, error) {
	var content strings.Builder
	_, err := f.CopyTo(&content, name, size)
	return []byte(content.String()), err
}

func CopySummed(w io.Writer, r io.Reader, size int64) (string, error) {
	hash := sha256.New()
	_, err := io.CopyN(io.MultiWriter(w, hash), r, size)
	return hex.EncodeToString(hash.Sum(nil)), err
}

func SumOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Under reports whether name is dir or lies below it. Everything is under ".".
func Under(name, dir string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// Relative returns name as seen from dir, which it is under.
func Relative(name, dir string) string {
	if name == dir {
		return "."
	}
	return strings.TrimPrefix(name, dir+"/")
}
