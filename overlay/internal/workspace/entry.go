package workspace

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// An Entry is a path as it was copied: what the checkout and the workspace last
// agreed on. The nil Entry is nothing, and its methods can be called.
type Entry struct {
	Name     string
	Children []*Entry // by name

	kind  nofollow.Kind
	perm  uint32
	mtime int64
	link  string
	sum   [sha256.Size]byte // of a file's content; zero for a large one
	// An original with no inode may have changed unnoticed, and is copied again.
	original, copied stamp
	// synced means that a running task may have had a hand in the copy. The next task gets a new one.
	synced bool
}

// A stamp changes whenever its file does. A process can set a file's mtime, but
// not its ctime.
type stamp struct {
	inode       uint64
	ctime, size int64
}

func stampOf(st *unix.Stat_t) stamp { return stamp{st.Ino, st.Ctim.Nano(), st.Size} }

// Child returns what a folder has under a name.
func (e *Entry) Child(name string) *Entry {
	if e == nil {
		return nil
	}
	if i, found := e.search(name); found {
		return e.Children[i]
	}
	return nil
}

func (e *Entry) search(name string) (int, bool) {
	return slices.BinarySearchFunc(e.Children, name, func(child *Entry, name string) int { return strings.Compare(child.Name, name) })
}

// Find returns what is at a path below a folder.
func (e *Entry) Find(name string) *Entry {
	if name == "." {
		return e
	}
	for part := range strings.SplitSeq(name, "/") {
		e = e.Child(part)
	}
	return e
}

// Is reports whether there is something of that kind.
func (e *Entry) Is(kind nofollow.Kind) bool { return e != nil && e.kind == kind }

// Node describes the original.
func (e *Entry) Node() *nofollow.Node {
	if e == nil {
		return nil
	}
	n := &nofollow.Node{
		Kind: e.kind, Perm: e.perm, Link: text.Raw(e.link),
		Size: e.original.size, Mtime: e.mtime, Ctime: e.original.ctime, Inode: e.original.inode,
	}
	if e.sum != [sha256.Size]byte{} {
		n.Sum = hex.EncodeToString(e.sum[:])
	}
	return n
}

// Synced reports whether the entry was agreed on while a task ran.
func (e *Entry) Synced() bool { return e != nil && (e.synced || e.original.inode == 0) }

// Untouched reports whether n, which was seen in the workspace, is still the copy that was made.
func (e *Entry) Untouched(n *nofollow.Node) bool {
	return e != nil && n != nil && e.copied == stamp{n.Inode, n.Ctime, n.Size}
}

// All yields every path below a folder, each folder before what it holds.
func (e *Entry) All() iter.Seq2[string, *Entry] {
	return func(yield func(string, *Entry) bool) {
		if e != nil {
			e.walk("", yield)
		}
	}
}

func (e *Entry) walk(prefix string, yield func(string, *Entry) bool) bool {
	for _, child := range e.Children {
		name := prefix + child.Name
		if !yield(name, child) || len(child.Children) > 0 && !child.walk(name+"/", yield) {
			return false
		}
	}
	return true
}

// List returns what a folder holds, by name and type.
func (e *Entry) List() (list []fs.DirEntry) {
	if e != nil {
		for _, child := range e.Children {
			list = append(list, listed{child})
		}
	}
	return list
}

type listed struct{ e *Entry }

func (l listed) Name() string               { return l.e.Name }
func (l listed) IsDir() bool                { return l.e.kind == nofollow.Dir || l.e.kind == nofollow.Repository }
func (l listed) Info() (fs.FileInfo, error) { return nil, errors.ErrUnsupported }

func (l listed) Type() fs.FileMode {
	if l.IsDir() {
		return fs.ModeDir
	} else if l.e.kind == nofollow.Link {
		return fs.ModeSymlink
	}
	return 0
}

// remove takes a path out, and has the next refresh look for it again.
func (e *Entry) remove(name string) {
	if parent := e.Find(path.Dir(name)); parent != nil {
		if i, found := parent.search(path.Base(name)); found {
			parent.Children, parent.original.inode = slices.Delete(parent.Children, i, i+1), 0
		}
	}
}

// kinds numbers the kinds in a stored Entry.
var kinds = []nofollow.Kind{nofollow.Dir, nofollow.File, nofollow.Link, nofollow.Repository}

// An entry is stored as a fixed part, its name, its link and then its children.
// Every task reads one for each file, and gob would take longer than the walk.
const fixedPart = 7*8 + 4*4 + 1 + sha256.Size

var errDamaged = errors.New("it is damaged")

// MarshalBinary encodes a folder with all that is below it.
func (e *Entry) MarshalBinary() ([]byte, error) { return e.appendTo(nil), nil }

func (e *Entry) appendTo(out []byte) []byte {
	inode := e.original.inode
	if e.synced {
		inode = 0
	}
	for _, n := range [...]int64{e.mtime, int64(inode), e.original.ctime, e.original.size, int64(e.copied.inode), e.copied.ctime, e.copied.size} {
		out = binary.LittleEndian.AppendUint64(out, uint64(n))
	}
	for _, n := range [...]int{int(e.perm), len(e.Name), len(e.link), len(e.Children)} {
		out = binary.LittleEndian.AppendUint32(out, uint32(n))
	}
	out = append(append(out, byte(slices.Index(kinds, e.kind))), e.sum[:]...)
	out = append(append(out, e.Name...), e.link...)
	for _, child := range e.Children {
		out = child.appendTo(out)
	}
	return out
}

// UnmarshalBinary is the reverse of MarshalBinary.
func (e *Entry) UnmarshalBinary(in []byte) error {
	if rest, ok := e.takeFrom(in); !ok || len(rest) > 0 {
		return errDamaged
	}
	return nil
}

func (e *Entry) takeFrom(in []byte) (rest []byte, ok bool) {
	if len(in) < fixedPart {
		return nil, false
	}
	long := func(i int) int64 { return int64(binary.LittleEndian.Uint64(in[8*i:])) }
	short := func(i int) int { return int(binary.LittleEndian.Uint32(in[7*8+4*i:])) }
	name, link, children, kind := short(1), short(2), short(3), int(in[7*8+4*4])
	if rest = in[fixedPart:]; kind >= len(kinds) || name+link+children*fixedPart > len(rest) {
		return nil, false
	}
	*e = Entry{
		Name: string(rest[:name]), link: string(rest[name : name+link]), kind: kinds[kind], perm: uint32(short(0)), mtime: long(0),
		original: stamp{uint64(long(1)), long(2), long(3)}, copied: stamp{uint64(long(4)), long(5), long(6)},
		sum: [sha256.Size]byte(in[fixedPart-sha256.Size:]), Children: make([]*Entry, children),
	}
	rest = rest[name+link:]
	all := make([]Entry, children)
	for i := range all {
		e.Children[i] = &all[i]
		if rest, ok = all[i].takeFrom(rest); !ok {
			return nil, false
		}
	}
	return rest, true
}
