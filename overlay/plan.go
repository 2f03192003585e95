package overlay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// A plan is what applying a stage would do to the host as it is now.
type plan struct {
	stage     *stage
	areas     [][]*item
	repos     []*stagedRepo
	conflicts []facts.Conflict
	overrides map[string]override // by path of the work tree
	remarks   []string            // what the user is told once it has been applied
}

type fate int

const (
	leave     fate = iota // nothing is left to do
	replace               // what is there gives way to the new node
	setMode               // a folder stays and gets a new mode
	contested             // somebody else has changed it
)

// An item is an entry and what is to become of it.
type item struct {
	entry
	fate   fate
	now    *nofollow.Node
	parent *item // its folder's item, if the folder changes too

	// The user's content, and its merge with the task's. New describes the merge.
	users, merged []byte
}

// inside reports whether the item comes or goes together with its folder.
func (it *item) inside() bool { return it.parent != nil && it.parent.fate == replace }

func (d *Door) plan(ctx context.Context, s *stage, fetch bool) (*plan, error) {
	p := &plan{stage: s, overrides: map[string]override{}}
	for i, repo := range s.Repos {
		if _, err := os.Stat(filepath.Join(string(repo.Root), ".git")); i > 0 && !repo.IsNew() && err != nil {
			if len(repo.Moves) > 0 {
				p.conflict(path.Join(string(repo.Path), ".git"), "the repository was removed outside the task")
			}
			p.repos = append(p.repos, &stagedRepo{repoChange: &repoChange{Path: repo.Path}, repo: p.repos[0].repo})
			continue
		}
		b, err := openStagedRepo(ctx, s, repo)
		if err == nil {
			err = d.readHost(ctx, b, fetch && i == 0)
		}
		if err == nil {
			err = p.align(ctx, b)
		}
		if err == nil {
			err = p.resolveRepo(ctx, b)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the repository %q: %w", path.Join(s.root(), string(repo.Path)), err)
		}
		p.repos = append(p.repos, b)
	}
	p.skipEmptied(s.Areas[0].Entries)
	for i, a := range s.Areas {
		items, err := p.resolveArea(ctx, a, i == 0)
		if err != nil {
			return nil, err
		}
		p.areas = append(p.areas, items)
	}
	return p, nil
}

func (p *plan) conflict(name, reason string) {
	if !slices.ContainsFunc(p.conflicts[max(0, len(p.conflicts)-100):], func(c facts.Conflict) bool { return string(c.Path) == name && !c.Merges }) {
		p.conflicts = append(p.conflicts, facts.Conflict{Path: text.Raw(name), Reason: reason})
	}
}

func (p *plan) resolveArea(ctx context.Context, a area, isWorkTree bool) ([]*item, error) {
	tree, err := nofollow.Open(string(a.Root))
	if err != nil {
		return nil, fmt.Errorf("cannot open the checkout: %w", err)
	}
	defer tree.Close()
	items, byPath := make([]*item, len(a.Entries)), make(map[string]*item, len(a.Entries))
	for i, e := range a.Entries {
		it := &item{entry: e, parent: byPath[path.Dir(string(e.Path))]}
		items[i], byPath[string(e.Path)] = it, it
		switch own := p.overrides[string(e.Path)]; {
		case a.Beside:
			p.resolveBeside(tree, it)
		case isWorkTree && own.skip:
		case isWorkTree && own.conflict != "":
			it.now, _ = tree.Look(string(e.Path))
			it.fate = contested
			p.conflict(string(e.Path), own.conflict)
		default:
			if err := p.resolve(ctx, tree, it); err != nil {
				return nil, err
			}
		}
	}
	// A folder goes only if all that is in it now goes too.
	for _, it := range slices.Backward(items) {
		if it.fate != replace || !it.now.Is(nofollow.Dir) {
			continue
		}
		names, err := tree.List(string(it.Path))
		stays := err != nil || slices.ContainsFunc(names, func(base string) bool {
			child := byPath[path.Join(string(it.Path), base)]
			return child == nil || child.fate != replace
		})
		if stays && it.New == nil {
			it.fate = leave
		} else if stays {
			it.fate = contested
			p.conflict(string(it.Path), "the task replaces this folder, and it holds files that are not the task's to remove")
		}
	}
	return items, ctx.Err()
}

// resolveBeside lets a task make a name beside the checkout, and change none
// that is there: it never saw what that holds.
func (p *plan) resolveBeside(tree *nofollow.Folder, it *item) {
	if it.parent != nil {
		it.fate = it.parent.fate
		return
	}
	var err error
	switch it.now, err = tree.Look(string(it.Path)); {
	case err == nil && it.now == nil:
		it.fate = replace
	case err != nil || it.now.Is(nofollow.Dir) || !matches(tree, string(it.Path), it.now, it.New):
		it.fate = contested
		p.conflict("../"+string(it.Path), "something else has that name beside the checkout")
	}
}

// isCommitted reports whether the user's file is as a commit has it that the task builds on.
func (p *plan) isCommitted(tree *nofollow.Folder, it *item) bool {
	own, ok := p.overrides[string(it.Path)]
	if !ok || it.now.Is(nofollow.Dir) {
		return false
	}
	var content []byte
	if it.now.Is(nofollow.File) && it.now.Size <= 8*workspace.MaxMerged {
		content, _ = tree.Read(string(it.Path), it.now.Size)
	}
	return isStoredAs(own.over, it.now, bytes.NewReader(content))
}

func (p *plan) resolve(ctx context.Context, tree *nofollow.Folder, it *item) (err error) {
	name := string(it.Path)
	if it.inside() && it.parent.New.Is(nofollow.Dir) {
		if it.New != nil {
			it.fate = replace
		}
		return nil
	}
	it.now, err = tree.LookInCheckout(name)
	reason := ""
	switch {
	case errors.Is(err, nofollow.ErrNoFolder) && it.New == nil:
	case err != nil && it.parent != nil && it.parent.fate == contested:
		it.fate = contested
	case errors.Is(err, nofollow.ErrNoFolder):
		reason = nofollow.ErrNoFolder.Error()
	case err != nil:
		reason = "it cannot be read"
	case it.now.Is(nofollow.Dir) && it.New.Is(nofollow.Dir):
		if it.Old.Is(nofollow.Dir) && it.Old.Perm == it.now.Perm {
			it.fate = setMode
		}
	case it.Old.SameStamp(it.now) && !it.now.Is(nofollow.Repository) || matches(tree, name, it.now, it.Old):
		if it.Old != nil || it.New != nil {
			it.fate = replace
		}
	case matches(tree, name, it.now, it.New):
	case p.isCommitted(tree, it):
		it.fate = replace
	default:
		if reason, err = p.merge(ctx, tree, it); err != nil {
			return err
		}
	}
	if reason != "" {
		it.fate = contested
		p.conflict(name, reason)
	}
	return nil
}

// matches reports whether what is at a path now has the content of want.
func matches(tree *nofollow.Folder, name string, now, want *nofollow.Node) bool {
	switch {
	case now.Is(nofollow.Dir) && want.Is(nofollow.Dir):
		return true
	case now.Is(nofollow.Repository) && want.Is(nofollow.Repository):
		return now.Sum == want.Sum
	case now.Is(nofollow.File) && want.Is(nofollow.File) && now.Size == want.Size && want.Sum != "" && now.Sum == "":
		if sum, err := tree.CopyTo(io.Discard, name, now.Size); err == nil {
			now.Sum = sum
		}
	}
	return sameContent(now, want)
}

// merge joins the user's edit and the task's, or returns why it cannot.
func (p *plan) merge(ctx context.Context, tree *nofollow.Folder, it *item) (reason string, err error) {
	switch {
	case it.Old == nil:
		return "it was also made outside the task", nil
	case it.now == nil:
		return "the task changes it, and it was deleted outside the task", nil
	case it.New == nil:
		return "the task deletes it, and it was changed outside the task", nil
	}
	const overlap = "it was also changed outside the task, and the two edits do not merge"
	if !it.Old.Stored || !it.now.Is(nofollow.File) || !it.New.Is(nofollow.File) || max(it.Old.Size, it.now.Size, it.New.Size) > workspace.MaxMerged {
		return overlap, nil
	}
	users, err := tree.Read(string(it.Path), it.now.Size)
	if err != nil {
		return "it cannot be read", nil
	}
	base, baseErr := io.ReadAll(p.stage.content(it.Old))
	tasks, tasksErr := io.ReadAll(p.stage.content(it.New))
	if err := errors.Join(baseErr, tasksErr, p.stage.verify(it.Old), p.stage.verify(it.New)); err != nil {
		return "", err
	}
	merged, clean, err := git.MergeText(ctx, base, users, tasks)
	if !clean {
		return overlap, err
	}
	perm := it.now.Perm
	if perm == it.Old.Perm {
		perm = it.New.Perm
	}
	if perm != it.now.Perm || !bytes.Equal(merged, users) {
		it.fate, it.users, it.merged = replace, users, append([]byte{}, merged...)
		it.New = &nofollow.Node{Kind: nofollow.File, Perm: perm, Size: int64(len(merged)), Sum: nofollow.SumOf(merged)}
		p.conflicts = append(p.conflicts, facts.Conflict{Path: it.Path, Reason: "it was also changed outside the task", Merges: true})
	}
	return "", nil
}

func (p *plan) resolveRepo(ctx context.Context, b *stagedRepo) error {
	repo := string(b.Path)
	if b.Problem != "" {
		p.conflict(path.Join(repo, ".git"), "the task's git state cannot be read: "+b.Problem)
	}
	var keys []string
	b.moves, keys = gitstate.Rebase(b.aligned, b.now)
	for _, key := range keys {
		if name := gitstate.PlaceOf(repo, key); gitstate.HasMove(b.diverged, key) {
			p.conflict(name, "it has new commits outside the task too; approving offers to put the task's on top")
		} else if gitstate.IsBranchOrTag(key) || key == git.KeyHead {
			p.conflict(name, "it was also moved outside the task")
		} else if len(b.diverged) == 0 || !strings.HasPrefix(key, git.KeyIndex) {
			p.conflict(name, "git's index or settings for it were also changed outside the task")
		}
	}
	if b.IsNew() || len(b.moves) == 0 {
		return nil
	}
	busy, err := b.Checkout().BusyBranches(ctx)
	for _, m := range b.moves {
		if busy[string(m.Key)] && !slices.ContainsFunc(p.stage.Repos, func(r *repoChange) bool { return r != b.repoChange && r.CommonDir == b.CommonDir && r.EndHead == m.Key }) {
			p.conflict(gitstate.PlaceOf(repo, string(m.Key)), "another work tree is on this branch")
		}
	}
	return err
}

// obstacle says why the plan cannot be carried out, if it cannot.
func (p *plan) obstacle() error {
	names := p.contested()
	for _, repo := range p.stage.Repos {
		if len(repo.Unfinished) > 0 {
			return fmt.Errorf("the task left a %s unfinished; end it with \"git escrow run --resume %.8s -- COMMAND\"", repo.Unfinished[0], p.stage.Task)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("the task's changes conflict with the checkout at %s, and nothing was overwritten; %s", few(names), waysOn(p.stage.Task))
}

// contested names the conflicts that do not merge.
func (p *plan) contested() (names []string) {
	for _, c := range p.conflicts {
		if !c.Merges {
			names = append(names, text.Line(c.Path))
		}
	}
	return names
}
