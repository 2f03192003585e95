package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// An Update is a proposed move of a ref. Its ids are full, and "" is no object.
type Update struct {
	Ref        string
	Old        string // read from the real remote, never taken from the client
	New        string
	DefaultRef string   // the real remote's default branch, born or not
	Options    []string // the push options that go to the real remote

	// For a fork: the newest commits of New's history that its parent has, which
	// are left out of the facts with all before them, and the parent's default branch.
	Inherited     []string
	ParentDefault string

	// IsOpen reports whether a commit landed with open findings. It may be nil.
	IsOpen func(commit string) (bool, error)
}

// Push returns the facts of an update: the update itself, each commit that the
// real remote lacks, and the net change. The branches and tags of repo must be
// the real remote's; its other refs count for nothing.
func Push(ctx context.Context, repo *git.Repo, u Update, o Options) (facts.Input, error) {
	p := &push{reader: newReader(ctx, repo, o), Update: u}
	defer p.close()
	in, err := p.read()
	if err != nil {
		return facts.Input{}, p.explain(err)
	}
	return in, nil
}

type push struct {
	*reader
	Update
	before, after target
	nodes         []git.Node
	defaultTip    *string // read at first use
}

func (p *push) read() (in facts.Input, err error) {
	if err := p.readEnds(); err != nil {
		return in, err
	}
	update := p.describe()
	if err := p.reopen(); err != nil {
		return in, err
	}
	if update.Kind, update.Dropped, err = p.move(); err != nil {
		return in, err
	}
	if update.Twin, err = p.hasTwin(); err != nil {
		return in, err
	}
	update.Sync = p.isSync(update.Kind)
	whole, err := p.net(update.Kind)
	if err == nil {
		whole, err = p.withoutInherited(whole)
	}
	if err != nil {
		return in, err
	}
	if in, err = p.content(p.nodes, whole); err != nil {
		return in, err
	}
	if p.after.kind == "blob" {
		in.Changes, err = p.loneBlob(p.after.id)
	}
	update.Base, in.Update = whole.from, update
	return in, err
}

// readEnds follows both ids to what they name, and lists the new commits.
func (p *push) readEnds() error {
	for _, id := range []string{p.Old, p.New} {
		if id != "" && !git.IsID(id) {
			return fmt.Errorf("not an object id: %q", id)
		}
	}
	var walk sync.WaitGroup
	var walkErr, oldErr, newErr error
	if p.New != "" {
		walk.Go(func() { p.nodes, walkErr = p.repo.Unpublished(p.ctx, p.New, p.Limits.PushCommits, p.Inherited...) })
	}
	p.before, oldErr = p.peel(p.Old)
	p.after, newErr = p.peel(p.New)
	walk.Wait()
	return cmp.Or(errors.Join(oldErr, newErr), walkErr)
}

// describe gives the facts of the update that need no history.
func (p *push) describe() *facts.Update {
	u := &facts.Update{
		Ref: text.Raw(secrets.Redact(p.Ref)), DefaultRef: text.Raw(secrets.Redact(p.DefaultRef)),
		Old: p.Old, New: p.New, Type: p.after.outer, Peeled: p.after.kind,
		Options: []string{}, Secrets: []facts.Secret{},
	}
	if p.Old == "" && p.New != "" {
		ref, found := p.name(p.Ref, 0, "ref")
		u.Ref, u.Secrets = text.Raw(ref), append(u.Secrets, found...)
	}
	for _, option := range p.Update.Options {
		option, found := p.name(option, 0, "option")
		u.Options, u.Secrets = append(u.Options, option), append(u.Secrets, found...)
	}
	u.Secrets = append(u.Secrets, p.after.secrets...)
	return u
}

// hasTwin reports whether a new branch has a tag's name. "git clone --branch" then takes the branch.
func (p *push) hasTwin() (bool, error) {
	name, isBranch := strings.CutPrefix(p.Ref, "refs/heads/")
	if !isBranch || p.Old != "" {
		return false, nil
	}
	tags, err := p.repo.Refs(p.ctx, "refs/tags/"+name)
	return tags["refs/tags/"+name] != "", err
}

// move says how the ref moves, and which commits it would lose.
func (p *push) move() (kind string, dropped []string, err error) {
	old, next := p.before.commit(), p.after.commit()
	plain := p.before.outer == "commit" && p.after.outer == "commit"
	switch {
	case p.New == "":
		kind = "delete"
	case p.Old == "":
		return "create", []string{}, nil
	case p.Old == p.New || plain && slices.Contains(git.Edge(p.nodes), old):
		return "fast-forward", []string{}, nil
	default:
		kind = "rewrite"
	}
	if old == "" {
		return kind, []string{}, nil
	}
	kept, err := p.otherDefault()
	if err != nil {
		return "", nil, err
	}
	lost, err := p.repo.Lacking(p.ctx, old, []string{next, kept}, p.Limits.PushCommits)
	if err != nil {
		return "", nil, err
	}
	if dropped = ids(lost); plain && len(lost) == 0 {
		fork, err := p.repo.ForkPoint(p.ctx, old, next)
		if fork == old {
			kind = "fast-forward"
		}
		return kind, dropped, err
	}
	return kind, dropped, nil
}

// net says between which trees the net change lies, and what is exempt from it.
func (p *push) net(kind string) (whole net, err error) {
	old, next := p.before.commit(), p.after.commit()
	if p.after.kind == "tree" {
		return net{to: p.after.id}, nil
	} else if next == "" {
		return net{}, nil
	}
	whole = net{from: old, to: next}
	if kind == "fast-forward" && slices.Equal(git.Edge(p.nodes), []string{old}) {
		return whole, nil // nothing has come in from anywhere
	}
	main, err := p.otherDefault()
	if err != nil || main == "" {
		return whole, err
	}
	fork, err := p.fork(p.nodes, next, main)
	if err != nil || old == "" {
		return net{from: fork, to: next}, err
	}
	if whole.mainNow = fork; fork != "" {
		whole.mainThen, err = p.repo.ForkPoint(p.ctx, old, main)
	}
	return whole, err
}

// otherDefault returns the tip of the default branch, or "" if there is none
// or it is the ref that moves.
func (p *push) otherDefault() (string, error) {
	if p.DefaultRef == "" || p.DefaultRef == p.Ref {
		return "", nil
	}
	if p.defaultTip == nil {
		// Asked for by name alone, git would settle for a tag that imitates it.
		refs, err := p.repo.Refs(p.ctx, p.DefaultRef)
		if err != nil {
			return "", err
		}
		p.defaultTip = new(refs[p.DefaultRef])
	}
	return *p.defaultTip, nil
}

func ids(nodes []git.Node) []string {
	list := make([]string, len(nodes))
	for i, node := range nodes {
		list[i] = node.ID
	}
	return list
}
