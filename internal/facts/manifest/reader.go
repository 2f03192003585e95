// Package manifest reads the files that tools run or obey without being asked:
// package manifests, lockfiles, build scripts, and the settings of editors,
// agents and git. It says what a change does to their meaning, and gives no verdict.
package manifest

import (
	"errors"
	"fmt"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

const (
	lockfileSizeFactor = 8       // a lockfile may be this many times limits.ci_size
	maxEntries         = 20_000  // of one change
	maxCachedItems     = 200_000 // over all cached files
)

// A Reader annotates changes. It is for one goroutine at a time.
type Reader struct {
	limit  int64
	cache  map[version]reading
	cached int
	names  map[version][]string // the paths that a file names
}

// A version is one content of one path, read for one role.
type version struct{ path, role, blob string }

// A reading is the meaning of a version, or why it has none.
type reading struct {
	items      map[string]item
	unreadable string
}

// NewReader returns a Reader that remembers what it read, by object id.
func NewReader(limits config.Limits) *Reader {
	return &Reader{limit: int64(limits.CISize), cache: map[version]reading{}, names: map[version][]string{}}
}

// Annotate fills in the Manifest of each change that has one. The changes lead
// from before to after, and have their other facts already. A file that cannot
// be parsed is a fact; an error means that the repository could not be read.
func (r *Reader) Annotate(before, after git.Tree, changes []facts.Change) error {
	if len(changes) == 0 {
		return nil
	}
	around, err := r.scanTree(after)
	for i := 0; i < len(changes) && err == nil; i++ {
		err = r.annotate(before, around, &changes[i])
	}
	return err
}

func (r *Reader) annotate(before git.Tree, around *treeContext, change *facts.Change) error {
	kind, err := around.kindOf(change)
	if err != nil {
		return err
	}
	m := facts.Manifest{Role: kind.role}
	if change.Binary && isFile(change.NewMode) {
		start, err := around.tree.Peek(change.NewBlob, sniffSize)
		if err != nil {
			return err
		}
		m.Format = sniff(start)
	}
	if kind.read != nil {
		if m.Entries, m.Unreadable, err = r.compare(before, around.tree, kind, change); err != nil {
			return err
		}
	}
	if m.Role != "" || m.Format != "" {
		change.Manifest = &m
	}
	return nil
}

// compare takes an old side that cannot be read as empty, so all of the new side is new.
func (r *Reader) compare(before, after git.Tree, kind fileKind, change *facts.Change) (entries []facts.Entry, unreadable string, err error) {
	old, err := r.read(before, kind, string(change.Path), change.OldMode, change.OldBlob)
	if err != nil {
		return nil, "", err
	}
	current, err := r.read(after, kind, string(change.Path), change.NewMode, change.NewBlob)
	if err != nil || current.unreadable != "" {
		return nil, current.unreadable, err
	}
	if entries = difference(old.items, current.items); len(entries) > maxEntries {
		return nil, fmt.Sprintf("it changes in more than %d ways", maxEntries), nil
	}
	if len(change.Secrets) > 0 {
		// It may be a value that the task read, which no format would mask.
		for i := range entries {
			entries[i].Old, entries[i].New = "", ""
		}
	}
	return entries, "", nil
}

func (r *Reader) read(tree git.Tree, kind fileKind, path, mode, blob string) (reading, error) {
	if !isFile(mode) {
		return reading{}, nil
	}
	key := version{path, kind.role + mode, blob}
	if known, ok := r.cache[key]; ok {
		return known, nil
	}
	limit := r.limit
	if kind.role == roleLockfile {
		limit *= lockfileSizeFactor
	}
	content, err := tree.ReadBlob(blob, limit)
	if errors.Is(err, git.ErrTooLarge) {
		return reading{unreadable: fmt.Sprintf("it is larger than %s, which limits.ci_size sets", config.Size(limit))}, nil
	} else if err != nil {
		return reading{}, err
	}
	result := interpret(kind, path, mode, content)
	if r.cached += len(result.items) + 1; r.cached > maxCachedItems {
		clear(r.cache)
		r.cached = len(result.items)
	}
	r.cache[key] = result
	return result, nil
}

func interpret(kind fileKind, path, mode string, content []byte) reading {
	f := &file{path: path, mode: mode, content: text.Normalize(content), items: map[string]item{}}
	if err := kind.read(f); err != nil {
		return reading{unreadable: err.Error()}
	}
	if f.full() {
		return reading{unreadable: "it has too many entries"}
	}
	return reading{items: f.items}
}

func isFile(mode string) bool { return mode == git.ModeFile || mode == git.ModeExecutable }
