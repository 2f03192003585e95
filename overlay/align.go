package overlay

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// A task's changes start from the commit that it found. If the checkout has gone
// on since, align works out which of them still belong in the work tree.

// An override decides a path in the place of the usual three-way comparison.
type override struct {
	skip     bool      // the change is in a commit, and reaches the checkout only there
	conflict string    // why the change cannot be applied
	over     git.Entry // the change builds on this version, and may replace it
}

// align sets b.aligned to the moves that are still the task's to make.
func (p *plan) align(ctx context.Context, b *stagedRepo) error {
	b.aligned, b.reflog = nil, b.Reflog
	for _, m := range b.Moves {
		key, now := string(m.Key), b.now[string(m.Key)]
		if !gitstate.IsBranch(key) && !gitstate.IsNotes(key) || now == "" || m.New == "" || now == string(m.Old) || now == string(m.New) {
			b.aligned = append(b.aligned, m)
			continue
		}
		ahead, aheadErr := b.isInOrder(ctx, string(m.Old), now, string(m.New))
		behind, behindErr := b.isInOrder(ctx, string(m.Old), string(m.New), now)
		if err := errors.Join(aheadErr, behindErr); err != nil {
			return err
		}
		if ahead {
			m.Old = text.Raw(now)
		} else if !behind {
			b.diverged = append(b.diverged, m)
		}
		if !behind {
			b.aligned = append(b.aligned, m)
		}
	}
	head, commit := b.now[git.KeyHead], b.now.HeadCommit()
	i := slices.IndexFunc(b.aligned, func(m git.Move) bool { return string(m.Key) == head })
	switch {
	case b.IsNew(), head == string(b.Head) && commit == b.HeadCommit, b.EndHead == b.Head && b.EndCommit == b.HeadCommit:
		return nil // one of the two has stayed where it was
	case head == string(b.EndHead) && (commit == b.EndCommit || i >= 0 && string(b.aligned[i].Old) == commit):
		return p.catchUp(ctx, b, commit)
	case i < 0 && gitstate.IsBranch(string(b.EndHead)):
		return p.stayPut(ctx, b)
	}
	if i < 0 || head != string(b.EndHead) {
		p.conflict(gitstate.PlaceOf(string(b.Path), git.KeyHead), "it was also moved outside the task")
	}
	return nil
}

// isInOrder reports whether each commit leads to the next. An empty first one is the start of time.
func (b *stagedRepo) isInOrder(ctx context.Context, first, second, third string) (ordered bool, err error) {
	if ordered, err = b.repo.Covered(ctx, second, []string{third}); ordered && first != "" {
		return b.repo.Covered(ctx, first, []string{second})
	}
	return ordered, err
}

// changedPaths returns what the later of two commits has at each path where they differ.
func (b *stagedRepo) changedPaths(ctx context.Context, from, to string) (map[string]git.Entry, error) {
	objects := b.repo.Objects(ctx)
	defer objects.Close()
	before, beforeErr := objects.Tree(from)
	after, afterErr := objects.Tree(to)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	found, err := objects.Comparer(math.MaxInt32).Compare(git.Comparison{Before: before.ID, After: after.ID})
	changed := make(map[string]git.Entry, len(found))
	for _, d := range found {
		if d.After.Mode != git.ModeTree && (d.After.Mode != "" || changed[d.Path].Mode == "") {
			changed[d.Path] = d.After
		}
	}
	return changed, err
}

// indexValue returns what the index has for a committed file.
func indexValue(e git.Entry) string {
	if e.Mode == "" {
		return ""
	}
	return git.IndexEntry{Mode: e.Mode, ID: e.ID, Stage: "0", Flag: git.FlagNone}.String()
}

// catchUp is for a task that has taken in the commits that the checkout has
// gained, as by a pull. Its files may replace those that they changed.
func (p *plan) catchUp(ctx context.Context, b *stagedRepo, commit string) error {
	gained, gainedErr := b.changedPaths(ctx, b.HeadCommit, commit)
	further, furtherErr := b.changedPaths(ctx, commit, b.EndCommit)
	if err := errors.Join(gainedErr, furtherErr); err != nil {
		return err
	}
	for i, m := range b.aligned {
		name, inIndex := strings.CutPrefix(string(m.Key), git.KeyIndex)
		if e, ok := gained[name]; inIndex && ok && b.now[string(m.Key)] == indexValue(e) {
			b.aligned[i].Old = text.Raw(indexValue(e))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(gained)) {
		if _, again := further[name]; again && !gitstate.HasMove(b.aligned, git.KeyIndex+name) {
			p.conflict(path.Join(string(b.Path), name), "the task takes back a change that was committed outside it")
		}
		p.overrides[path.Join(string(b.Path), name)] = override{over: gained[name]}
	}
	return nil
}

// stayPut is for a checkout that is on another branch than the task's last, or
// further along it. The task's commits only move their branch. What it has not
// committed is carried over, as "git switch" would.
func (p *plan) stayPut(ctx context.Context, b *stagedRepo) error {
	committed, err := b.changedPaths(ctx, b.HeadCommit, b.EndCommit)
	if err != nil {
		return err
	}
	b.aligned = slices.DeleteFunc(b.aligned, func(m git.Move) bool {
		name, inIndex := strings.CutPrefix(string(m.Key), git.KeyIndex)
		e, ok := committed[name]
		return m.Key == git.KeyHead || inIndex && ok && string(m.New) == indexValue(e)
	})
	elsewhere, branch := b.now[git.KeyHead] != string(b.EndHead), strings.TrimPrefix(string(b.EndHead), "refs/heads/")
	for _, e := range p.stage.Areas[0].Entries {
		name := string(e.Path)
		last, ok := committed[nofollow.Relative(name, string(b.Path))]
		switch {
		case !ok || !nofollow.Under(name, string(b.Path)) || !e.Old.IsBlob() && !e.New.IsBlob():
		case isStoredAs(last, e.New, p.stage.content(e.New)):
			p.overrides[name] = override{skip: true}
		case elsewhere:
			p.overrides[name] = override{conflict: "the task changed it again after committing it to " + branch + ", and the checkout is not on that branch"}
		}
	}
	if elsewhere {
		p.remarks = append(p.remarks, "the task's branch is "+text.Line(branch)+"; "+cmp.Or(strings.TrimPrefix(string(b.Path), "."), "the checkout")+" has moved meanwhile, and stays where it is")
		// "git switch -" goes by the words that these entries start with.
		b.reflog = slices.Clone(b.Reflog)
		for i := range b.reflog {
			b.reflog[i].Message = "in a task: " + b.reflog[i].Message
		}
	}
	return nil
}

// isStoredAs reports whether git stores a file as that entry of a tree. A folder is stored as none.
func isStoredAs(e git.Entry, n *nofollow.Node, content io.Reader) bool {
	if n.Is(nofollow.Link) {
		return e.Mode == git.ModeSymlink && blobID(e.ID, []byte(n.Link)) == e.ID
	}
	if !n.Is(nofollow.File) {
		return e.Mode == "" || e.Mode == git.ModeSubmodule
	}
	return e.Mode == gitMode(n) && slices.Contains(storedIDs(e.ID, n, content), e.ID)
}

// skipEmptied leaves out the folders that were made or removed only for the sake of skipped changes.
func (p *plan) skipEmptied(entries []entry) {
	if len(p.overrides) == 0 {
		return
	}
	needed := map[string]bool{}
	for _, e := range slices.Backward(entries) {
		name := string(e.Path)
		if need, holds := needed[name]; holds && !need && !e.Old.IsBlob() && !e.New.IsBlob() {
			p.overrides[name] = override{skip: true}
		}
		needed[path.Dir(name)] = needed[path.Dir(name)] || !p.overrides[name].skip
	}
}
