// Package change turns git objects into the facts that the policy judges:
// commits, paths, modes and what their content adds. It decides nothing. Each
// function returns all the facts or an error, never a part of them, and no
// list in them is nil.
package change

import (
	"context"
	"errors"
	"slices"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
)

// Options say how much to read, and what else to look for.
type Options struct {
	Limits config.Limits  // past one, the error is a *config.LimitError
	Known  *secrets.Known // may be nil
}

// Range returns the content that tip has and base lacks: those commits, and
// the net change from where the two fork. An empty base means all of history.
func Range(ctx context.Context, repo *git.Repo, base, tip string, o Options) (facts.Input, error) {
	r := newReader(ctx, repo, o)
	defer r.close()
	base, tip, nodes, err := r.span(base, tip)
	if err != nil {
		return facts.Input{}, err
	}
	fork, err := r.fork(nodes, tip, base)
	if err != nil {
		return facts.Input{}, err
	}
	return r.content(nodes, net{from: fork, to: tip})
}

// Trees returns the net change between two trees or commits. "" is the empty tree.
func Trees(ctx context.Context, repo *git.Repo, base, tip string, o Options) ([]facts.Change, error) {
	r := newReader(ctx, repo, o)
	defer r.close()
	in, err := r.content(nil, net{from: base, to: tip})
	return in.Changes, err
}

// span resolves the ends of a range to commits, and lists what lies between.
func (r *reader) span(base, tip string) (baseID, tipID string, nodes []git.Node, err error) {
	if base != "" {
		if baseID, err = r.commitID(base); err != nil {
			return "", "", nil, err
		}
	}
	if tipID, err = r.commitID(tip); err != nil {
		return "", "", nil, err
	}
	nodes, err = r.repo.Lacking(r.ctx, tipID, []string{baseID}, r.Limits.PushCommits)
	return baseID, tipID, nodes, r.explain(err)
}

// fork returns the merge base of tip and other, where nodes are commits of tip
// that other lacks. It asks git only if nodes do not show it.
func (r *reader) fork(nodes []git.Node, tip, other string) (string, error) {
	if slices.Contains(git.Edge(nodes), other) {
		return other, nil
	}
	return r.repo.ForkPoint(r.ctx, tip, other)
}

// explain names the setting behind a limit that git's readers have met.
func (o Options) explain(err error) error {
	switch {
	case errors.Is(err, git.ErrTooManyCommits):
		return &config.LimitError{What: "there are too many commits to judge", Setting: "push_commits", Limit: o.Limits.PushCommits}
	case errors.Is(err, git.ErrTooManyPaths):
		return &config.LimitError{What: "there are too many changed paths to judge", Setting: "push_paths", Limit: o.Limits.PushPaths}
	}
	return err
}
