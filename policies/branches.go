package policies

import (
	"slices"

	"example.com/git-escrow/internal/text/glob"
)

// ProtectedBranches returns the operator's and the repository's protected_branches.
func (p *Policy) ProtectedBranches() []string {
	return slices.Concat(p.settings.ProtectedBranches, p.repository.settings.ProtectedBranches)
}

// ProtectsBranch reports whether either list has a branch, or cannot be read.
func (p *Policy) ProtectsBranch(name string) bool {
	return slices.ContainsFunc([][]string{p.settings.ProtectedBranches, p.repository.settings.ProtectedBranches}, func(written []string) bool {
		list, err := glob.Names(written)
		return err != nil || list.Match(name)
	})
}
