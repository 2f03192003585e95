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

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// A plan is what applying a stage would do to the host as it is now.
type plan struct {
	stage     *stage
	areas     [][]*item
	benches   []*bench
	conflicts []facts.Conflict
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
	now    *node
	parent *item // its folder's item, if the folder changes too

	// The user's content, and its merge with the task's. New describes the merge.
	users, merged []byte
}

// inside reports whether the item comes or goes together with its folder.
func (it *item) inside() bool { return it.parent != nil && it.parent.fate == replace }

func (d *Door) plan(ctx context.Context, s *stage, fetch bool) (*plan, error) {
	p := &plan{stage: s}
	for _, a := range s.Areas {
		items, err := p.resolveArea(ctx, a)
		if err != nil {
			return nil, err
		}
		p.areas = append(p.areas, items)
	}
	for i, repo := range s.Repos {
		if _, err := os.Stat(filepath.Join(string(repo.Root), ".git")); i > 0 && !repo.isNew() && err != nil {
			if len(repo.Moves) > 0 {
				p.conflict(path.Join(string(repo.Path), ".git"), "the repository was removed outside the task")
			}
			p.benches = append(p.benches, &bench{repoChange: &repoChange{Path: repo.Path}, repo: p.benches[0].repo})
			continue
		}
		b, err := openBench(ctx, s, repo)
		if err == nil {
			err = d.readHost(ctx, b, fetch && i == 0)
		}
		if err == nil {
			err = p.resolveRepo(ctx, b)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the repository %q: %w", path.Join(s.root(), string(repo.Path)), err)
		}
		p.benches = append(p.benches, b)
	}
	return p, nil
}

func (p *plan) conflict(name, reason string) {
	if !slices.ContainsFunc(p.conflicts[max(0, len(p.conflicts)-100):], func(c facts.Conflict) bool { return string(c.Path) == name && !c.Merges }) {
		p.conflicts = append(p.conflicts, facts.Conflict{Path: text.Raw(name), Reason: reason})
	}
}

func (p *plan) resolveArea(ctx context.Context, a area) ([]*item, error) {
	tree, err := openFolder(string(a.Root))
	if err != nil {
		return nil, fmt.Errorf("cannot open the checkout: %w", err)
	}
	defer tree.close()
	items, byPath := make([]*item, len(a.Entries)), make(map[string]*item, len(a.Entries))
	for i, e := range a.Entries {
		it := &item{entry: e, parent: byPath[path.Dir(string(e.Path))]}
		items[i], byPath[string(e.Path)] = it, it
		if err := p.resolve(ctx, tree, it); err != nil {
			return nil, err
		}
	}
	// A folder goes only if all that is in it now goes too.
	for _, it := range slices.Backward(items) {
		if it.fate != replace || !it.now.is(kindFolder) {
			continue
		}
		names, err := tree.list(string(it.Path))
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

func (p *plan) resolve(ctx context.Context, tree *folder, it *item) (err error) {
	name := string(it.Path)
	if it.inside() && it.parent.New.is(kindFolder) {
		if it.New != nil {
			it.fate = replace
		}
		return nil
	}
	it.now, err = lookInCheckout(tree, name)
	reason := ""
	switch {
	case errors.Is(err, errNoFolder) && it.New == nil:
	case err != nil && it.parent != nil && it.parent.fate == contested:
		it.fate = contested
	case errors.Is(err, errNoFolder):
		reason = errNoFolder.Error()
	case err != nil:
		reason = "it cannot be read"
	case it.now.is(kindFolder) && it.New.is(kindFolder):
		if it.Old.is(kindFolder) && it.Old.Perm == it.now.Perm {
			it.fate = setMode
		}
	case it.Old.sameStamp(it.now) && !it.now.is(kindRepository) || matches(tree, name, it.now, it.Old):
		if it.Old != nil || it.New != nil {
			it.fate = replace
		}
	case matches(tree, name, it.now, it.New):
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
func matches(tree *folder, name string, now, want *node) bool {
	switch {
	case now.is(kindFolder) && want.is(kindFolder):
		return true
	case now.is(kindRepository) && want.is(kindRepository):
		return now.Sum == want.Sum
	case now.is(kindFile) && want.is(kindFile) && now.Size == want.Size && want.Sum != "" && now.Sum == "":
		if sum, err := tree.copyTo(io.Discard, name, now.Size); err == nil {
			now.Sum = sum
		}
	}
	return sameContent(now, want)
}

// merge joins the user's edit and the task's, or returns why it cannot.
func (p *plan) merge(ctx context.Context, tree *folder, it *item) (reason string, err error) {
	switch {
	case it.Old == nil:
		return "it was also made outside the task", nil
	case it.now == nil:
		return "the task changes it, and it was deleted outside the task", nil
	case it.New == nil:
		return "the task deletes it, and it was changed outside the task", nil
	}
	const overlap = "it was also changed outside the task, and the two edits do not merge"
	if !it.Old.Stored || !it.now.is(kindFile) || !it.New.is(kindFile) || max(it.Old.Size, it.now.Size, it.New.Size) > maxMerged {
		return overlap, nil
	}
	users, err := tree.read(string(it.Path), it.now.Size)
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
		it.New = &node{Kind: kindFile, Perm: perm, Size: int64(len(merged)), Sum: sumOf(merged)}
		p.conflicts = append(p.conflicts, facts.Conflict{Path: it.Path, Reason: "it was also changed outside the task", Merges: true})
	}
	return "", nil
}

func (p *plan) resolveRepo(ctx context.Context, b *bench) error {
	repo := string(b.Path)
	if b.Problem != "" {
		p.conflict(path.Join(repo, ".git"), "the task's git state cannot be read: "+b.Problem)
	}
	var keys []string
	b.moves, keys = rebase(b.Moves, b.now)
	for _, key := range keys {
		if name := placeOf(repo, key); isBranchOrTag(key) || key == git.KeyHead {
			p.conflict(name, "it was also moved outside the task")
		} else {
			p.conflict(name, "git's index or settings for it were also changed outside the task")
		}
	}
	if b.isNew() || len(b.moves) == 0 {
		return nil
	}
	// The files were made for the commit that the task ended on.
	head, commit := b.now[git.KeyHead], b.now.HeadCommit()
	switched := hasMove(b.moves, git.KeyHead) && commit != b.HeadCommit
	if switched || hasMove(b.moves, string(b.Head)) && head != string(b.Head) && head != string(b.EndHead) {
		p.conflict(placeOf(repo, git.KeyHead), "it was also moved outside the task")
	}
	busy, err := b.checkout().BusyBranches(ctx)
	for _, m := range b.moves {
		if busy[string(m.Key)] && !slices.ContainsFunc(p.stage.Repos, func(r *repoChange) bool { return r != b.repoChange && r.CommonDir == b.CommonDir && r.EndHead == m.Key }) {
			p.conflict(placeOf(repo, string(m.Key)), "another work tree is on this branch")
		}
	}
	return err
}

// obstacle says why the plan cannot be carried out, if it cannot.
func (p *plan) obstacle() error {
	var names []string
	for _, c := range p.conflicts {
		if !c.Merges {
			names = append(names, text.Line(c.Path))
		}
	}
	for _, repo := range p.stage.Repos {
		if len(repo.Unfinished) > 0 {
			return fmt.Errorf("the task left a %s unfinished; end it with \"git escrow run --resume %.8s -- COMMAND\"", repo.Unfinished[0], p.stage.Task)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("the task's changes conflict with the checkout at %s, and nothing was overwritten; "+
		"approve with --except PATH or --to-branch NAME, or take the changes from \"git escrow show --patch %.8s\"", few(names), p.stage.Task)
}
