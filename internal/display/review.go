package display

import (
	"context"
	"slices"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// Landed writes the findings on commits that have landed already, with each
// change that a finding names. The rest may be a whole release, and is left to git.
func (p *Printer) Landed(ctx context.Context, repo *git.Repo, title string, in *facts.Input, findings []facts.Finding, limits config.Limits) error {
	p.line(bold, "%s", title)
	p.findings(findings)
	for _, c := range in.Changes {
		if !slices.ContainsFunc(findings, func(f facts.Finding) bool { return f.Path == c.Path && (f.Commit == c.Commit || c.Net) }) {
			continue
		}
		if i := slices.IndexFunc(in.Commits, func(commit facts.Commit) bool { return commit.ID == c.Commit }); i >= 0 {
			p.section("commit " + text.Short(c.Commit) + ", by " + in.Commits[i].Author + ": " + in.Commits[i].Subject)
		} else {
			p.section("the net change")
		}
		err := change.Hunks(ctx, repo, []change.File{FileOf(c)}, change.Options{Limits: limits}, func(d change.FileDiff) error {
			p.file(d)
			return p.Flush()
		})
		if err != nil {
			return err
		}
	}
	p.line(plain, "")
	return nil
}
