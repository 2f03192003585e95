package git

import (
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
)

// ErrTooManyPaths means that comparisons have met more paths than their limit.
var ErrTooManyPaths = errors.New("too many paths")

const (
	maxTreeDepth = 2048 // as in git 2.43 and later
	// A path that is longer than this counts as several.
	usualPathBytes = 512
	// A comparison may pass this many folders for each path that it may report.
	foldersPerPath = 4
)

// A Difference is a path at which two trees differ. An absent entry is zero. A
// file that becomes a folder is one deletion and some additions.
type Difference struct {
	Path          string
	Before, After Entry
	// Others are the path's entries in the comparison's other trees.
	Others []Entry
	// Fresh is where the part of Path starts that the earlier tree lacks.
	Fresh int
	// Twin is another path of the later tree that folds as Path's new part does.
	Twin string
}

// A Comparison names the trees to compare, by id. "" is the empty tree.
type Comparison struct {
	Before, After string
	Others        []string
	// Skip, if set, leaves out a differing file or a whole folder.
	Skip func(before, after Entry, others []Entry) bool
}

// A Comparer compares trees. It reads the objects themselves, so no attribute
// or setting can hide a path, and only the folders that differ.
type Comparer struct {
	// Fold, if set, gives the form in which two names are twins.
	Fold func(name string) string

	objects *Objects
	left    *budget
	huge    bool // it has met a folder so large that reading ahead would read it twice
}

// A budget is what is left of a limit.
type budget struct{ paths, folders atomic.Int64 }

// Comparer returns a Comparer that reports at most limit paths in all.
func (o *Objects) Comparer(limit int) *Comparer {
	c := &Comparer{objects: o, left: &budget{}}
	c.Allow(limit)
	return c
}

// Allow starts the count of paths afresh.
func (c *Comparer) Allow(limit int) {
	c.left.paths.Store(int64(limit))
	c.left.folders.Store(foldersPerPath * int64(min(limit, 1<<28)))
}

// CountWith makes c count its paths with another's, which may be in use by another goroutine.
func (c *Comparer) CountWith(other *Comparer) { c.left = other.left }

// spend counts a path, and reports whether the limit had room for it.
func spend(left *atomic.Int64, path string) bool {
	return left.Add(-int64(1+len(path)/usualPathBytes)) >= 0
}

// Compare returns the files, links and submodules that differ, and each empty
// folder that is new, in git's order. A later tree that git's own checks would
// refuse as ambiguous is an error.
func (c *Comparer) Compare(trees Comparison) ([]Difference, error) {
	if trees.Before == trees.After {
		return nil, nil
	}
	w := &treeWalk{Comparer: c, skip: trees.Skip}
	err := w.folder(place{fresh: -1}, append([]string{trees.Before, trees.After}, trees.Others...))
	return w.found, err
}

type treeWalk struct {
	*Comparer
	skip  func(before, after Entry, others []Entry) bool
	found []Difference
}

// A place is a folder on the way down.
type place struct {
	prefix string // its path and a slash
	depth  int
	fresh  int // -1 while the earlier tree has it
	twin   string
}

// folder compares ids[0] with ids[1]. The other trees follow them.
func (w *treeWalk) folder(at place, ids []string) error {
	if !spend(&w.left.folders, at.prefix) {
		return ErrTooManyPaths
	} else if at.depth > maxTreeDepth {
		return fmt.Errorf("tree %s lies more than %d folders deep", ids[1], maxTreeDepth)
	}
	trees, err := w.objects.loadTrees(ids)
	if err != nil {
		return err
	}
	if flaw := trees[1].flaw; flaw != nil {
		return fmt.Errorf("tree %s %w; make the commit again with git itself", ids[1], flaw)
	}
	twins := &caseClashFinder{fold: w.Fold, entries: trees[1].entries}
	for before, after := range differing(trees[0], trees[1]) {
		if err := w.entry(at, before, after, trees[2:], twins); err != nil {
			return err
		}
	}
	return nil
}

// differing yields the entries in which two trees differ. An absent one is zero.
func differing(earlier, later *rawTree) iter.Seq2[rawEntry, rawEntry] {
	return func(yield func(before, after rawEntry) bool) {
		for before, after := earlier.entries, later.entries; len(before)+len(after) > 0; {
			var a, b rawEntry
			switch {
			case len(before) == 0 || len(after) > 0 && compareEntries(before[0], after[0]) > 0:
				b, after = after[0], after[1:]
			case len(after) == 0 || compareEntries(before[0], after[0]) < 0:
				a, before = before[0], before[1:]
			default:
				a, b, before, after = before[0], after[0], before[1:], after[1:]
			}
			if !a.same(b) && !yield(a, b) {
				return
			}
		}
	}
}

func (w *treeWalk) entry(at place, before, after rawEntry, others []*rawTree, twins *caseClashFinder) error {
	named := after
	if after.mode == "" {
		named = before
	}
	d := Difference{Path: at.prefix + string(named.name), Before: before.entry(), After: after.entry(), Fresh: at.fresh, Twin: at.twin}
	for _, tree := range others {
		d.Others = append(d.Others, search(tree.entries, named).entry())
	}
	if w.skip != nil && w.skip(d.Before, d.After, d.Others) {
		return nil
	}
	if before.mode == "" {
		if d.Fresh < 0 {
			d.Fresh = len(at.prefix)
		}
		if twin := twins.of(after.name); twin != "" {
			d.Twin = at.prefix + twin
		}
	}
	if named.mode == ModeTree {
		ids, count := []string{d.Before.ID, d.After.ID}, len(w.found)
		for _, other := range d.Others {
			ids = append(ids, other.ID)
		}
		err := w.folder(place{d.Path + "/", at.depth + 1, d.Fresh, d.Twin}, ids)
		if err != nil || before.mode != "" || len(w.found) > count || d.After.ID != emptyTree(d.After.ID) {
			return err
		}
	}
	if d.Fresh < 0 {
		d.Fresh = len(d.Path)
	}
	if !spend(&w.left.paths, d.Path) {
		return ErrTooManyPaths
	}
	w.found = append(w.found, d)
	return nil
}

// A caseClashFinder folds a folder's names once, and only if one is new.
type caseClashFinder struct {
	fold    func(string) string
	entries []rawEntry
	names   map[string][2]string // the last two of each folded form
}

func (t *caseClashFinder) of(name []byte) string {
	if t.fold == nil || len(t.entries) < 2 {
		return ""
	}
	if t.names == nil {
		t.names = make(map[string][2]string, len(t.entries))
		for _, e := range t.entries {
			name := string(e.name)
			folded := t.fold(name)
			t.names[folded] = [2]string{name, t.names[folded][0]}
		}
	}
	pair := t.names[t.fold(string(name))]
	if pair[0] == string(name) {
		return pair[1]
	}
	return pair[0]
}

// emptyTree returns the id of the empty tree in the format of another id.
func emptyTree(like string) string {
	if len(like) == 64 {
		return "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"
	}
	return "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
}
