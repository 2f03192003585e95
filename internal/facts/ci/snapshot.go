package ci

import (
	"slices"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/git"
)

// A snapshot is all the CI of one tree, with its jobs linked to each other and
// to the files that they run.
type snapshot struct {
	files    map[string]*file // by path; on GitLab each included file maps to its pipeline
	jobs     []*job
	runs     map[string][]run // by path
	known    map[string]bool  // the owners, runner labels and traits that some job has
	traced   int              // past maxTraced, runs is incomplete
	unread   map[string]bool  // the CI files that do not parse
	untraced string           // why runs is incomplete, if a file could not be looked into
	roots    []string         // the names at the top of the tree that it starts from
	depends  readSet

	recorded map[runKey]bool
	callees  map[*job][]callee
}

type runKey struct {
	path string
	run
}

type callee struct {
	call
	job *job
}

// rootNames returns the names at the top of a tree that hold CI.
func (v *view) rootNames() (names []string) {
	entries, err := v.tree.List("")
	v.fail(err)
	for _, entry := range entries {
		name := entry.Name
		if entry.Mode == git.ModeTree {
			name += "/workflows/x.yml"
		}
		isRoot, seen := v.rootKinds[name]
		if !seen {
			isRoot = match.Is(classify(name).kind, "workflow action pipeline config")
			if len(v.rootKinds) < maxTraced {
				v.rootKinds[name] = isRoot
			}
		}
		if isRoot {
			names = append(names, entry.Name)
		}
	}
	return names
}

// snapshot returns the CI of a tree. Most commits change none of the files that an
// earlier snapshot read, and then that snapshot is used again.
func (r *Reader) snapshot(tree git.Tree) (*snapshot, error) {
	if r.last != nil && r.lastTree == tree.ID {
		return r.last, nil
	}
	v := r.view(tree)
	roots := v.rootNames()
	i := slices.IndexFunc(r.recent, func(s *snapshot) bool { return slices.Equal(s.roots, roots) && v.hasSame(s.depends) })
	var s *snapshot
	if i >= 0 {
		s = r.recent[i]
		r.recent = slices.Delete(r.recent, i, i+1)
	} else {
		s = v.build(roots)
	}
	if v.err != nil {
		return nil, v.err
	}
	r.recent = slices.Insert(r.recent[:min(len(r.recent), maxSnapshots-1)], 0, s)
	r.last, r.lastTree = s, tree.ID
	return s, nil
}

func newSnapshot() *snapshot {
	return &snapshot{
		files: map[string]*file{}, runs: map[string][]run{}, known: map[string]bool{}, unread: map[string]bool{},
		recorded: map[runKey]bool{}, callees: map[*job][]callee{},
	}
}

func (v *view) build(roots []string) *snapshot {
	s := newSnapshot()
	v.limit, v.charged = maxTreeFiles*int(v.limits.CISize), map[cacheKey]bool{}
	for _, root := range roots {
		if v.stat(root, false).Mode == git.ModeTree {
			v.walk(root, func(name string) { v.load(s, classify(name)) })
		} else {
			v.load(s, classify(root))
		}
	}
	if v.link(s); v.exhausted() {
		s.traced = maxTraced + 1
	}
	s.roots, s.depends = roots, v.readSet
	return s
}

// load adds a file's jobs to the snapshot, if it has any, and returns the file.
func (v *view) load(s *snapshot, at knownPath) *file {
	f := s.files[at.path]
	if f != nil || parsers[at.kind] == nil {
		return f
	}
	if f = parsers[at.kind].load(v, s, at); f != nil {
		s.files[at.path], s.jobs = f, append(s.jobs, f.jobs...)
		if f.problem != nil {
			v.loadUnreadable(s, at.path)
		}
	}
	return f
}
