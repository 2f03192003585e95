package hooks

import (
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/chain"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// precedents returns the approvals that trusted keys attest for this repository
// and that are not spent.
func (p *push) precedents(ctx context.Context, staged *git.Repo, in *facts.Input) (found boundary.Precedents, err error) {
	keys, err := p.b.TrustedAtForge(ctx)
	if err != nil || len(keys) == 0 {
		return found, err
	}
	objects := p.repo.Objects(ctx)
	defer objects.Close()
	there, err := chain.Read(objects, slices.Sorted(maps.Values(chain.Tips(p.refs.Tips))), keys)
	if err != nil {
		return found, err
	}
	for _, a := range p.arriving {
		// A chain only grows, so an approval that was used here before is in it.
		used := slices.ContainsFunc(there, func(b *attest.Attestation) bool {
			return b.Key == a.Key && b.Receipt == a.Receipt && b.Time.Equal(a.Time)
		})
		if !used && slices.Contains(keys, a.Key) && p.isAbout(a) {
			found.Arriving = append(found.Arriving, a)
		}
	}
	changed := map[text.Raw]bool{}
	for _, c := range in.Changes {
		changed[c.Path] = true
	}
	for _, a := range there {
		if !p.isAbout(a) || !slices.ContainsFunc(a.Guarded, func(g attest.Guarded) bool { return changed[g.Path] }) {
			continue
		}
		if standing, err := p.stands(ctx, staged, a, in.Update); err != nil {
			return found, err
		} else if standing {
			found.Standing = append(found.Standing, a)
		}
	}
	return found, nil
}

// stands reports whether an approved change waits to be merged: a branch has it,
// and the ref that is pushed has not had it yet. One that was deleted, or merged
// and undone, needs a new approval. So that a forge without a ledger can be
// given one, a review with attest stands as well while its commits are on no branch.
func (p *push) stands(ctx context.Context, staged *git.Repo, a *attest.Attestation, u *facts.Update) (bool, error) {
	if a.Type != "commit" {
		return false, nil
	}
	branches, err := p.repo.Containing(ctx, a.New, "refs/heads/")
	if err != nil || len(branches) == 0 {
		return err == nil && a.ReviewedAfterwards && a.New == u.New && p.stateless, err
	}
	shared, err := staged.ForkPoint(ctx, u.Base, u.New)
	if err == nil {
		shared, err = staged.ForkPoint(ctx, shared, a.New)
	}
	return shared != a.New, err
}

// isAbout reports whether an attestation names this repository. A client knows
// it by a URL that the forge may not, so the forge's name for it has to do.
func (p *push) isAbout(a *attest.Attestation) bool {
	named := strings.TrimSuffix(strings.ToLower(strings.Replace(string(a.Repository), "local:", "/", 1)), ".git")
	return a.Repository == boundary.PublicName(p.id) || strings.HasSuffix(named, "/"+strings.ToLower(p.name))
}
