package change

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"example.com/git-escrow/internal/git"
)

const (
	// groupsPerTurn is how many neighbouring groups of commits one reader takes in a
	// turn, and so how far it can run ahead. Neighbours share most of what it has cached.
	groupsPerTurn = 100
	// maxReaders bounds the git processes and the caches of one call.
	maxReaders = 4
	// aheadCommits is how many commits have their objects fetched together.
	aheadCommits = 25
)

func workersFor(groups int) int {
	return max(1, min(runtime.GOMAXPROCS(0), maxReaders, groups/groupsPerTurn))
}

// inParallel has several readers like first read groups of commits, and visits the
// results in the order of the groups, until the first error.
func inParallel[T any](first *reader, count int, groups [][]git.Node, read func(*reader, []git.Node) (T, error), visit func([]git.Node, T) error) error {
	type result struct {
		found T
		err   error
	}
	var readers sync.WaitGroup
	defer readers.Wait()
	ctx, stop := context.WithCancel(first.ctx)
	defer stop()
	workers := make([]chan result, count)
	for worker := range workers {
		workers[worker] = make(chan result, groupsPerTurn)
		readers.Go(func() {
			r := newReader(ctx, first.repo, first.Options)
			defer r.close()
			r.isWorker = true
			for start := worker * groupsPerTurn; start < len(groups); start += count * groupsPerTurn {
				mine := groups[start:min(start+groupsPerTurn, len(groups))]
				r.coming = slices.Concat(mine...)
				for _, group := range mine {
					found, err := read(r, group)
					select {
					case workers[worker] <- result{found, err}:
					case <-ctx.Done():
					}
					if err != nil || ctx.Err() != nil {
						return
					}
				}
			}
		})
	}
	for i, group := range groups {
		var next result
		select {
		case next = <-workers[i/groupsPerTurn%count]:
		case <-ctx.Done():
			next.err = context.Cause(ctx)
		}
		if next.err == nil {
			next.err = visit(group, next.found)
		}
		if next.err != nil {
			return next.err
		}
	}
	return nil
}

// readAhead fetches the objects of the next commits together, if node is the
// first of them. It only saves waits for git: each commit is still read in full,
// and that is when a fault comes to light.
func (r *reader) readAhead(node git.Node) {
	if len(r.coming) < 2 || r.coming[0].ID != node.ID {
		return
	}
	next := r.coming[:min(aheadCommits, len(r.coming))]
	if r.coming = r.coming[len(next):]; r.readCommits(next) != nil {
		return
	}
	var pairs [][2]string
	for _, node := range next {
		if len(node.Parents) != 1 {
			continue // a merge seldom adds anything of its own
		}
		if trees, err := r.treesOf([]string{node.Parents[0], node.ID}); err == nil {
			pairs = append(pairs, [2]string(trees))
		}
	}
	_ = r.fetch(r.comparer.ReadAhead(pairs), maxCachedBlobs/2)
}
