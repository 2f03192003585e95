package hooks

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/git"
)

// A pull mirror's fetch, a migration and a forge's API move refs without running
// any hook. A sweep finds the commits that came in so, and judges them afterwards.

// Arrivals is what the sweeps of one repository have found.
type Arrivals struct {
	Version int               `json:"version"`
	Tips    map[string]string `json:"tips"`              // of the branches and tags, at the last sweep
	Commits int               `json:"commits,omitempty"` // how many have come in without a push
	Last    time.Time         `json:"last,omitzero"`     // when the latest of them were found
	Open    []Arrival         `json:"open,omitempty"`    // what a push could not have brought unasked
}

func arrivalsFile(gitDir string) string { return filepath.Join(gitDir, "escrow-arrivals") }

// branchesAndTags returns where they are, with tags followed to what they name.
func branchesAndTags(ctx context.Context, repo *git.Repo) (map[string]string, error) {
	listing, err := repo.List(ctx)
	if err != nil {
		return nil, err
	}
	maps.Copy(listing.IDs, listing.Peeled)
	maps.DeleteFunc(listing.IDs, func(ref, _ string) bool {
		return !strings.HasPrefix(ref, "refs/heads/") && !strings.HasPrefix(ref, "refs/tags/")
	})
	return listing.IDs, nil
}

// takeAsTheyAre starts the sweeps of repositories from what they hold when the hooks come.
func takeAsTheyAre(ctx context.Context, home config.Home, gitDirs []string) (err error) {
	for _, gitDir := range gitDirs {
		if exists(arrivalsFile(gitDir)) {
			continue
		}
		tips, failed := branchesAndTags(ctx, git.At(gitDir))
		if failed == nil {
			failed = writeRepoFile(arrivalsFile(gitDir), Arrivals{Version: repoFileVersion, Tips: tips})
		}
		err = errors.Join(err, failed)
	}
	for _, gitDir := range gitDirs { // now that each fork's parent is swept
		_, failed := identify(ctx, home, gitDir)
		err = errors.Join(err, failed)
	}
	return err
}

// watchedInstalls reads the installs, and starts the sweeps of those that have had none.
func watchedInstalls(ctx context.Context, home config.Home) ([]install, error) {
	installs, err := readInstalls(home)
	for _, i := range installs {
		if i.Swept || i.Excluded || !keepsFiles(i.Setup.Forge) || err != nil {
			continue
		}
		// A repository that cannot be read now is judged whole once it can.
		gitDirs, _ := findRepos(i.Path)
		_ = takeAsTheyAre(ctx, home, gitDirs)
		err = cmp.Or(ctx.Err(), updateInstalls(home, func(now []install) []install {
			if at := slices.Index(now, i); at >= 0 && ctx.Err() == nil {
				now[at].Swept = true
			}
			return now
		}))
	}
	return installs, err
}

// isWatched reports whether a folder is a repository that the sweeps of a home cover.
func isWatched(home config.Home, gitDir string) bool {
	installs, _ := readInstalls(home)
	i, ok := governing(installs, gitDir)
	return filepath.IsAbs(gitDir) && isGitDir(gitDir) && (exists(arrivalsFile(gitDir)) || ok && !i.Excluded && keepsFiles(i.Setup.Forge))
}

// keepsFiles reports whether hooks may keep files in a forge's repositories. Gitaly minds its own.
func keepsFiles(forgeName string) bool { return forgeName != "gitlab" }

// changeArrivals calls change with a repository's arrivals, which nobody else changes meanwhile.
func changeArrivals(ctx context.Context, gitDir string, change func(*Arrivals) (changed bool, err error)) (Arrivals, error) {
	known := Arrivals{Version: repoFileVersion}
	lock, err := os.Open(gitDir)
	if err != nil {
		return known, err
	}
	defer lock.Close()
	if err := filelock.Lock(ctx, lock, filelock.Exclusive); err != nil {
		return known, err
	}
	if _, err := readRepoFile(arrivalsFile(gitDir), &known); err != nil {
		return known, err
	}
	if changed, err := change(&known); err != nil || !changed {
		return known, err
	}
	return known, writeRepoFile(arrivalsFile(gitDir), known)
}

// sweep judges and logs what has reached a repository without a push since the
// last sweep. After an error, the next sweep finds the same commits again.
func sweep(ctx context.Context, b *boundary.Boundary, gitDir string) (Arrivals, error) {
	return changeArrivals(ctx, gitDir, func(known *Arrivals) (bool, error) {
		s := sweeper{b: b, repo: git.At(gitDir), known: known}
		started := time.Now()
		var err error
		if s.tips, err = branchesAndTags(ctx, s.repo); err != nil || maps.Equal(s.tips, known.Tips) {
			return false, err
		}
		if err := s.run(ctx); err != nil {
			return false, err
		}
		known.Tips = s.tips
		_, err = readJudged(gitDir, started.Add(-judgedAge))
		return true, err
	})
}

type sweeper struct {
	b     *boundary.Boundary
	repo  *git.Repo
	known *Arrivals
	tips  map[string]string
}

func (s sweeper) run(ctx context.Context) error {
	if err := s.closeRemoved(ctx); err != nil {
		return err
	}
	pending, err := s.unjudged(ctx)
	if err != nil || len(pending) == 0 {
		return err
	}
	head, err := s.repo.Head(ctx)
	if err != nil {
		return err
	}
	// As for a push, the policy is the one that the default branch had before.
	main := git.DefaultBranch(head, s.tips, "")
	policy := s.known.Tips[main]
	s.known.Commits, s.known.Last = s.known.Commits+len(pending), time.Now().UTC()
	for _, ref := range append([]string{main}, slices.Sorted(maps.Keys(s.tips))...) {
		if _, brings := pending[s.tips[ref]]; !brings {
			continue
		}
		a := newArrival(ref, s.tips[ref], policy, pending)
		if err := a.judge(ctx, s.b, s.repo); err != nil {
			return err
		} else if len(a.Findings) > 0 {
			s.known.Open = append(s.known.Open, a)
		}
	}
	return nil
}

// unjudged returns the parents of each new commit that no hook has seen, and of those that build on one.
func (s sweeper) unjudged(ctx context.Context) (map[string][]string, error) {
	pushes, err := readJudged(s.repo.Dir, time.Time{})
	if err != nil {
		return nil, err
	}
	judged, before := map[string]bool{}, slices.Collect(maps.Values(s.known.Tips))
	for _, j := range pushes {
		before = append(before, j.Inherited...)
		for _, commit := range j.Commits {
			judged[commit] = true
		}
	}
	id, err := identify(ctx, s.b.Home(), s.repo.Dir)
	if err != nil {
		return nil, err
	}
	view := s.repo
	if parent, err := findParent(ctx, s.b, id.Parent); err != nil {
		return nil, err
	} else if parent != nil { // a fork starts as its copy
		view, before = parent.lend(view), slices.AppendSeq(before, maps.Values(parent.tips))
	}
	limit := s.b.Settings().Limits.PushCommits
	nodes, err := view.Beyond(ctx, slices.Collect(maps.Values(s.tips)), before, limit+len(judged))
	if errors.Is(err, git.ErrTooManyCommits) {
		return nil, &config.LimitError{What: "there are too many commits to judge", Setting: "push_commits", Limit: limit}
	}
	pending := map[string][]string{}
	for _, node := range nodes {
		if !judged[node.ID] || slices.ContainsFunc(node.Parents, func(parent string) bool { _, ok := pending[parent]; return ok }) {
			pending[node.ID] = node.Parents
		}
	}
	return pending, err
}

// closeRemoved forgets the findings on commits that no branch or tag has any more.
func (s sweeper) closeRemoved(ctx context.Context) error {
	if len(s.known.Open) == 0 {
		return nil
	}
	var flagged []string
	for _, a := range s.known.Open {
		flagged = append(append(flagged, a.Tip), a.Flagged...)
	}
	const noLimit = 1 << 30
	unreached, err := s.repo.Beyond(ctx, flagged, slices.Collect(maps.Values(s.tips)), noLimit)
	if err != nil {
		return err
	}
	gone := map[string]bool{}
	for _, node := range unreached {
		gone[node.ID] = true
	}
	objects := s.repo.Objects(ctx)
	defer objects.Close()
	for _, commit := range flagged {
		if _, err := objects.Stat(commit); errors.Is(err, os.ErrNotExist) {
			gone[commit] = true
		} else if err != nil {
			return err
		}
	}
	var open []Arrival
	for _, a := range s.known.Open {
		if gone[a.Tip] {
			open = append(open, a.remains(gone)...)
		} else {
			open = append(open, a)
		}
	}
	s.known.Open = open
	return nil
}
