package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// A mirror makes one folder equal to another, and touches only what differs from
// the Entry that its last run left. Nothing else may write to the copy meanwhile.
type mirror struct {
	from, to string

	// place makes one file of the copy, and fills in its entry. Nil copies it.
	place func(from, to int, name string, e *Entry) error
	// immutable means that a file changes only by being replaced.
	immutable bool
	// additive keeps what the original no longer has, until a run that is not.
	additive bool
	// skip leaves a name of the original out. Siblings are the names of its folder.
	skip func(dir, base string, siblings []string) bool
	// keep lists the paths of the copy that stay as they are, with their entries.
	keep Kept
	// suspect says that a folder of the copy may differ from its entry.
	suspect func(dir string) bool
	// placed counts the files that it makes.
	placed *atomic.Int64

	ctx     context.Context
	workers *errgroup.Group
	began   int64
	noClone atomic.Bool

	mu      sync.Mutex
	changed []string // the folders whose entries it changed
	repos   []string // the folders that have a .git
	newest  int64    // the latest ctime of what it took for changed
}

const folderFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC

func newWorkers(ctx context.Context) (*errgroup.Group, context.Context) {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(min(2*runtime.GOMAXPROCS(0), 16))
	return workers, ctx
}

// share runs do on another worker if one is free, and else on this one.
func share(workers *errgroup.Group, do func() error) error {
	if workers.TryGo(do) {
		return nil
	}
	return do()
}

// run brings the copy and root up to date. After an error, neither can be
// relied on until a run that suspects every folder.
func (m *mirror) run(ctx context.Context, root *Entry) error {
	if info, err := os.Lstat(m.to); err != nil || !info.IsDir() || root.kind == "" {
		if err := errors.Join(sandbox.RemoveAll(m.to), os.MkdirAll(m.to, 0o700)); err != nil {
			return err
		}
		*root = Entry{}
	}
	from, err := unix.Open(m.from, folderFlags, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: m.from, Err: err}
	}
	if m.place == nil {
		m.place = m.copyFile
	}
	root.kind, m.began = nofollow.Dir, time.Now().UnixNano()
	m.workers, m.ctx = newWorkers(ctx)
	m.workers.Go(func() error { return m.folder(from, ".", root) })
	return m.workers.Wait()
}

// A folderSync is the work on one folder.
type folderSync struct {
	*mirror
	dir      string
	from, to int // "to" is -1 until something is to be done there
	suspect  bool
	changed  bool
	partial  bool // the entry does not list all that the original has
	newest   int64
}

// folder takes over the descriptor from, which is -1 if the original cannot be read.
func (m *mirror) folder(from int, dir string, e *Entry) error {
	v := &folderSync{mirror: m, dir: dir, from: from, to: -1, suspect: m.suspect != nil && m.suspect(dir)}
	defer v.close()
	var st unix.Stat_t
	names, same := namesOf(e), true
	if from < 0 {
		names = nil
	} else if err := unix.Fstat(from, &st); err != nil {
		return v.fault(".", err)
	} else if same = e.isOriginal(&st); !same {
		if names, err = v.list(); err != nil {
			return v.fault(".", err)
		}
	}
	if m.additive && !same {
		kept := slices.DeleteFunc(namesOf(e), func(base string) bool { return slices.Contains(names, base) })
		names, v.partial = slices.Sorted(slices.Values(append(names, kept...))), len(kept) > 0
	}
	if err := errors.Join(m.ctx.Err(), v.removeStrays(e, names)); err != nil {
		return err
	}
	if m.keep != nil {
		names = append(names, slices.DeleteFunc(namesOf(e), func(base string) bool { return !v.kept(base) })...)
		names = slices.Compact(slices.Sorted(slices.Values(names)))
	}
	children := make([]*Entry, 0, len(names))
	for _, base := range names {
		child, err := v.update(base, e.Child(base), same)
		if err != nil {
			return v.fault(base, err)
		} else if child != nil {
			children = append(children, child)
		}
	}
	if e.Children = children; !same {
		v.note(e, &st)
	}
	if v.partial || from < 0 {
		e.original.inode = 0
	}
	if err := v.finish(e, !same); err != nil {
		return v.fault(".", err)
	}
	return v.descend(e)
}

func namesOf(e *Entry) []string {
	names := make([]string, len(e.Children))
	for i, child := range e.Children {
		names[i] = child.Name
	}
	return names
}

func (e *Entry) isOriginal(st *unix.Stat_t) bool {
	return e.original == stampOf(st) && e.mtime == st.Mtim.Nano()
}

// note describes the original in e. A change in the same tick of the file
// system's clock would leave the stamp as it is, so a fresh stamp is not kept.
func (m *mirror) note(e *Entry, st *unix.Stat_t) {
	e.original, e.mtime, e.perm = stampOf(st), st.Mtim.Nano(), uint32(st.Mode&0o777) //nolint:unconvert // Mode is narrower on macOS
	tick := 20 * time.Millisecond
	if st.Ctim.Nsec == 0 {
		tick = 2 * time.Second
	}
	if age := time.Duration(m.began - e.original.ctime); age < tick && age > -time.Hour {
		e.original.inode = 0
	}
}

func (v *folderSync) path(base string) string {
	if v.dir == "." {
		return base
	}
	return v.dir + "/" + base
}

func (v *folderSync) fault(base string, err error) error {
	return fmt.Errorf("cannot copy %q: %w", filepath.Join(v.mirror.from, v.dir, base), err)
}

// Kept holds paths as true, and the folders above them as false.
type Kept map[string]bool

// Add keeps one more path.
func (k Kept) Add(name string) {
	for k[name] = true; name != "."; {
		if name = path.Dir(name); !k[name] {
			k[name] = false
		}
	}
}

// kept reports whether a name of the copy stays as it is. A folder above a kept
// path does too, if the original is no longer a folder.
func (v *folderSync) kept(base string) bool {
	if v.keep == nil {
		return false
	}
	whole, above := v.keep[v.path(base)]
	var st unix.Stat_t
	return whole || above && (unix.Fstatat(v.from, base, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || nofollow.KindOf(&st) != nofollow.Dir)
}

func (v *folderSync) list() ([]string, error) {
	names, err := readNames(v.from)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil // it has just been removed
	}
	if all := slices.Clone(names); v.skip != nil {
		names = slices.DeleteFunc(names, func(base string) bool { return v.skip(v.dir, base, all) })
	}
	return names, err
}

var listBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// readNames returns the sorted names of a folder that has just been opened.
func readNames(dir int) (names []string, err error) {
	buffer := listBuffers.Get().(*[32 << 10]byte)
	defer listBuffers.Put(buffer)
	for {
		n, err := unix.ReadDirent(dir, buffer[:])
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			slices.Sort(names)
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:max(n, 0)], -1, names)
	}
}

// open makes the folder of the copy ready to be changed.
func (v *folderSync) open() (err error) {
	if v.to >= 0 {
		return nil
	}
	dir := filepath.Join(v.mirror.to, v.dir)
	if v.to, err = unix.Open(dir, folderFlags|unix.O_NOFOLLOW, 0); errors.Is(err, unix.EACCES) && unix.Chmod(dir, 0o700) == nil {
		v.to, err = unix.Open(dir, folderFlags|unix.O_NOFOLLOW, 0)
	}
	if err != nil {
		return err
	}
	return unix.Fchmod(v.to, 0o700)
}

func (v *folderSync) close() {
	_, _ = unix.Close(v.from), unix.Close(v.to)
	if v.changed {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.mirror.changed, v.mirror.newest = append(v.mirror.changed, v.dir), max(v.mirror.newest, v.newest)
	}
}

func (v *folderSync) remove(base string) error {
	v.changed = true
	if err := v.open(); err != nil {
		return err
	}
	if err := unix.Unlinkat(v.to, base, 0); err == nil || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return sandbox.RemoveAll(filepath.Join(v.mirror.to, v.dir, base))
}

// removeStrays removes what the copy has and should not have.
func (v *folderSync) removeStrays(e *Entry, names []string) error {
	present := namesOf(e)
	if v.suspect {
		err := v.open()
		if err == nil {
			present, err = readNames(v.to)
		}
		if err != nil {
			return v.fault(".", err)
		}
	}
	for _, base := range present {
		if _, wanted := slices.BinarySearch(names, base); (!wanted || e.Child(base) == nil) && !v.kept(base) {
			if err := v.remove(base); err != nil {
				return v.fault(base, err)
			}
		}
	}
	return nil
}

// update returns the entry of one name, once the copy has it. Listed means that
// the folder of the original still has the files that it had.
func (v *folderSync) update(base string, old *Entry, listed bool) (*Entry, error) {
	if v.kept(base) {
		v.partial = true
		return old, nil
	}
	var st unix.Stat_t
	if old != nil && v.suspect && !v.isIntact(base, old) {
		if err := v.remove(base); err != nil {
			return nil, err
		}
		old = nil
	}
	if old != nil && (v.additive || listed && (v.immutable || old.kind == nofollow.Dir)) {
		return old, nil
	}
	kind := nofollow.Special
	if err := unix.Fstatat(v.from, base, &st, unix.AT_SYMLINK_NOFOLLOW); err == nil {
		kind = nofollow.KindOf(&st)
	} else if !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EACCES) {
		return nil, err
	}
	if base == ".git" && kind == nofollow.Dir {
		kind = nofollow.Repository
	}
	if old.Is(kind) && (kind == nofollow.Dir || kind == nofollow.Repository || old.isOriginal(&st) || v.immutable && old.original.inode == st.Ino) {
		return old, nil
	}
	if old != nil {
		if err := v.remove(base); err != nil {
			return nil, err
		}
	}
	if kind == nofollow.Special {
		return nil, nil
	}
	e := &Entry{Name: base, kind: kind}
	v.changed, v.newest = true, max(v.newest, st.Ctim.Nano())
	if v.note(e, &st); kind == nofollow.Dir {
		e.original = stamp{} // its own turn fills it
	}
	err := v.make(e)
	if errors.Is(err, errGone) {
		v.partial = true
		return nil, nil
	}
	return e, err
}

// isIntact reports whether the copy still has what old describes. A folder's own turn looks at the rest.
func (v *folderSync) isIntact(base string, old *Entry) bool {
	var st unix.Stat_t
	if unix.Fstatat(v.to, base, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return false
	}
	if old.kind == nofollow.Dir || old.kind == nofollow.Repository {
		return nofollow.KindOf(&st) == nofollow.Dir
	}
	return old.copied == stampOf(&st) || v.immutable && old.copied.inode == st.Ino && old.copied.size == st.Size
}

// errGone means that the original went away while it was being copied.
var errGone = errors.New("it is gone")

func (v *folderSync) make(e *Entry) (err error) {
	if e.kind == nofollow.Link {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(v.from, e.Name, target)
		if err != nil {
			return errGone
		}
		e.link = string(target[:n])
	}
	if err := v.open(); err != nil {
		return err
	}
	// After a kill, an additive run meets names that no entry has.
	if v.additive && e.kind != nofollow.Dir {
		_ = unix.Unlinkat(v.to, e.Name, 0) // it may be half copied
	}
	switch e.kind {
	case nofollow.File:
		v.placed.Add(1)
		err = v.place(v.from, v.to, v.path(e.Name), e)
	case nofollow.Link:
		err = unix.Symlinkat(e.link, v.to, e.Name)
	default:
		if err := unix.Mkdirat(v.to, e.Name, 0o700); !v.additive || !errors.Is(err, unix.EEXIST) {
			return err
		}
		return nil
	}
	if err != nil {
		return err
	}
	return e.seal(v.to, e.Name, !v.immutable)
}

// seal notes the stamp of the copy, once it has the original's mtime if dated.
func (e *Entry) seal(dir int, name string, dated bool) error {
	if when := unix.NsecToTimespec(e.mtime); dated {
		if err := unix.UtimesNanoAt(dir, name, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
	}
	var st unix.Stat_t
	err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	e.copied = stampOf(&st)
	return err
}

// finish gives a folder that was opened the original's mode and time, and nothing else.
func (v *folderSync) finish(e *Entry, moved bool) error {
	if v.changed = v.changed || moved; v.to < 0 && !moved {
		return nil
	}
	if err := v.open(); err != nil {
		return err
	}
	if v.changed = true; v.suspect {
		removeAttributes(v.to)
	}
	if err := unix.Fchmod(v.to, e.perm); err != nil {
		return err
	}
	err := e.seal(unix.AT_FDCWD, filepath.Join(v.mirror.to, v.dir), true)
	if v.keep != nil {
		e.copied = stamp{} // it may have names that the entry lacks
	}
	return err
}

func (v *folderSync) descend(e *Entry) error {
	for _, child := range e.Children {
		if child.Name == ".git" {
			v.mu.Lock()
			v.repos = append(v.repos, v.dir)
			v.mu.Unlock()
		}
		if child.kind != nofollow.Dir || v.kept(child.Name) {
			continue
		}
		// What cannot be opened is copied as an empty folder.
		from, err := unix.Openat(v.from, child.Name, folderFlags|unix.O_NOFOLLOW, 0)
		if err != nil && !slices.Contains([]error{unix.EACCES, unix.EPERM, unix.ENOENT, unix.ENOTDIR, unix.ELOOP}, err) {
			return v.fault(child.Name, err)
		}
		if err := share(v.workers, func() error { return v.folder(from, v.path(child.Name), child) }); err != nil {
			return err
		}
	}
	return nil
}
