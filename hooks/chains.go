package hooks

import (
	"context"
	"errors"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// checkChains lets a push only add validly signed bundles to refs/escrow/, within
// the limits, and with no text that the policy would stop in a file.
func (p *push) checkChains(ctx context.Context) error {
	if len(p.chains) == 0 {
		return nil
	}
	limits := p.b.Settings().Limits
	if err := checkSize(p.quarantine, limits.PushSize); err != nil {
		return err
	}
	objects := p.quarantined().Objects(ctx)
	defer objects.Close()
	checker := provenance.ChainChecker{Objects: objects, Limits: limits, Tips: p.refs.Tips}
	for _, u := range p.chains {
		added, err := checker.Check(u.Ref, u.Old, u.New)
		if errors.As(err, new(*config.LimitError)) {
			return err
		} else if err != nil {
			return refusef("%q holds attestations: %w", u.Ref, err)
		}
		for _, addition := range added {
			if err := p.judgeSecrets(ctx, u.Ref, addition); err != nil {
				return err
			}
			p.arriving = append(p.arriving, addition.Attestation)
		}
	}
	return nil
}

// judgeSecrets asks the operator's policy about the secrets in a bundle, as about
// those in a file. A chain cannot wait for a person, so a hold refuses it too.
func (p *push) judgeSecrets(ctx context.Context, ref string, addition provenance.Addition) error {
	if len(addition.Secrets) == 0 {
		return nil
	}
	change := facts.Change{Path: text.Raw(ref), Folded: ref, Commit: addition.Commit, Status: "added", Secrets: addition.Secrets}
	decision, err := p.b.Judge(ctx, &facts.Input{Kind: facts.KindPush, Actor: p.actor, Changes: []facts.Change{change}}, nil)
	var found []string
	for _, f := range decision.Findings {
		if f.Line = 0; f.Path == change.Path {
			found = append(found, f.String())
		}
	}
	if len(found) > 0 {
		return refusef("an attestation cannot be published: %s", strings.Join(found[:min(len(found), 3)], "; "))
	}
	return err
}
