package overlay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// toBranch turns the task's files into a commit on top of its own, in each
// repository that it changed. Its other new refs and stashes come along.
func (d *Door) toBranch(ctx context.Context, s *stage, branch string) error {
	ref := "refs/heads/" + branch
	if !gitstate.IsRefName(ref) || branch == git.KeyHead {
		return fmt.Errorf("%q is not a name for a branch", branch)
	}
	edits := s.editsByRepo()
	for i, repo := range slices.Backward(s.Repos) {
		if strings.HasPrefix(string(repo.Path), "../") {
			continue // it is made beside the checkout all the same
		} else if repo.IsNew() || repo.Problem != "" {
			return fmt.Errorf("the repository %q cannot go on a branch; add --except %q", repo.Path, path.Join(string(repo.Path), ".git"))
		}
		if len(edits[i]) == 0 && repo.EndCommit == repo.HeadCommit && i > 0 {
			continue
		}
		b, err := openStagedRepo(ctx, s, repo)
		if err != nil {
			return err
		}
		commit, err := b.commitTo(ctx, ref, s.Task, slices.Collect(maps.Values(edits[i])))
		if err != nil {
			return err
		}
		if parent := s.repoOf(string(repo.Path)); i > 0 && s.hasSubmodule(ctx, s.Repos[parent], repo) {
			name := nofollow.Relative(string(repo.Path), string(s.Repos[parent].Path))
			edits[parent][name] = git.Edit{Path: name, Mode: git.ModeSubmodule, ID: commit}
		}
	}
	s.dropTrees(func(dir string) bool { return !strings.HasPrefix(dir, "../") })
	// The large files stay, for the commits that point to them.
	s.Areas = slices.DeleteFunc(s.Areas, func(a area) bool {
		return a.Root != s.Areas[0].Root && (len(a.Entries) == 0 || a.Entries[0].New == nil)
	})
	s.Areas[0].Entries, s.Nested, s.InPlace = nil, nil, false
	return nil
}

// editsByRepo returns what makes the task's last commit into its work tree.
func (s *stage) editsByRepo() []map[string]git.Edit {
	edits := make([]map[string]git.Edit, len(s.Repos))
	for i, repo := range s.Repos {
		edits[i] = map[string]git.Edit{}
		for _, m := range repo.Moves {
			if edit, ok := indexEdit(m); ok {
				edits[i][edit.Path] = edit
			}
		}
	}
	for _, e := range s.Areas[0].Entries {
		if i := s.repoOf(string(e.Path)); !e.Ignored && (e.Old.IsBlob() || e.New.IsBlob()) {
			name := nofollow.Relative(string(e.Path), string(s.Repos[i].Path))
			edits[i][name] = s.edit(name, e.New, nil)
		}
	}
	return edits
}

func (s *stage) hasSubmodule(ctx context.Context, parent, inner *repoChange) bool {
	objects := parent.Checkout().Repo().Objects(ctx)
	defer objects.Close()
	tree, _ := objects.Tree(parent.HeadCommit)
	found, _ := tree.Stat(nofollow.Relative(string(inner.Path), string(parent.Path)))
	return found.Mode == git.ModeSubmodule
}

// commitTo commits edits, and has a new branch take the place of the task's
// moves of the index, HEAD and the branch that it began on.
func (b *stagedRepo) commitTo(ctx context.Context, ref, task string, edits []git.Edit) (string, error) {
	now, err := b.Checkout().LocalRefs(ctx)
	if err != nil {
		return "", err
	} else if now[ref] != "" {
		return "", fmt.Errorf("the branch %q exists already; choose a new name", strings.TrimPrefix(ref, "refs/heads/"))
	}
	commit, err := b.commit(ctx, task, edits)
	if err != nil {
		return "", err
	}
	b.Moves = slices.DeleteFunc(b.Moves, func(m git.Move) bool {
		key := string(m.Key)
		replaced := m.Key == b.EndHead && (m.Old != "" || now[key] != "")
		return key == git.KeyHead || key == ref || replaced || strings.HasPrefix(key, git.KeyIndex)
	})
	b.Moves, b.Unfinished = append(b.Moves, gitstate.NewMove(ref, "", commit)), nil
	b.EndHead, b.EndCommit = b.Head, b.HeadCommit
	return commit, nil
}

func (b *stagedRepo) commit(ctx context.Context, task string, edits []git.Edit) (string, error) {
	identity, err := b.Checkout().Identity(ctx)
	if err == nil {
		err = b.convert(ctx, edits)
	}
	if err != nil {
		return "", err
	}
	commit, err := b.repo.Compose(ctx, git.Draft{Parent: b.EndCommit, Identity: identity, Message: "Uncommitted changes of task " + task + "\n", Edits: edits})
	if err != nil {
		return "", err
	}
	objects := b.repo.Objects(ctx)
	defer objects.Close()
	before, beforeErr := objects.Tree(b.EndCommit)
	after, afterErr := objects.Tree(commit)
	if before.ID == after.ID {
		commit = b.EndCommit
	}
	return commit, errors.Join(beforeErr, afterErr)
}

// convert stores as the user's "git add" would the files that it may change:
// those with a filter, and those with a carriage return.
func (b *stagedRepo) convert(ctx context.Context, edits []git.Edit) error {
	var names []string
	for _, edit := range edits {
		names = append(names, edit.Path)
	}
	filters, err := b.Checkout().Filters(ctx, names)
	for i, edit := range edits {
		if err != nil || edit.Content == nil || edit.Mode == git.ModeSymlink {
			continue
		}
		start := make([]byte, min(edit.Content.Size(), 8000))
		if _, _ = edit.Content.ReadAt(start, 0); filters[edit.Path] != "" || bytes.ContainsRune(start, '\r') {
			edits[i].ID, err = b.Checkout().StoreAs(ctx, b.repo, edit.Path, io.NewSectionReader(edit.Content, 0, edit.Content.Size()))
		}
	}
	return err
}
