package git

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Whole reports whether the repository has the objects, and all that they lead
// to. It takes on trust what its refs lead to. Empty ids are ignored.
func (r *Repo) Whole(ctx context.Context, ids ...string) (bool, error) {
	var revisions strings.Builder
	for _, id := range ids {
		if IsID(id) {
			revisions.WriteString(id + "\n")
		} else if id != "" {
			return false, fmt.Errorf("not an object id: %q", id)
		}
	}
	c := r.git("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
	c.stdin, c.stdout = strings.NewReader(revisions.String()), io.Discard
	err := c.run(ctx)
	if gitSaid(err, "bad object", "Could not read", "missing blob", "bad tree object", "unable to read") {
		return false, nil
	}
	return err == nil, err
}

// Beyond returns the commits that one of the tips reaches and none of the
// others does, parents before children. There may be any number of either, and
// those that the repository lacks count for nothing. Past limit commits the
// error is ErrTooManyCommits.
func (r *Repo) Beyond(ctx context.Context, tips, others []string, limit int) ([]Node, error) {
	var revisions strings.Builder
	for i, id := range slices.Concat(tips, others) {
		if !IsID(id) {
			return nil, fmt.Errorf("not an object id: %q", id)
		} else if i >= len(tips) {
			revisions.WriteByte('^')
		}
		revisions.WriteString(id + "\n")
	}
	return r.nodes(ctx, limit, strings.NewReader(revisions.String()), "--ignore-missing", "--stdin")
}

// Shared returns the best common ancestor of tip and a merge of the others, or "" if there is none.
func (r *Repo) Shared(ctx context.Context, tip string, others []string) (string, error) {
	id, err := r.git(append([]string{"merge-base", "--end-of-options", tip}, others...)...).line(ctx)
	if exited(err, 1) {
		return "", nil
	}
	return id, err
}

// Edge returns the parents of nodes that are not among them. The nodes come parents first.
func Edge(nodes []Node) (parents []string) {
	seen := make(map[string]bool, len(nodes))
	for _, node := range nodes {
		for _, parent := range node.Parents {
			if !seen[parent] {
				seen[parent] = true
				parents = append(parents, parent)
			}
		}
		seen[node.ID] = true
	}
	return parents
}
