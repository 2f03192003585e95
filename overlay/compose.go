package overlay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// compose writes the change of some items as two commits, on top of HEAD so
// that rules see the files around them.
func (p *plan) compose(ctx context.Context, items []*item, before, after []git.Edit) (base, tip string, err error) {
	for _, repo := range p.stage.Repos[1:] {
		if !strings.HasPrefix(string(repo.Path), "../") {
			before = append(before, git.Edit{Path: string(repo.Path)})
		}
	}
	for _, it := range items {
		if err := errors.Join(p.stage.verify(it.Old), p.stage.verify(it.New)); err != nil {
			return "", "", err
		}
		old := it.Old
		if it.merged != nil {
			old = it.now
		}
		before = append(before, p.stage.edit(string(it.Path), old, it.users))
		after = append(after, p.stage.edit(string(it.Path), it.New, it.merged))
	}
	root := p.repos[0]
	if base, err = root.repo.Compose(ctx, git.Draft{Parent: root.now.HeadCommit(), Edits: before}); err != nil {
		return "", "", err
	}
	tip, err = root.repo.Compose(ctx, git.Draft{Parent: base, Edits: after})
	return base, tip, err
}

// files returns the work tree's files and symlinks that change and that pass a test.
func (p *plan) files(keep func(*item) bool) []*item {
	return slices.DeleteFunc(slices.Clone(p.areas[0]), func(it *item) bool {
		return it.fate == leave || !it.Old.IsBlob() && !it.New.IsBlob() || !keep(it)
	})
}

// edit makes a path of a tree what n is. Content stands in for the stage's.
func (s *stage) edit(name string, n *nofollow.Node, content []byte) git.Edit {
	e := git.Edit{Path: name, Mode: gitMode(n)}
	if n.Is(nofollow.Link) {
		content = []byte(n.Link)
	}
	if content != nil {
		e.Content = io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content)))
	} else if n.Is(nofollow.File) {
		e.Content = s.content(n)
	}
	return e
}

func gitMode(n *nofollow.Node) string {
	switch {
	case n.Is(nofollow.Link):
		return git.ModeSymlink
	case !n.Is(nofollow.File):
		return ""
	case n.Perm&0o100 != 0:
		return git.ModeExecutable
	}
	return git.ModeFile
}

// indexEdit returns a move of the index as the edit of a tree.
func indexEdit(m git.Move) (git.Edit, bool) {
	name, ok := strings.CutPrefix(string(m.Key), git.KeyIndex)
	entries := git.IndexEntries(string(m.New))
	if !ok || len(entries) == 0 {
		return git.Edit{Path: name}, ok
	}
	last := entries[len(entries)-1]
	return git.Edit{Path: name, Mode: last.Mode, ID: last.ID}, last.Flag != git.FlagIntentToAdd
}
