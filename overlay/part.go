package overlay

import (
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/gitstate"
)

// deletionsRule names one of the deletions that it minds, and means them all.
const deletionsRule = "mass-deletion"

// A part is some of a task's changes.
type part struct {
	files map[string]bool
	git   bool
}

func everything(s *stage) part {
	p := part{files: map[string]bool{}, git: true}
	p.add(s, func(entry) bool { return true })
	return p
}

// has reports whether a path, or a folder above it, is in the part.
func (p part) has(name string) bool {
	for ; name != "." && !p.files[name]; name = path.Dir(name) {
	}
	return name != "."
}

// add adds the entries that pass a test, and reports whether any was new.
func (p part) add(s *stage, which func(entry) bool) (grew bool) {
	for _, e := range s.Areas[0].Entries {
		if !p.has(string(e.Path)) && which(e) {
			p.files[string(e.Path)], grew = true, true
		}
	}
	return grew
}

// isStaged reports whether git's state has a change of one of the part's files, and so cannot go without it.
func (p part) isStaged(s *stage) bool {
	return slices.ContainsFunc(s.Repos, func(r *repoChange) bool {
		return slices.ContainsFunc(r.Moves, func(m git.Move) bool {
			return strings.HasPrefix(string(m.Key), git.KeyIndex) && p.has(gitstate.PlaceOf(string(r.Path), string(m.Key)))
		})
	})
}

// widen adds what some findings are about. It always adds something, and in the end everything.
func (p *part) widen(s *stage, findings []facts.Finding) {
	named, deletions := part{files: map[string]bool{}}, false
	for _, f := range findings {
		if f.Verdict != facts.Allow {
			named.files[string(f.Path)], deletions = true, deletions || f.Rule == deletionsRule
		}
	}
	hasGit := slices.ContainsFunc(s.Repos, func(r *repoChange) bool { return len(r.Moves) > 0 || r.Stranded })
	switch {
	case p.add(s, func(e entry) bool { return named.has(string(e.Path)) || deletions && e.New == nil && !e.Ignored }):
	case hasGit && !p.git:
		p.git = true
	default:
		*p = everything(s)
	}
}
