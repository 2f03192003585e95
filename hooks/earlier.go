package hooks

import (
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// earlierApprovals returns the approvals that trusted keys attest for this repository
// and that are not spent.
func (p *push) earlierApprovals(ctx context.Context, staged *git.Repo, in *facts.Input) (found provenance.EarlierApprovals, err error) {
	if found.Same, err = p.sameMerges(ctx, staged, in.Update); err != nil {
		return found, err
	}
	keys, err := p.b.Approvers().TrustedAtForge(ctx)
	if err != nil || len(keys) == 0 {
		return found, err
	}
	objects := p.repo.Objects(ctx)
	defer objects.Close()
	there, err := provenance.ReadChains(objects, slices.Sorted(maps.Values(provenance.ChainTips(p.refs.Tips))), keys)
	if err != nil {
		return found, err
	}
	for _, a := range p.arriving {
		// A chain only grows, so an approval that was used here before is in it.
		used := slices.ContainsFunc(there, func(b *attest.Attestation) bool { return sameApproval(a, b) })
		if !used && slices.Contains(keys, a.SignedBy()) && p.isAbout(a) {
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

// sameApproval reports whether two attestations are one, or carry one pass.
func sameApproval(a, b *attest.Attestation) bool {
	return b.SignedBy() == a.SignedBy() && b.Receipt == a.Receipt && b.Time.Equal(a.Time) || slices.ContainsFunc(a.Passes, func(p attest.Pass) bool {
		return slices.ContainsFunc(b.Passes, func(q attest.Pass) bool { return p.Nonce == q.Nonce })
	})
}

// sameMerges returns the held merges of other pushers that give what a person's
// merge gives. Whoever approved one of them may well be the one who merges now.
func (p *push) sameMerges(ctx context.Context, staged *git.Repo, u *facts.Update) ([]*ledger.Record, error) {
	if p.made != byMerge || p.actor.Agent || p.stateless {
		return nil, nil
	}
	tree, err := content(ctx, staged, git.RefUpdate{Ref: string(u.Ref), Old: u.Old, New: u.New}, p.made)
	if err != nil {
		return nil, err
	}
	held, err := p.b.Ledger().Records(ctx, ledger.Filter{States: []ledger.State{ledger.Held}, Door: doorName, Repo: p.id, Target: u.Ref})
	return slices.DeleteFunc(held, func(r *ledger.Record) bool {
		det, err := detailOf(r)
		return err != nil || det.Maker != byMerge || r.Actor == p.actor || r.From != u.Old || r.Content != tree
	}), err
}

// stands reports whether an approved change waits to be merged: a branch has it,
// and the ref that is pushed has not had it yet. One that was deleted, or merged
// and undone, needs a new approval. So that a forge without a ledger can be
// given one, a review with attest stands as well while its commits are on no branch.
func (p *push) stands(ctx context.Context, staged *git.Repo, a *attest.Attestation, u *facts.Update) (bool, error) {
	if a.Type != "commit" {
		return false, nil
	}
	holders := "refs/heads/"
	if a.Into != "" { // a pull request's head may be on a fork's branch
		if holders = string(a.Ref); a.Into != u.Ref {
			return false, nil
		}
	}
	branches, err := p.repo.Containing(ctx, a.New, holders)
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
	return slices.ContainsFunc(p.namesAt(a.Time), func(name repoName) bool {
		return a.Repository == ledger.PublicName(name.Record) || strings.HasSuffix(named, "/"+strings.ToLower(string(name.Forge)))
	})
}
