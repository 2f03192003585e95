package change

import (
	"context"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
)

// Beyond is Range from several bases. The net change starts at the first.
func Beyond(ctx context.Context, repo *git.Repo, tip string, bases []string, o Options) (facts.Input, error) {
	r := newReader(ctx, repo, o)
	defer r.close()
	nodes, err := repo.Lacking(ctx, tip, bases, o.Limits.PushCommits)
	if err != nil {
		return facts.Input{}, r.explain(err)
	}
	whole := net{to: tip}
	if len(bases) > 0 {
		whole.from = bases[0]
	}
	return r.content(nodes, whole)
}

// withoutInherited leaves out of a net change what comes from a fork's parent.
func (p *push) withoutInherited(whole net) (net, error) {
	if len(p.Inherited) == 0 || p.after.commit() == "" {
		return whole, nil
	}
	now, err := p.repo.Shared(p.ctx, whole.to, p.Inherited)
	if err != nil {
		return whole, err
	}
	then, err := p.repo.ForkPoint(p.ctx, whole.from, now)
	switch {
	case err != nil || then == now: // nothing has come in, and a rewind is judged as any is
		return whole, err
	case then == whole.from:
		whole.from = now
		return whole, nil
	}
	// The fork's own default branch may have brought it already.
	if shared, err := p.repo.ForkPoint(p.ctx, whole.mainNow, now); err != nil || shared == now {
		return whole, err
	}
	whole.mainNow, whole.mainThen = now, then
	return whole, nil
}

// isSync reports whether an update only catches up with the parent's branch of the same name.
func (p *push) isSync(kind string) bool {
	return kind == "fast-forward" && p.ParentDefault == p.Ref && slices.Equal(p.Inherited, []string{p.New})
}
