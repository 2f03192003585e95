package git

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"
)

// ErrTooManyCommits means that a walk has more commits than the caller would read.
var ErrTooManyCommits = errors.New("too many commits")

// A Node is a commit's place in history.
type Node struct {
	ID      string
	Parents []string
}

// Unpublished returns the commits that tip reaches and no branch or tag does,
// parents before children. Other refs count for nothing, and the ids in
// published as branches. Past limit commits the error is ErrTooManyCommits.
func (r *Repo) Unpublished(ctx context.Context, tip string, limit int, published ...string) ([]Node, error) {
	for _, id := range append([]string{tip}, published...) {
		if !IsID(id) {
			return nil, fmt.Errorf("not an object id: %q", id)
		}
	}
	return r.nodes(ctx, limit, nil, append([]string{tip, "--not", "--branches", "--tags"}, published...)...)
}

// Lacking is Unpublished for the commits that tip reaches and none of the
// others does. An empty id among the others is ignored.
func (r *Repo) Lacking(ctx context.Context, tip string, others []string, limit int) ([]Node, error) {
	revisions := []string{tip, "--not"}
	for _, id := range others {
		if id != "" {
			revisions = append(revisions, id)
		}
	}
	for i, id := range revisions {
		if i != 1 && !IsID(id) {
			return nil, fmt.Errorf("not an object id: %q", id)
		}
	}
	return r.nodes(ctx, limit, nil, revisions...)
}

// nodes orders the commits itself: git would walk all of them before it
// printed the first, whatever the limit.
func (r *Repo) nodes(ctx context.Context, limit int, stdin io.Reader, revisions ...string) ([]Node, error) {
	args := append([]string{"rev-list", "--parents", "--max-count=" + strconv.Itoa(min(limit, 1<<30)+1)}, revisions...)
	var nodes []Node
	c := r.git(append(args, "--")...)
	c.stdin = stdin
	err := c.stream(ctx, func(out io.Reader) error {
		lines := bufio.NewScanner(out)
		lines.Buffer(nil, 16<<20)
		for lines.Scan() {
			ids := strings.Split(lines.Text(), " ")
			nodes = append(nodes, Node{ID: ids[0], Parents: ids[1:]})
		}
		return lines.Err()
	})
	if err != nil {
		return nil, err
	}
	if len(nodes) > limit {
		return nil, ErrTooManyCommits
	}
	return parentsFirst(nodes), nil
}

// parentsFirst puts each commit after all that its parents bring, the first
// parent's before the others'. So a merged branch lies just before its merge.
func parentsFirst(nodes []Node) []Node {
	waiting := make(map[string]Node, len(nodes))
	for _, node := range nodes {
		waiting[node.ID] = node
	}
	type step struct {
		node Node
		next int
	}
	ordered := make([]Node, 0, len(nodes))
	var path []step
	enter := func(id string) {
		if node, ok := waiting[id]; ok {
			delete(waiting, id)
			path = append(path, step{node: node})
		}
	}
	for _, node := range nodes {
		for enter(node.ID); len(path) > 0; {
			if top := &path[len(path)-1]; top.next < len(top.node.Parents) {
				top.next++
				enter(top.node.Parents[top.next-1])
			} else {
				ordered, path = append(ordered, top.node), path[:len(path)-1]
			}
		}
	}
	return ordered
}

// ForkPoint returns the best common ancestor of two commits, or "" if they
// have none or either is "".
func (r *Repo) ForkPoint(ctx context.Context, a, b string) (string, error) {
	if a == "" || b == "" {
		return "", nil
	} else if a == b {
		return a, nil
	}
	id, err := r.git("merge-base", "--end-of-options", a, b).line(ctx)
	if exited(err, 1) {
		return "", nil
	}
	return id, err
}

// Covered reports whether every commit that tip reaches is reached by one of
// the others, of which there may be any number.
func (r *Repo) Covered(ctx context.Context, tip string, others []string) (bool, error) {
	for _, id := range append([]string{tip}, others...) {
		if !IsID(id) {
			return false, fmt.Errorf("not an object id: %q", id)
		}
	}
	c := r.git("rev-list", "--max-count=1", "--stdin")
	c.stdin = strings.NewReader(strings.Join(append([]string{tip}, others...), "\n^") + "\n")
	out, err := c.output(ctx)
	return err == nil && len(out) == 0, err
}

// WentThrough reports whether a ref that is at now shows that an update of it
// took place: it is where the update puts it, or is a branch that has gone on from there.
func (r *Repo) WentThrough(ctx context.Context, u RefUpdate, now string) (bool, error) {
	if now == u.New || now == u.Old || now == "" || u.New == "" || !strings.HasPrefix(u.Ref, "refs/heads/") {
		return now == u.New, nil
	}
	objects := r.Objects(ctx)
	defer objects.Close()
	if _, err := objects.Stat(u.New); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	fork, err := r.ForkPoint(ctx, u.New, now)
	if err != nil || fork != u.New {
		return false, err
	}
	// After a rewind that never happened, the ref is past its target too.
	kept, err := r.ForkPoint(ctx, u.Old, u.New)
	return err == nil && kept != u.New, err
}
