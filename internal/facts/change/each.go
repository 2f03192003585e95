package change

import (
	"context"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
)

// Each calls visit for each first-parent commit from base to tip, oldest
// first, with the facts that a push of it would have had: those of a merge
// include the commits that it brings. The limit on paths is for each commit.
func Each(ctx context.Context, repo *git.Repo, base, tip string, o Options, visit func(commit string, in facts.Input) error) error {
	first := newReader(ctx, repo, o)
	_, _, nodes, err := first.span(base, tip)
	if first.close(); err != nil {
		return err
	}
	groups := byFirstParent(nodes)
	workers := workersFor(len(groups))
	if o.Known.Len() > 0 {
		workers = 1 // one reader must see where a value is reported, to mask it later
	}
	return inParallel(first, workers, groups, (*reader).step, func(group []git.Node, in facts.Input) error {
		return visit(group[len(group)-1].ID, in)
	})
}

// step returns the facts of a first-parent commit, which ends a group.
func (r *reader) step(group []git.Node) (facts.Input, error) {
	last, parent := group[len(group)-1], ""
	if len(last.Parents) > 0 {
		parent = last.Parents[0]
	}
	r.comparer.Allow(r.Limits.PushPaths)
	return r.content(group, net{from: parent, to: last.ID})
}

// byFirstParent cuts a history after each commit on its tip's first-parent line.
func byFirstParent(nodes []git.Node) (groups [][]git.Node) {
	end := len(nodes)
	for i := end - 2; i >= 0; i-- {
		if parents := nodes[end-1].Parents; len(parents) > 0 && parents[0] == nodes[i].ID {
			groups, end = append(groups, nodes[i+1:end]), i+1
		}
	}
	if end > 0 {
		groups = append(groups, nodes[:end])
	}
	slices.Reverse(groups)
	return groups
}
