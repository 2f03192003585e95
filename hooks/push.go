package hooks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// A push is what one run of a hook knows.
type push struct {
	b     *boundary.Boundary
	forge forge
	repo  *git.Repo
	name  string   // what the forge calls the repository
	id    text.Raw // what records call it
	actor facts.Actor
	made  author

	updates    []git.RefUpdate // without the forge's internal refs and the chains
	chains     []git.RefUpdate
	internal   []git.RefUpdate
	options    []string // an agent's push options
	quarantine []string
	stateless  bool
	audits     bool // nothing of it is refused

	identity identity
	parent   *parent // of a fork
	judged   judgedPush
	foreign  bool // it brings a history from its first commit

	refs       *git.RefTable
	logAtStart string                // the ledger's checkpoint before refs was read
	arriving   []*attest.Attestation // those that the push adds to the chains
	policy     map[string][]byte
	landed     bool         // the hook is post-receive
	fill       func() error // makes the stage, for a push that has to wait
}

func (p *push) door() door { return door{b: p.b, running: p} }

// pushOf returns the push whose hook is running, if it has the update.
func (d door) pushOf(det detail, u git.RefUpdate) *push {
	if p := d.running; p != nil && p.repo.Dir == string(det.GitDir) && slices.Contains(p.updates, u) {
		return p
	}
	return nil
}

// sort files each update under its kind.
func (p *push) sort(updates []git.RefUpdate) {
	for _, u := range updates {
		switch {
		case p.forge.isInternal(u.Ref):
			p.internal = append(p.internal, u)
		case strings.HasPrefix(u.Ref, provenance.ChainPrefix):
			p.chains = append(p.chains, u)
		default:
			p.updates = append(p.updates, u)
		}
	}
}

// checkClaims reads the real refs, and drops the updates that change nothing.
func (p *push) checkClaims(ctx context.Context) (err error) {
	names := []string{provenance.ChainPrefix}
	for _, u := range p.updates {
		names = append(names, u.Ref)
	}
	if p.refs, err = p.repo.RefTable(ctx, names...); err != nil {
		return err
	}
	for _, u := range slices.Concat(p.updates, p.chains) {
		if err := checkClaim(u, p.refs); err != nil {
			return err
		}
	}
	idle := func(u git.RefUpdate) bool { return u.Old == u.New }
	p.updates, p.chains = slices.DeleteFunc(p.updates, idle), slices.DeleteFunc(p.chains, idle)
	return nil
}

// quarantined returns the repository with the pushed objects where git has put them.
func (p *push) quarantined() *git.Repo {
	repo := p.repo
	for _, dir := range p.quarantine {
		repo = repo.WithObjects(dir)
	}
	return repo
}

// proposals returns one for each update, from the stage with that name.
func (p *push) proposals(ctx context.Context, stage string) ([]boundary.Proposal, error) {
	var unit []boundary.Proposal
	for _, u := range p.updates {
		bound, err := content(ctx, p.quarantined(), u, p.made)
		if err != nil {
			return nil, err
		}
		det, err := json.Marshal(detail{Version: detailVersion, GitDir: text.Raw(p.repo.Dir), RepoID: p.identity.ID, Name: text.Raw(p.name), New: u.New, Maker: p.made})
		if err != nil {
			return nil, err
		}
		unit = append(unit, boundary.Proposal{
			Action:     ledger.Action{Kind: facts.KindPush, Actor: p.actor, Repo: p.id, Target: text.Raw(u.Ref), From: u.Old, Content: bound, With: p.options},
			ReplaceKey: fmt.Sprintf("%q %q %q", p.actor.Name, p.id, u.Ref), Stage: stage, Detail: det,
		})
	}
	return unit, nil
}

// recognize finds out which repository this is, under whatever name, and whose fork.
func (p *push) recognize(ctx context.Context) (err error) {
	if len(p.updates) == 0 || !keepsFiles(p.forge.name) {
		return nil
	}
	if p.identity, err = identify(ctx, p.b.Home(), p.repo.Dir); err != nil {
		return err
	}
	if err := p.followName(ctx); err != nil {
		return err
	}
	return p.lookUpParent(ctx)
}

// describe reads the facts of an update, and the policy on the default branch.
func (p *push) describe(ctx context.Context, staged *git.Repo, u git.RefUpdate) (*boundary.Prepared, error) {
	inherited, err := p.inherited(ctx, staged, u)
	if err != nil {
		return nil, err
	}
	var policyErr error
	var reading sync.WaitGroup
	if p.policy == nil {
		reading.Go(func() { p.policy, policyErr = change.RepoPolicy(ctx, p.repo, p.refs.Tips[p.defaultRef("")]) })
	}
	update := change.Update{Ref: u.Ref, Old: u.Old, New: u.New, DefaultRef: p.defaultRef(u.Ref), Options: p.options, Inherited: inherited, IsOpen: p.b.IsOpen(ctx)}
	if p.parent != nil {
		update.ParentDefault = p.parent.head
	}
	in, err := change.Push(ctx, staged, update, change.Options{Limits: p.b.Settings().Limits})
	reading.Wait()
	if err = cmp.Or(err, policyErr); err != nil {
		return nil, err
	}
	p.judged.add(in.Commits, inherited)
	p.foreign = p.foreign || slices.ContainsFunc(in.Commits, func(c facts.Commit) bool { return len(c.Parents) == 0 })
	return &boundary.Prepared{
		Input: in, RepoPolicy: p.policy, Remote: p.repo, Chains: provenance.ChainTips(p.refs.Tips), Fill: p.fill, ConfirmGuard: p.confirmGuard,
		PatchID: func(ctx context.Context) (string, error) { return staged.PatchID(ctx, in.Update.Base, u.New) },
		Earlier: func(ctx context.Context) (provenance.EarlierApprovals, error) {
			return p.earlierApprovals(ctx, staged, &in)
		},
	}, nil
}

func (p *push) defaultRef(ref string) string { return git.DefaultBranch(p.refs.Head, p.refs.Tips, ref) }
