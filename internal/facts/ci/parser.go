package ci

import "example.com/git-escrow/internal/facts"

// A parser knows the files of one CI system. To add a system, give its paths a kind
// in policies/data/guarded_paths.txt, and that kind a parser here.
type parser interface {
	// load reads a file into jobs. It returns nil if the file is missing, or is not made of jobs.
	load(v *view, s *snapshot, at knownPath) *file
	// describe notes in ci how the file differs between two trees.
	describe(c *comparison, ci *facts.CI, at knownPath)
}

var parsers = map[string]parser{
	kindWorkflow: github{}, kindAction: github{}, kindPipeline: gitlab{},
	kindConfig: otherCI{}, kindRelease: toolSettings{}, kindService: toolSettings{},
}

// bothFiles returns a file's old and new form, and notes in ci why either cannot be read.
func (c *comparison) bothFiles(ci *facts.CI, at knownPath) (old, now *file) {
	old, now = fileIn(c.old, c.before, at), fileIn(c.new, c.after, at)
	ci.WasUnreadable, ci.Unreadable = explain(old.problem), explain(now.problem)
	return old, now
}

// fileIn returns a CI file with its jobs linked, or an empty one. A file that
// nothing in the snapshot leads to, such as an action for others, stands alone.
func fileIn(s *snapshot, v *view, at knownPath) *file {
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
