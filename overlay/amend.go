package overlay

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/pool"
)

// An Amendment is a person's way on for file changes that cannot be applied as they are.
type Amendment struct {
	// Except leaves out these paths of the checkout, with all below them.
	// ".git" is all git state, and ".git/refs/heads/NAME" is one branch.
	Except []string
	// Branch commits the changes to this new branch, and leaves the work tree,
	// the index and HEAD as they are.
	Branch string
	// Join puts the task's commits on top of the user's, where both have committed to a branch.
	Join bool
	// Markers applies the files that both have changed with conflict markers in them.
	Markers bool
}

// Amend proposes a changed copy of a task's file changes, which takes the
// record's place. The copy is judged afresh, and applied if the policy allows.
func (d *Door) Amend(ctx context.Context, r *ledger.Record, a Amendment) (*ledger.Record, error) {
	if !slices.Contains([]ledger.State{ledger.Held, ledger.Denied, ledger.Failed}, r.State) {
		return nil, fmt.Errorf("%s is %s, and no longer waits", r.Short(), r.State)
	}
	s, err := d.openStage(ctx, r)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if state, err := pool.ReadState(pool.Dir(d.home(), r.Task)); r.State == ledger.Denied && (err != nil || state.Run != s.Run && !s.isInterim()) {
		return nil, fmt.Errorf("task %.8s has gone on since %s was denied", r.Task, r.Short())
	}
	name, dir, err := d.boundary.Stages().New()
	if err != nil {
		return nil, err
	}
	defer d.boundary.Stages().Drop(context.WithoutCancel(ctx), name)
	if err := d.amend(ctx, s, dir, a); err != nil {
		return nil, err
	}
	amended, err := openStage(dir)
	if err != nil {
		return nil, err
	}
	defer amended.close()
	return d.boundary.ProposeOne(ctx, d, r.Group, amended.proposal(name, r.ReplaceKey, r.Actor))
}

// LeaveOut is Amend with paths left out.
func (d *Door) LeaveOut(ctx context.Context, r *ledger.Record, parts boundary.Parts) (*ledger.Record, error) {
	if len(parts.Commits) > 0 {
		return nil, fmt.Errorf("a commit can be left out of a push, and %s changes files; leave out its paths, or a branch as .git/refs/heads/NAME", r.Short())
	}
	return d.Amend(ctx, r, Amendment{Except: parts.Paths})
}

// amend writes the changed stage to dir, and leaves s describing it.
func (d *Door) amend(ctx context.Context, s *stage, dir string, a Amendment) error {
	if err := s.copyTo(dir); err != nil {
		return err
	}
	s.dir = dir
	for _, name := range a.Except {
		if !s.leaveOut(path.Clean(name)) {
			return fmt.Errorf("the task does not change %q; name a path that \"git escrow show %.8s\" lists", name, s.Task)
		}
	}
	if a.Branch != "" {
		if err := d.toBranch(ctx, s, a.Branch); err != nil {
			return err
		}
	}
	if a.Join || a.Markers {
		if err := d.joinCommits(ctx, s, a.Markers); err != nil {
			return err
		}
	}
	if a.Markers {
		if err := d.markConflicts(ctx, s); err != nil {
			return err
		}
	}
	if s.isEmpty() {
		return fmt.Errorf("nothing would be left to apply; drop the task with \"git escrow discard %.8s\"", s.Task)
	}
	return s.save()
}

// leaveOut drops the changes at and below a path, and reports whether there were any.
func (m *manifest) leaveOut(name string) bool {
	size := func() int {
		n := len(m.Areas) + len(m.Nested)
		for _, a := range m.Areas {
			n += len(a.Entries)
		}
		for _, repo := range m.Repos {
			n += len(repo.Moves) + len(repo.Reflog) + len(repo.Unfinished) + len(repo.Problem)
		}
		return n
	}
	before := size()
	m.Areas[0].Entries = entriesWithout(m.Areas[0].Entries, name)
	for i, a := range m.Areas {
		if beside, ok := strings.CutPrefix(name, "../"); ok && a.Beside {
			m.Areas[i].Entries = entriesWithout(a.Entries, beside)
		}
	}
	m.dropTrees(func(dir string) bool { return nofollow.Under(dir+"/.git", name) || name == ".git" })
	m.Nested = slices.DeleteFunc(m.Nested, func(dir text.Raw) bool {
		return nofollow.Under(path.Join(string(dir), ".git"), name) && m.staysPlain(string(dir), name)
	})
	m.Repos = slices.DeleteFunc(m.Repos, func(r *repoChange) bool { return r.IsNew() && nofollow.Under(string(r.Path)+"/.git", name) })
	for _, repo := range m.Repos {
		repo.Moves = slices.DeleteFunc(repo.Moves, func(move git.Move) bool {
			return nofollow.Under(gitstate.PlaceOf(string(repo.Path), string(move.Key)), name)
		})
		if nofollow.Under(path.Join(string(repo.Path), ".git"), name) {
			repo.Moves, repo.Tracking, repo.Unfinished, repo.Problem = nil, nil, nil, ""
			repo.Reflog, repo.Stranded = nil, false
			m.Areas = slices.DeleteFunc(m.Areas, func(a area) bool { return a.Root == repo.GitDir || a.Root == repo.CommonDir })
		}
		if !gitstate.HasMove(repo.Moves, git.KeyHead) && !gitstate.HasMove(repo.Moves, string(repo.EndHead)) {
			repo.EndHead, repo.EndCommit = repo.Head, repo.HeadCommit
		}
	}
	return size() < before
}

// dropTrees leaves some of the added work trees plain folders, if they are made at all.
func (m *manifest) dropTrees(which func(dir string) bool) {
	m.Repos[0].Trees = slices.DeleteFunc(m.Repos[0].Trees, func(tree workTree) bool {
		for i, a := range m.Areas {
			link, ok := strings.CutPrefix(string(tree.Path)+"/.git", a.prefix())
			switch {
			case !which(string(tree.Path)):
				return false
			case a.Trees:
				m.Areas[i].Entries = entriesWithout(a.Entries, string(tree.Dir))
			case ok && (i == 0 || a.Beside):
				m.Areas[i].Entries = entriesWithout(a.Entries, link)
			}
		}
		return true
	})
}

// staysPlain reports whether leaving out a path keeps dir from becoming a
// repository. A bare one is made of plain files, which leaving out .git keeps.
func (m *manifest) staysPlain(dir, leftOut string) bool {
	return nofollow.Under(dir, leftOut) || !slices.ContainsFunc(m.Areas[0].Entries, func(e entry) bool {
		return path.Dir(string(e.Path)) == dir && slices.Contains(bareParts, path.Base(string(e.Path)))
	})
}

// entriesWithout also drops the new folders that only held what is left out.
func entriesWithout(entries []entry, name string) []entry {
	kept := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return nofollow.Under(string(e.Path), name) })
	if len(kept) == len(entries) {
		return entries
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if !slices.ContainsFunc(kept, func(e entry) bool { return strings.HasPrefix(string(e.Path), dir+"/") }) {
			kept = slices.DeleteFunc(kept, func(e entry) bool { return string(e.Path) == dir && e.Old == nil })
		}
	}
	return kept
}
