package pulls

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/text"
)

// A request is a pull request, with all that counts for it.
type request struct {
	*repository
	forge.PullRequest

	action    ledger.Action
	reviewers []string              // by their names on the approvers' list
	attested  []*attest.Attestation // by trusted keys, of this pull request and of its branch
}

func (repo *repository) read(ctx context.Context, pr forge.PullRequest) (r *request, err error) {
	if repo.tips[pr.Ref] != pr.Head || pr.Head == "" {
		return nil, fmt.Errorf("the forge's %s is not at its head yet", text.Line(pr.Ref))
	}
	r = &request{repository: repo, PullRequest: pr, action: ledger.Action{
		Kind: facts.KindPush, Repo: repo.name, Target: text.Raw(pr.Ref), Content: pr.Head, Into: text.Raw(repo.base),
		Actor: facts.Actor{Name: cmp.Or(repo.approver(pr.Author), pr.Author.Login, "unknown"), Agent: repo.isAgent(pr.Author)},
	}}
	if r.action.From, err = repo.mirror.ForkPoint(ctx, pr.Head, repo.baseTip()); err != nil {
		return nil, err
	}
	if r.attested, err = r.attestations(ctx); err != nil || pr.Number == 0 {
		return r, err
	}
	r.reviewers, err = r.reviews(ctx)
	return r, err
}

func (repo *repository) isAgent(u forge.User) bool {
	return u.Bot || repo.b.Settings().Forge.IsAgent(u.Login)
}

func (repo *repository) approver(u forge.User) string {
	return repo.b.Approvers().ByAccount(repo.forge.Account(u))
}

// reviews names the listed people who approve. An author never counts, not even
// the author of another pull request with this head, since the two share a status.
func (r *request) reviews(ctx context.Context) (names []string, err error) {
	approvals, err := r.forge.Approvals(ctx, r.PullRequest)
	if err != nil || len(approvals) == 0 {
		return nil, err
	}
	var own []forge.User
	if !r.b.Settings().Approval.SelfApproval {
		if own, err = r.forge.Pushers(ctx, r.PullRequest); err != nil {
			return nil, err
		}
	}
	for _, pr := range r.open {
		if pr.Head == r.Head {
			own = append(own, pr.Author)
		}
	}
	for _, u := range approvals {
		name := r.approver(u)
		if name != "" && !r.isAgent(u) && !slices.ContainsFunc(own, func(o forge.User) bool { return r.approver(o) == name }) {
			names = append(names, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// attestations reads the chains of the pull request and of its branch, in the
// repository and in the ledger. For an entry of the queue it reads those of all that are open.
func (r *request) attestations(ctx context.Context) (found []*attest.Attestation, err error) {
	keys, err := r.b.Approvers().TrustedAtForge(ctx)
	if err != nil {
		return nil, err
	}
	refs := []string{r.Ref}
	if r.Number == 0 {
		for _, pr := range r.open {
			refs = append(refs, pr.Ref)
		}
	} else if r.Fork == "" {
		refs = append(refs, "refs/heads/"+r.Branch)
	}
	var tips []string
	var bundles [][]byte
	for _, ref := range slices.Compact(slices.Sorted(slices.Values(refs))) {
		for _, key := range keys {
			chain := provenance.ChainRef(key, text.Raw(ref))
			kept, err := r.b.Ledger().Bundles(ctx, r.name, chain)
			if err != nil {
				return nil, err
			}
			tips, bundles = append(tips, r.tips[chain]), append(bundles, kept...)
		}
	}
	objects := r.mirror.Objects(ctx)
	defer objects.Close()
	if found, err = provenance.ReadChains(objects, tips, keys); err != nil {
		return nil, err
	}
	for _, bundle := range bundles {
		if a, err := attest.VerifyWith(bundle, keys...); err == nil && !slices.ContainsFunc(found, func(b *attest.Attestation) bool { return b.Receipt == a.Receipt }) {
			found = append(found, a)
		}
	}
	// Any writer can put a bundle of another ref or repository into a chain.
	return slices.DeleteFunc(found, func(a *attest.Attestation) bool {
		return !r.entry.Is(string(a.Repository)) || !slices.Contains(refs, string(a.Ref))
	}), err
}

// earlier returns the approvals that count again: the pull request's own, from
// before a rebase, and those of the pushes that brought its commits.
func (r *request) earlier(commits []facts.Commit) provenance.EarlierApprovals {
	found := provenance.EarlierApprovals{MergesNothing: true}
	for _, a := range r.attested {
		if a.Into == r.action.Into {
			found.Arriving = append(found.Arriving, a)
		} else if a.Into != "" || !slices.ContainsFunc(commits, func(c facts.Commit) bool { return c.ID == a.New }) {
			continue
		}
		found.Standing = append(found.Standing, a)
	}
	return found
}
