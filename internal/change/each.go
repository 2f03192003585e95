package change

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
)

const (
	// stretch is how many neighbouring commits one reader takes in a turn, and
	// so how far it can run ahead. Neighbours share most of what it has cached.
	stretch = 100
	// maxReaders bounds the git processes and the caches of one call.
	maxReaders = 4
)

// A step is the facts of one first-parent commit, or why there are none.
type step struct {
	in  facts.Input
	err error
}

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
	lanes := make([]chan step, min(runtime.GOMAXPROCS(0), maxReaders, 1+len(groups)/stretch))
	if o.Known.Len() > 0 {
		lanes = lanes[:1] // one reader must see where a value is reported, to mask it later
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for lane := range lanes {
		lanes[lane] = make(chan step, stretch)
		readers.Go(func() {
			r := newReader(ctx, repo, o)
			defer r.close()
			r.readLane(groups, func(i int) bool { return i/stretch%len(lanes) == lane }, lanes[lane])
		})
	}
	for i, group := range groups {
		select {
		case next := <-lanes[i/stretch%len(lanes)]:
			if err = next.err; err == nil {
				err = visit(group[len(group)-1].ID, next.in)
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readLane sends the facts of its share of the groups, until the first error.
func (r *reader) readLane(groups [][]git.Node, mine func(i int) bool, out chan<- step) {
	var next step
	for i := 0; i < len(groups) && next.err == nil; i++ {
		if !mine(i) {
			continue
		}
		last, parent := groups[i][len(groups[i])-1], ""
		if len(last.Parents) > 0 {
			parent = last.Parents[0]
		}
		r.comparer.Allow(r.Limits.PushPaths)
		next.in, next.err = r.content(groups[i], net{from: parent, to: last.ID})
		select {
		case out <- next:
		case <-r.ctx.Done():
			return
		}
	}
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
