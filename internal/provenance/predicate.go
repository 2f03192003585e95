package provenance

import (
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// NewPredicate says what was judged. The caller adds on whose authority it landed.
func NewPredicate(repo text.Raw, in *facts.Input, findings []facts.Finding) *attest.Predicate {
	p := &attest.Predicate{
		Repository: ledger.PublicName(repo), Actor: in.Actor, Findings: findings,
		Commits: []string{}, Guarded: guardedChanges(in, findings), Labels: []string{}, Approvers: []attest.Approver{},
	}
	if u := in.Update; u != nil {
		p.Ref, p.Old, p.New, p.Type = u.Ref, u.Old, u.New, u.Type
	}
	if in.Task != nil {
		p.Confined, p.Sandbox, p.Labels = in.Task.Confined, in.Task.Sandbox, in.Task.Labels
	}
	for _, commit := range in.Commits {
		p.Commits = append(p.Commits, commit.ID)
	}
	return p
}

// guardedChanges returns the changes to the paths that findings name.
func guardedChanges(in *facts.Input, findings []facts.Finding) []attest.Guarded {
	named, guarded := map[text.Raw]bool{}, []attest.Guarded{}
	for _, f := range findings {
		named[f.Path] = true
	}
	for _, c := range in.Changes {
		if named[c.Path] {
			guarded = append(guarded, attest.Guarded{
				Path: c.Path, Commit: c.Commit, Net: c.Net,
				OldMode: c.OldMode, OldBlob: c.OldBlob, NewMode: c.NewMode, NewBlob: c.NewBlob,
			})
		}
	}
	return guarded
}

// ChangeKeys names the guarded changes of an action, for its passes.
func ChangeKeys(in *facts.Input, findings []facts.Finding) (keys []string) {
	for _, g := range guardedChanges(in, findings) {
		keys = append(keys, g.Key())
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// PublicPasses keeps the passes that an attestation carries: people's, but for
// those of version 1, which may hold a local path and say nothing by themselves.
func PublicPasses(passes []attest.Pass) []attest.Pass {
	return slices.DeleteFunc(slices.Clone(passes), func(p attest.Pass) bool { return p.Role == attest.RolePolicy || p.Version == 1 })
}
