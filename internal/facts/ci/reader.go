// Package ci says what a change means to continuous integration. It reads
// the workflows of GitHub, Gitea and Forgejo, their actions, and GitLab's
// pipelines into one model of jobs, works out which jobs are privileged and
// which files they run, and compares that before and after. Other systems are
// known by path. It gives facts and no verdict.
package ci

import (
	"cmp"
	"fmt"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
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
	if at.kind == kindAction && match.Part("/"+name, "/testdata/ /test-data/ /fixtures/ /__fixtures__/") { // unless a job calls it
		at = knownPath{name, "", kindFile}
	}
	for _, s := range []*snapshot{c.old, c.new} {
		if f := s.files[name]; f != nil {
			at.system, at.kind = f.system, f.kind
		}
	}
	runBy, traits, reached := c.runBy(name)
	bundle, switches := c.bundle(name), c.switches(name)
	untraced := cmp.Or(c.new.untraced, c.old.untraced)
	if c.new.traced > maxTraced || c.old.traced > maxTraced {
		untraced = "the repository's jobs run too much to tell whether they run this file"
	}
	if at.kind == kindFile && len(runBy) == 0 && bundle == nil && switches == "" && untraced == "" {
		return nil
	}
	ci := &facts.CI{
		System: at.system, Kind: at.kind, Edit: "other", Switches: switches,
		Traits: traits, RunBy: runBy, Reach: reached, Bundle: bundle,
	}
	if p := parsers[at.kind]; p != nil {
		p.describe(c, ci, at)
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
