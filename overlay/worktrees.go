package overlay

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// storeWorkTree stages what makes a folder a work tree of the checkout's
// repository. Escrow writes those files itself, so none holds a setting of the task's.
func (g *stager) storeWorkTree(found *foundRepo) error {
	repo := g.stage.Repos[0]
	if found.Problem != "" || repo.Problem != "" || found.State[gitstate.KeyCommon] != g.copy.Seen(string(repo.CommonDir)) {
		return errors.New("it is a work tree of another repository")
	}
	b, err := openStagedRepo(g.ctx, g.stage, repo)
	if err != nil {
		return err
	}
	tree, head := workTree{Path: text.Raw(found.path), Commit: found.State.HeadCommit()}, found.State[git.KeyHead]
	if err := errors.Join(g.acceptPack(found, b), g.checkMoves(b, []git.Move{gitstate.NewMove(git.KeyHead, "", head), gitstate.NewMove(git.KeyHead, "", tree.Commit)})); err != nil {
		return err
	}
	if tree.Staged, err = g.stagedIn(b, found.State, tree.Commit); err != nil {
		return err
	}
	index, err := b.repo.IndexOf(g.ctx, found.State, g.dir)
	if err != nil {
		return err
	}
	if !git.IsID(head) {
		head = "ref: " + head
	}
	root, dir := filepath.Join(g.checkout.Root, found.path), g.workTreeDir(repo, path.Base(found.path))
	if strings.ContainsAny(root, "\n\r") {
		return errors.New("its name has a line break")
	}
	tree.Dir = text.Raw(dir)
	folder := &nofollow.Node{Kind: nofollow.Dir, Perm: 0o755}
	own := []entry{{Path: tree.Dir, New: folder}}
	for _, file := range [][2]string{{"HEAD", head + "\n"}, {"commondir", "../..\n"}, {"gitdir", root + "/.git\n"}, {"index", string(index)}} {
		n, storeErr := g.data.node(0o644, []byte(file[1]))
		own, err = append(own, entry{Path: text.Raw(dir + "/" + file[0]), New: n}), errors.Join(err, storeErr)
	}
	link, storeErr := g.data.node(0o644, fmt.Appendf(nil, "gitdir: %s/%s\n", repo.CommonDir, dir))
	if err := errors.Join(err, storeErr); err != nil {
		return err
	}
	a, i := g.gitEntry(found.path)
	a.Entries[i].New, a.Entries[i].Ignored = link, true
	repo.Trees = append(repo.Trees, tree)
	for key := range found.State {
		if file, ok := strings.CutPrefix(key, git.KeyOperation); ok && git.OperationName(file) != "" {
			repo.Unfinished = append(repo.Unfinished, git.OperationName(file))
		}
	}
	if len(repo.Trees) == 1 {
		g.stage.Areas = append(g.stage.Areas, area{Root: repo.CommonDir, Trees: true, Entries: []entry{{Path: "worktrees", New: folder}}})
	}
	last := &g.stage.Areas[len(g.stage.Areas)-1]
	last.Entries = append(last.Entries, own...)
	if files := g.found.files; !slices.Contains(files.posing, found.path) && !slices.Contains(files.bareRepositories(g.tree), found.path) {
		g.stage.Nested = slices.DeleteFunc(g.stage.Nested, func(nested text.Raw) bool { return nested == tree.Path })
	}
	return nil
}

// stagedIn returns, checked, how an index differs from a commit.
func (g *stager) stagedIn(b *stagedRepo, state git.LocalState, commit string) ([]git.Move, error) {
	objects := b.repo.Objects(g.ctx)
	defer objects.Close()
	committed, index := git.LocalState{}, git.LocalState{}
	tree, err := objects.Tree(commit)
	if err == nil {
		err = tree.Walk(".", func(name string, e git.Entry) error {
			if e.Mode != git.ModeTree {
				committed[git.KeyIndex+name] = indexValue(e)
			}
			return nil
		})
	}
	for key, value := range state {
		if strings.HasPrefix(key, git.KeyIndex) {
			index[key] = value
		}
	}
	staged := gitstate.Differences(committed, index)
	return staged, errors.Join(err, g.checkMoves(b, staged))
}

// workTreeDir returns a folder of the git directory that no work tree has yet.
func (g *stager) workTreeDir(repo *repoChange, base string) string {
	if !gitstate.IsRefName("refs/" + base) {
		base = "tree"
	}
	for n, name := 1, "worktrees/"+base; ; n, name = n+1, "worktrees/"+base+strconv.Itoa(n) {
		staged := slices.ContainsFunc(repo.Trees, func(tree workTree) bool { return string(tree.Dir) == name })
		if _, err := os.Lstat(filepath.Join(string(repo.CommonDir), name)); err != nil && !staged {
			return name
		}
	}
}
