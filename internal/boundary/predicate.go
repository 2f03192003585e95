package boundary

import (
	"path/filepath"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// newPredicate says what was judged. The caller adds on whose authority it landed.
func newPredicate(repo text.Raw, in *facts.Input, findings []facts.Finding) *attest.Predicate {
	p := &attest.Predicate{
		Repository: PublicName(repo), Actor: in.Actor, Findings: findings,
		Commits: []string{}, Guarded: []attest.Guarded{}, Labels: []string{}, Approvers: []attest.Approver{},
	}
	if u := in.Update; u != nil {
		p.Ref, p.Old, p.New, p.Type = u.Ref, u.Old, u.New, u.Type
	}
	if in.Task != nil {
		p.Confined, p.Labels = in.Task.Confined, in.Task.Labels
	}
	for _, commit := range in.Commits {
		p.Commits = append(p.Commits, commit.ID)
	}
	guarded := map[text.Raw]bool{}
	for _, f := range findings {
		guarded[f.Path] = true
	}
	for _, c := range in.Changes {
		if guarded[c.Path] {
			p.Guarded = append(p.Guarded, attest.Guarded{
				Path: c.Path, Commit: c.Commit, Net: c.Net,
				OldMode: c.OldMode, OldBlob: c.OldBlob, NewMode: c.NewMode, NewBlob: c.NewBlob,
			})
		}
	}
	return p
}

// PublicName is a repository's name in an attestation, which gives away no local path.
func PublicName(repo text.Raw) text.Raw {
	dir := string(repo)
	if !filepath.IsAbs(dir) {
		return repo
	}
	if filepath.Base(dir) == ".git" {
		dir = filepath.Dir(dir)
	}
	return text.Raw("local:" + filepath.Base(dir))
}
