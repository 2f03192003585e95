package powercut

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// A Disk knows what of a folder would outlast a power cut. A file's content does
// once the file is synced, and a name once its folder is. Modes and times always do.
type Disk struct {
	// Journaled makes every sync save all names, as ext4 does. Git relies on that.
	Journaled bool
	// Ignores picks paths whose syncs do nothing, as if the program lacked them.
	Ignores func(path string) bool

	t     testing.TB
	root  string
	mu    sync.Mutex
	nodes map[uint64]*node // by inode
}

// A node is a file, folder or symlink as it was last synced.
type node struct {
	fd      int // it keeps the inode's number from being used again
	inode   uint64
	kind    uint32
	content []byte
	names   map[string]*node
}

// New returns the disk of a folder, with all that is there now synced. While it
// is in use, this process must hold no POSIX lock there: reading a file drops those.
func New(t testing.TB, root string) *Disk {
	d := &Disk{t: t, root: root, nodes: map[uint64]*node{}}
	t.Cleanup(func() {
		for _, n := range d.nodes {
			_ = unix.Close(n.fd)
		}
	})
	d.SyncTree(root)
	return d
}

func (n *node) path() string { return "/proc/self/fd/" + strconv.Itoa(n.fd) }

// nodeAt returns nil if there is nothing at a path.
func (d *Disk) nodeAt(path string, flags int) *node {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return nil
	}
	var st unix.Stat_t
	if _ = unix.Fstat(fd, &st); d.nodes[st.Ino] != nil {
		_ = unix.Close(fd)
		return d.nodes[st.Ino]
	}
	n := &node{fd: fd, inode: st.Ino, kind: st.Mode & unix.S_IFMT}
	if d.nodes[st.Ino] = n; n.kind == unix.S_IFLNK {
		target, _ := os.Readlink(path)
		n.content = []byte(target)
	}
	return n
}

// save notes a file's content, or a folder's names.
func (d *Disk) save(n *node) {
	switch n.kind {
	case unix.S_IFREG:
		n.content, _ = os.ReadFile(n.path())
	case unix.S_IFDIR:
		entries, _ := os.ReadDir(n.path())
		n.names = map[string]*node{}
		for _, e := range entries {
			if child := d.nodeAt(n.path()+"/"+e.Name(), unix.O_NOFOLLOW); child != nil {
				n.names[e.Name()] = child
			}
		}
	}
}

// walk visits a node, and then those that it names.
func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, name := range slices.Sorted(maps.Keys(n.names)) {
		n.names[name].walk(visit)
	}
}

func (d *Disk) saveNames() {
	d.nodeAt(d.root, 0).walk(func(n *node) {
		if n.kind == unix.S_IFDIR {
			d.save(n)
		}
	})
}

// SyncTree syncs a file, or a folder with all that is in it.
func (d *Disk) SyncTree(path string) { d.sync(path, true) }

// SyncWritesOf calls write, and syncs the files that it has changed below dir.
func (d *Disk) SyncWritesOf(dir string, write func()) {
	before := filesBelow(dir)
	write()
	for path, content := range filesBelow(dir) {
		if old, was := before[path]; !was || old != content {
			d.sync(path, false)
		}
	}
}

func filesBelow(dir string) map[string]string {
	contents := map[string]string{}
	_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			var st unix.Stat_t
			_ = unix.Lstat(path, &st)
			contents[path] = fmt.Sprint(st.Ino, st.Mtim, string(content))
		}
		return nil
	})
	return contents
}

func (d *Disk) sync(path string, below bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Journaled {
		d.saveNames()
	}
	if n := d.nodeAt(path, 0); n != nil && below {
		n.walk(d.save)
	} else if n != nil {
		d.save(n)
	}
}

// Cut loses writes that were not synced: half of the time all, and else some.
// No process may be using the folder. Afterwards all that is left is synced.
func (d *Disk) Cut(random *rand.Rand) {
	d.t.Helper()
	top, lucky := d.nodeAt(d.root, 0), random.IntN(2) == 0
	if d.Journaled && random.IntN(3) > 0 {
		d.saveNames()
	}
	top.walk(func(n *node) {
		if lucky && n.kind == unix.S_IFREG {
			n.saveSomePages(random)
		} else if lucky && !d.Journaled && random.IntN(2) == 0 {
			d.save(n)
		}
	})
	if err := top.restoreNames(d.root, d.t.TempDir()); err != nil {
		d.t.Fatalf("cannot cut the power: %v", err)
	}
	d.SyncTree(d.root)
}

func (n *node) saveSomePages(random *rand.Rand) {
	const page = 4096
	now, _ := os.ReadFile(n.path())
	if saved := page * random.IntN((len(now)+page-1)/page+1); saved < len(now) {
		now = append(now[:saved], n.content[min(saved, len(n.content)):]...)
	}
	n.content = now
}

// restoreNames touches only what differs, since programs go by inodes and ctimes.
// What has to go is moved aside, as another folder may want it back.
func (n *node) restoreNames(dir, aside string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		var st unix.Stat_t
		path := filepath.Join(dir, e.Name())
		if want := n.names[e.Name()]; unix.Lstat(path, &st) == nil && (want == nil || want.inode != st.Ino) {
			err = errors.Join(err, os.Rename(path, fmt.Sprintf("%s/%x", aside, rand.Uint64())))
		}
	}
	for name, child := range n.names {
		err = errors.Join(err, child.restore(filepath.Join(dir, name), aside))
	}
	return err
}

func (n *node) restore(path, aside string) error {
	var st unix.Stat_t
	if err := unix.Fstat(n.fd, &st); err != nil {
		return err
	}
	_, missing := os.Lstat(path)
	switch mode := fs.FileMode(st.Mode & 0o777); {
	case n.kind == unix.S_IFDIR:
		if now, _ := os.Readlink(n.path()); missing != nil && os.Rename(now, path) != nil {
			_ = os.Mkdir(path, mode) // a failure shows in the next step
		}
		return n.restoreNames(path, aside)
	case n.kind == unix.S_IFLNK && missing != nil:
		return os.Symlink(string(n.content), path)
	case n.kind != unix.S_IFREG:
		return nil
	default:
		if missing != nil {
			_ = unix.Linkat(unix.AT_FDCWD, n.path(), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW) // with no name left, it is made anew
		}
		if now, err := os.ReadFile(path); err == nil && bytes.Equal(now, n.content) {
			return nil
		}
		_ = os.Chmod(path, 0o600)
		return errors.Join(os.WriteFile(path, n.content, 0o600), os.Chmod(path, mode), unix.UtimesNano(path, []unix.Timespec{st.Atim, st.Mtim}))
	}
}
