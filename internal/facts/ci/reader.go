// Package ci says what a change means to continuous integration. It reads
// the workflows of GitHub, Gitea and Forgejo, their actions, and GitLab's
// pipelines into one model of jobs, works out which jobs are privileged and
// which files they run, and compares that before and after. Other systems are
// known by path. It gives facts and no verdict.
package ci

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
)

const (
	maxSnapshots   = 8
	maxCachedBytes = 48 << 20
	maxTreeFiles   = 8 // all that a tree's jobs read may be as large as this many of the largest CI file
)

// A Reader annotates changes. It caches by object id, so give one all the
// commits of a range. It is safe for concurrent use.
type Reader struct {
	limits config.Limits

	mu          sync.Mutex
	parsed      map[cacheKey]cacheEntry
	parsedBytes int
	rootKinds   map[string]bool
	recent      []*snapshot
	last        *snapshot
	lastTree    string
}

// spare holds Readers between pushes, whose CI files seldom differ.
var spare sync.Pool

// Release lets a later NewReader have what r has cached. Do not use r afterwards.
func (r *Reader) Release() { spare.Put(r) }

// NewReader returns a Reader that keeps to the limits on CI files.
func NewReader(limits config.Limits) *Reader {
	if r, ok := spare.Get().(*Reader); ok && r.limits == limits {
		return r
	}
	return &Reader{limits: limits, parsed: map[cacheKey]cacheEntry{}, rootKinds: map[string]bool{}}
}

// Annotate sets CI on each change that is to a CI file, or to what a job runs.
// The changes are some or all of those between the two trees. A file that
// cannot be understood is a fact; an error means that git could not be read.
func (r *Reader) Annotate(before, after git.Tree, changes []facts.Change) error {
	if len(changes) == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c := comparison{before: r.view(before), after: r.view(after), changes: changes, sources: map[string]bool{}}
	var err error
	if c.old, err = r.snapshot(before); err == nil {
		c.new, err = r.snapshot(after)
	}
	for i := 0; i < len(changes) && err == nil; i++ {
		changes[i].CI = c.describe(string(changes[i].Path))
		if err = c.before.err; err == nil {
			err = c.after.err
		}
	}
	if err != nil {
		return fmt.Errorf("cannot read the CI configuration: %w", err)
	}
	return nil
}

// A comparison is the CI of two trees.
type comparison struct {
	before, after *view
	old, new      *snapshot
	changes       []facts.Change
	quoted        []string        // the files that the facts in hand take names from
	changed       map[string]bool // made at first use
	moves         map[string]string
	sources       map[string]bool // by build folder: whether its sources change
	pairs         map[[2]*file][]pair
}

func (c *comparison) describe(name string) *facts.CI {
	at := classify(name)
	for _, s := range []*snapshot{c.old, c.new} {
		if f := s.files[name]; f != nil {
			at.system, at.kind = f.system, f.kind
		}
	}
	runBy, traits := c.runBy(name)
	bundle, switches := c.bundle(name), c.switches(name)
	untraced := cmp.Or(c.new.blind, c.old.blind)
	if c.new.traced > maxTraced || c.old.traced > maxTraced {
		untraced = "the repository's jobs run too much to tell whether they run this file"
	}
	if at.kind == kindFile && len(runBy) == 0 && bundle == nil && switches == "" && untraced == "" {
		return nil
	}
	ci := &facts.CI{
		System: at.system, Kind: at.kind, Edit: "other", Switches: switches,
		Traits: traits, RunBy: runBy, Bundle: bundle,
	}
	switch at.kind {
	case kindWorkflow, kindAction, kindPipeline:
		c.describeJobs(ci, at)
	case kindConfig, kindRelease, kindService:
		c.describeSettings(ci, at)
	}
	ci.Unreadable = cmp.Or(ci.Unreadable, untraced)
	c.scrub(ci, name)
	return ci
}

func explain(problem error) string {
	if problem == nil {
		return ""
	}
	return problem.Error()
}

// fileIn returns a CI file with its jobs linked, or an empty one. A file that
// nothing in the snapshot leads to, such as an action for others, stands alone.
func fileIn(s *snapshot, v *view, at place) *file {
	f := s.files[at.path]
	if f == nil && (at.kind != kindPipeline || classify(at.path).kind == kindPipeline) {
		alone := newSnapshot()
		f = v.load(alone, at)
		v.link(alone)
	}
	if f == nil {
		return &file{}
	}
	return f
}

func (c *comparison) describeJobs(ci *facts.CI, at place) {
	old, now := fileIn(c.old, c.before, at), fileIn(c.new, c.after, at)
	ci.WasUnreadable, ci.Unreadable = explain(old.problem), explain(now.problem)
	if at.kind == kindPipeline {
		c.describePipeline(ci, at.path, old, now)
		return
	}
	if old.sum == now.sum && old.path == now.path && old.problem == nil && now.problem == nil {
		ci.Edit = "none"
		return
	}
	if other := c.moved(at.path); other != "" && old.path == "" {
		old = c.old.files[other]
	} else if other != "" {
		return // the new path tells the story
	}
	if now.problem != nil && len(now.jobs) == 0 {
		return // nothing is known, so no job is known to be gone
	}
	for _, p := range pairJobs(old.jobs, now.jobs) {
		if change, differs := c.jobChange(p, at.path); differs {
			ci.Jobs = append(ci.Jobs, change)
		}
	}
}

// moved returns the other path of a workflow that the change renames.
func (c *comparison) moved(name string) string {
	if c.moves != nil {
		return c.moves[name]
	}
	c.moves = map[string]string{}
	gone := map[string]string{} // paths, by the ids of their jobs
	ids := func(f *file) (all string) {
		for _, j := range f.jobs {
			all = digest(all, strings.ToLower(j.ID))
		}
		return digest(f.system, all)
	}
	for _, adding := range []bool{false, true} {
		for _, change := range c.changes {
			path := string(change.Path)
			old, now := c.old.files[path], c.new.files[path]
			if !adding && now == nil && old != nil && old.kind == kindWorkflow && old.problem == nil {
				gone[ids(old)] = path
			} else if adding && old == nil && now != nil && now.kind == kindWorkflow && gone[ids(now)] != "" {
				c.moves[path], c.moves[gone[ids(now)]] = gone[ids(now)], path
				delete(gone, ids(now))
			}
		}
	}
	return c.moves[name]
}

// describePipeline gives a file the jobs of its GitLab pipeline that it has a
// hand in. A job that differs through no changed file of its own, as when an
// include is dropped, goes to every changed file that both trees include.
func (c *comparison) describePipeline(ci *facts.CI, name string, old, now *file) {
	if c.changed == nil {
		c.changed, c.pairs = map[string]bool{}, map[[2]*file][]pair{}
		for _, change := range c.changes {
			c.changed[string(change.Path)] = true
		}
	}
	inBoth := old.path != "" && now.path != ""
	if old.path == "" && c.old.files[now.path] != nil { // newly included
		old = c.old.files[now.path]
	} else if now.path == "" && c.new.files[old.path] != nil {
		now = c.new.files[old.path]
	}
	if now.problem != nil && len(now.jobs) == 0 {
		ci.Unreadable = explain(now.problem)
		return
	}
	key := [2]*file{old, now}
	if c.pairs[key] == nil {
		c.pairs[key] = pairJobs(old.jobs, now.jobs)
	}
	for _, p := range c.pairs[key] {
		var sources []string
		for _, j := range []*job{p.old, p.new} {
			if j != nil {
				sources = append(sources, j.sources...)
			}
		}
		if slices.Contains(sources, name) || inBoth && !slices.ContainsFunc(sources, func(s string) bool { return c.changed[s] }) {
			if change, differs := c.jobChange(p, name); differs {
				ci.Jobs = append(ci.Jobs, change)
			}
		}
	}
	if len(ci.Jobs) == 0 && ci.Unreadable == "" {
		ci.Edit = "none"
	}
}
