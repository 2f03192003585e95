package git

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// The modes of tree entries.
const (
	ModeTree       = "040000"
	ModeFile       = "100644"
	ModeExecutable = "100755"
	ModeSymlink    = "120000"
	ModeSubmodule  = "160000"
)

const (
	maxTreeBytes   = 256 << 20
	maxCachedTrees = 512
)

// An Entry is a name in a tree.
type Entry struct{ Name, Mode, ID string }

// A Tree is a snapshot of files. The zero Tree is empty. Its methods return
// fs.ErrNotExist only for a path that it lacks, never for a missing object.
type Tree struct {
	ID      string
	objects *Objects
}

// Tree returns the tree of a commit, tag or tree, or the empty tree for "".
func (o *Objects) Tree(id string) (Tree, error) {
	if id == "" {
		return Tree{}, nil
	}
	object, err := o.Stat(id + "^{tree}")
	if errors.Is(err, fs.ErrNotExist) {
		return Tree{}, fmt.Errorf("the repository has no tree for %s", id)
	}
	return o.TreeByID(object.ID), err
}

// TreeByID returns the tree with that very id, without asking git.
func (o *Objects) TreeByID(id string) Tree { return Tree{ID: id, objects: o} }

// Stat returns the entry at a slash-separated path. It follows no symlink.
func (t Tree) Stat(name string) (Entry, error) {
	entry := Entry{Mode: ModeTree, ID: t.ID}
	if name == "" || name == "." {
		return entry, nil
	}
parts:
	for part := range strings.SplitSeq(name, "/") {
		entries, err := t.entries(entry)
		if err != nil {
			return Entry{}, err
		}
		for _, entry = range entries {
			if entry.Name == part {
				continue parts
			}
		}
		return Entry{}, fmt.Errorf("%q: %w", name, fs.ErrNotExist)
	}
	return entry, nil
}

// List returns the entries of a folder, which the caller must not change.
// Where there is no folder, there are none.
func (t Tree) List(dir string) ([]Entry, error) {
	entry, err := t.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return t.entries(entry)
}

// Walk calls visit with the path of everything below dir that is not a folder.
func (t Tree) Walk(dir string, visit func(name string, entry Entry) error) error {
	entries, err := t.List(dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name); entry.Mode == ModeTree {
			err = t.Walk(name, visit)
		} else {
			err = visit(name, entry)
		}
		if err != nil {
			break
		}
	}
	return err
}

// ReadFile returns a file's content or a symlink's target, or ErrTooLarge.
func (t Tree) ReadFile(name string, limit int64) ([]byte, error) {
	entry, err := t.Stat(name)
	if err != nil {
		return nil, err
	}
	if entry.Mode == ModeTree || entry.Mode == ModeSubmodule {
		return nil, fmt.Errorf("%q is not a file: %w", name, fs.ErrNotExist)
	}
	return t.read(entry.ID, limit)
}

func (t Tree) read(id string, limit int64) ([]byte, error) {
	_, content, err := t.objects.Read(id, limit)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the repository lacks object %s", id)
	}
	return content, err
}

func (t Tree) entries(dir Entry) ([]Entry, error) {
	if dir.Mode != ModeTree || dir.ID == "" {
		return nil, nil
	}
	if entries, ok := t.objects.trees[dir.ID]; ok {
		return entries, nil
	}
	raw, err := t.readTree(dir.ID)
	if err != nil {
		return nil, err
	}
	entries, err := parseTree(raw, len(dir.ID)/2)
	if err != nil {
		return nil, fmt.Errorf("tree %s: %w", dir.ID, err)
	}
	if len(t.objects.trees) >= maxCachedTrees {
		clear(t.objects.trees)
	}
	t.objects.trees[dir.ID] = entries
	return entries, nil
}

func (t Tree) readTree(id string) ([]byte, error) {
	if tree := t.objects.compared.recent[id]; tree != nil {
		return tree.raw, nil
	}
	return t.read(id, maxTreeBytes)
}

// parseTree reads a tree object whose ids are idSize bytes long. It gives
// each mode the meaning that git gives it at a checkout.
func parseTree(raw []byte, idSize int) ([]Entry, error) {
	// Names and ids are parts of two strings, and not two strings each.
	whole, ids := string(raw), make([]byte, 0, 2*len(raw))
	entries := make([]Entry, 0, len(raw)/(idSize+16))
	for at := 0; at < len(raw); {
		space, end := bytes.IndexByte(raw[at:], ' '), bytes.IndexByte(raw[at:], 0)
		next := at + end + 1 + idSize
		if space < 1 || end < space || len(raw) < next || slices.ContainsFunc(raw[at:at+space], notOctal) {
			return nil, errors.New("malformed tree")
		}
		entries = append(entries, Entry{Name: whole[at+space+1 : at+end], Mode: canonicalMode(raw[at : at+space])})
		ids, at = hex.AppendEncode(ids, raw[next-idSize:next]), next
	}
	for i, rest := 0, string(ids); i < len(entries); i, rest = i+1, rest[2*idSize:] {
		entries[i].ID = rest[:2*idSize]
	}
	return entries, nil
}

func canonicalMode(digits []byte) string {
	var mode uint32
	for _, digit := range digits {
		mode = mode<<3 | uint32(digit-'0')
	}
	switch kind := mode & 0o170000; {
	case kind == 0o040000:
		return ModeTree
	case kind == 0o120000:
		return ModeSymlink
	case kind != 0o100000:
		return ModeSubmodule
	case mode&0o100 != 0:
		return ModeExecutable
	}
	return ModeFile
}

// Peek returns up to the first n bytes of a blob in t's repository.
func (t Tree) Peek(id string, n int64) (start []byte, err error) {
	err = t.objects.Stream(id, func(_ Object, content io.Reader) error {
		start, err = io.ReadAll(io.LimitReader(content, n))
		return err
	})
	return start, err
}

// ReadBlob returns a blob in t's repository, or ErrTooLarge past limit bytes.
func (t Tree) ReadBlob(id string, limit int64) ([]byte, error) { return t.read(id, limit) }
