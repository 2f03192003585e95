package hooks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/git"
)

// A parent is the repository that a fork was made of.
type parent struct {
	repo      *git.Repo
	tips      map[string]string // of its branches and tags
	head      string            // its default branch
	enforcing bool
}

// findParent returns a fork's parent, or nil unless all that it holds has passed
// these hooks, was there before them, or has been judged since and waits for nobody.
func findParent(ctx context.Context, b *boundary.Boundary, link *repoLink) (*parent, error) {
	if link == nil {
		return nil, nil
	}
	installs, err := watchedInstalls(ctx, b.Home())
	if err != nil {
		return nil, err
	}
	dir := link.locate(b.Home())
	i, ok := governing(installs, dir)
	if !ok || i.Excluded {
		return nil, nil
	}
	// Whatever is wrong with the parent, the fork can still be judged by itself.
	if known, err := sweep(ctx, b, dir); err == nil && len(known.Open) == 0 {
		head, err := git.At(dir).Head(ctx)
		return &parent{repo: git.At(dir), tips: known.Tips, head: git.DefaultBranch(head, known.Tips, ""), enforcing: !i.Setup.Audit}, err
	}
	return nil, nil
}

// lend returns a view of a fork that can read the parent's tips. Nothing is judged in it.
func (pa *parent) lend(fork *git.Repo) *git.Repo { return fork.WithObjects(pa.repo.ObjectDir()) }

// inherited returns the newest commits of an update that the fork's parent has.
// A default branch or a tag inherits only from the parent's default branch, and
// from its ref of the same name.
func (p *push) inherited(ctx context.Context, staged *git.Repo, u git.RefUpdate) (commits []string, err error) {
	if p.parent == nil || u.New == "" {
		return nil, nil
	}
	tips := present(p.parent.tips[p.parent.head], p.parent.tips[u.Ref])
	if strings.HasPrefix(u.Ref, "refs/heads/") && u.Ref != p.defaultRef(u.Ref) {
		tips = slices.Collect(maps.Values(p.parent.tips))
	}
	own, err := p.parent.lend(staged).Beyond(ctx, []string{u.New}, tips, p.b.Settings().Limits.PushCommits)
	if errors.Is(err, git.ErrTooManyCommits) {
		return nil, nil // the fork has gone its own way
	} else if err != nil || len(own) > 0 {
		return git.Edge(own), err
	}
	// The tip may be a tag, of a commit or of something else.
	if commit, err := staged.Resolve(ctx, u.New+"^{commit}"); err == nil {
		commits = []string{commit}
	}
	return commits, nil
}

// lookUpParent finds the parent whose history the push may bring unasked.
func (p *push) lookUpParent(ctx context.Context) (err error) {
	if p.parent, err = findParent(ctx, p.b, p.identity.Parent); p.parent != nil && !p.parent.enforcing && !p.audits {
		p.parent = nil
	}
	return err
}
