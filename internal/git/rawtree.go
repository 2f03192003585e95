package git

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sort"
)

// A rawEntry is an entry that still lies in its tree object. A folder may have
// very many, and a comparison needs few of them as strings.
type rawEntry struct {
	name, id []byte
	mode     string
}

func (e rawEntry) entry() Entry {
	return Entry{Name: string(e.name), Mode: e.mode, ID: hex.EncodeToString(e.id)}
}

func (e rawEntry) isFile() bool { return e.mode == ModeFile || e.mode == ModeExecutable }

func (e rawEntry) same(other rawEntry) bool {
	return e.mode == other.mode && bytes.Equal(e.id, other.id)
}

// compareEntries is git's order, in which a folder's name ends in a slash.
func compareEntries(a, b rawEntry) int {
	n := min(len(a.name), len(b.name))
	if order := bytes.Compare(a.name[:n], b.name[:n]); order != 0 {
		return order
	}
	return cmp.Compare(a.byteAt(n), b.byteAt(n))
}

func (e rawEntry) byteAt(i int) byte {
	if i < len(e.name) {
		return e.name[i]
	} else if e.mode == ModeTree {
		return '/'
	}
	return 0
}

// A rawTree is a parsed tree object, in git's order.
type rawTree struct {
	entries []rawEntry
	raw     []byte
	flaw    error // why programs could disagree on what it holds
}

func parseRawTree(raw []byte, idSize int) (*rawTree, error) {
	tree := &rawTree{raw: raw, entries: make([]rawEntry, 0, len(raw)/(idSize+16))}
	for len(raw) > 0 {
		space, end := bytes.IndexByte(raw, ' '), bytes.IndexByte(raw, 0)
		if space < 1 || end < space || len(raw) < end+1+idSize || slices.ContainsFunc(raw[:space], notOctal) {
			return nil, errors.New("malformed tree")
		}
		e := rawEntry{name: raw[space+1 : end], id: raw[end+1 : end+1+idSize], mode: canonicalMode(raw[:space])}
		if tree.flaw == nil {
			tree.flaw = flawOf(tree.entries, e)
		}
		tree.entries, raw = append(tree.entries, e), raw[end+1+idSize:]
	}
	if tree.flaw != nil {
		slices.SortStableFunc(tree.entries, compareEntries)
	}
	return tree, nil
}

func notOctal(c byte) bool { return c < '0' || c > '7' }

// flawOf checks an entry against those before it. A forge may have git's own
// checks off, and git reads the first of two entries but checks out the second.
func flawOf(before []rawEntry, e rawEntry) error {
	if len(e.name) == 0 || string(e.name) == "." || string(e.name) == ".." || bytes.IndexByte(e.name, '/') >= 0 {
		return errors.New("has a name that no file can have")
	}
	if len(before) == 0 {
		return nil
	}
	order := compareEntries(before[len(before)-1], e)
	if order > 0 {
		return errors.New("is not sorted")
	}
	if order == 0 || e.mode == ModeTree && search(before, rawEntry{name: e.name}).mode != "" {
		return errors.New("has one name twice")
	}
	return nil
}

// search returns the entry that sorts as wanted does, or the zero entry.
func search(entries []rawEntry, wanted rawEntry) rawEntry {
	i := sort.Search(len(entries), func(i int) bool { return compareEntries(entries[i], wanted) >= 0 })
	if i < len(entries) && compareEntries(entries[i], wanted) == 0 {
		return entries[i]
	}
	return rawEntry{}
}

// Expect returns an error unless the object has the wanted type.
func (o Object) Expect(wanted string) error {
	if o.Type == wanted {
		return nil
	}
	return fmt.Errorf("object %s is a %s where a %s should be; check the repository with git fsck", o.ID, o.Type, wanted)
}
