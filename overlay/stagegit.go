package overlay

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
)

func (g *stager) storeRepos() error {
	var trees []*foundRepo
	for _, found := range g.found.repos {
		if found.start == nil && found.State[gitstate.KeyCommon] != "" {
			trees = append(trees, found)
		} else if err := g.storeRepo(found); err != nil {
			return err
		}
	}
	for _, found := range trees {
		if err := g.storeWorkTree(found); g.ctx.Err() != nil {
			return g.ctx.Err()
		} else if err != nil {
			g.leaveOutRepo(found.path, text.Line(err.Error()))
		}
	}
	return nil
}

func (g *stager) storeRepo(found *foundRepo) error {
	repo := &repoChange{Path: text.Raw(found.path), Place: gitstate.Place{Format: found.State[gitstate.KeyFormat]}}
	if start := found.start; start != nil {
		repo.Place = gitstate.PlaceOfCheckout(start.host)
		repo.Head, repo.HeadCommit = text.Raw(start.state[git.KeyHead]), start.state.HeadCommit()
		repo.EndHead, repo.EndCommit = repo.Head, repo.HeadCommit
	}
	if err := g.stage.makeRepoDir(repo); err != nil {
		return err
	}
	if found.now != nil && found.Problem == "" {
		taken := *repo
		if err := g.takeState(found, &taken); g.ctx.Err() != nil {
			return g.ctx.Err()
		} else if err != nil {
			found.Problem = err.Error()
		} else {
			repo = &taken
		}
	}
	if repo.Problem = text.Line(found.Problem); repo.Problem != "" && repo.IsNew() {
		g.leaveOutRepo(found.path, repo.Problem)
		return nil
	}
	if g.stage.Repos = append(g.stage.Repos, repo); found.now == nil || repo.Problem != "" || repo.IsNew() {
		return nil
	}
	g.setSettingsApart(repo)
	g.storeFinished(found)
	return errors.Join(g.storeLFS(repo), g.noteHooks(repo))
}

// gitEntry returns the area that has the entry of a new repository's .git, and its position.
func (g *stager) gitEntry(dir string) (*area, int) {
	name, beside := strings.CutPrefix(dir+"/.git", "../")
	a := &g.stage.Areas[slices.IndexFunc(g.stage.Areas, func(a area) bool { return a.Beside == beside })]
	return a, slices.IndexFunc(a.Entries, func(e entry) bool { return string(e.Path) == name })
}

func (g *stager) leaveOutRepo(dir, why string) {
	a, i := g.gitEntry(dir)
	a.Entries = slices.Delete(a.Entries, i, i+1)
	g.found.files.leaveOut(dir+"/.git", why)
}

// takeState checks an export, all of which is the task's word, and keeps from
// it the task's own moves and their objects.
func (g *stager) takeState(found *foundRepo, repo *repoChange) error {
	if repo.IsNew() {
		if err := g.initRepo(found, repo); err != nil {
			return err
		}
	}
	if err := g.noteOtherRefs(found); err != nil {
		return err
	}
	for _, key := range []string{gitstate.KeyFormat, gitstate.KeyShallow, gitstate.KeyOther} {
		delete(found.State, key)
	}
	b, err := openStagedRepo(g.ctx, g.stage, repo)
	if err != nil {
		return err
	}
	// The task may have fetched past the end of a shallow history. The mirror has what lies between.
	if !repo.IsNew() && b.isShallow() {
		if err := g.door.readHost(g.ctx, b, false); err != nil {
			return err
		}
	}
	if err := g.acceptPack(found, b); err != nil {
		return err
	}
	if err := errors.Join(g.chooseMoves(found, b), g.checkMoves(b, b.Moves)); err != nil {
		return err
	}
	if err := g.takeReflog(found, b); err != nil {
		return err
	}
	if err := g.checkMoves(b, []git.Move{gitstate.NewMove(git.KeyHead, "", found.State[git.KeyHead])}); err != nil {
		return err
	}
	repo.EndHead = text.Raw(found.State[git.KeyHead])
	if repo.EndCommit = found.State.HeadCommit(); repo.EndCommit != "" && !git.IsID(repo.EndCommit) {
		return errors.New("HEAD is not well formed")
	}
	return nil
}

func (g *stager) acceptPack(found *foundRepo, b *stagedRepo) error {
	if found.Pack == "" {
		return nil
	}
	pack, err := os.Open(found.Pack)
	if err != nil {
		return err
	}
	defer pack.Close()
	return b.repo.AcceptPack(g.ctx, pack, b.isPartial())
}

// takeReflog keeps the new entries of the reflogs. Those of other work trees go to HEAD's.
func (g *stager) takeReflog(found *foundRepo, b *stagedRepo) error {
	var moves []git.Move
	for _, entry := range found.Log {
		if tree, other := strings.CutPrefix(string(entry.Ref), "worktrees/"); other {
			entry.Ref, entry.Message = git.KeyHead, text.Raw("in "+path.Dir(tree)+": ")+entry.Message
		} else if ref := string(entry.Ref); ref != git.KeyHead && (!gitstate.IsBranch(ref) || !gitstate.IsRefName(ref)) {
			return errors.New("a reflog is not well formed")
		}
		entry.Message = entry.Message[:min(len(entry.Message), 500)]
		b.Reflog, moves = append(b.Reflog, entry), append(moves, gitstate.NewMove("refs/heads/log", "", entry.ID))
	}
	if err := g.checkMoves(b, moves); err != nil || b.IsNew() {
		return err
	}
	present, err := b.Checkout().Repo().PresentObjects(g.ctx, gitstate.WantedBy(moves))
	b.Stranded = len(present) < len(gitstate.WantedBy(moves))
	return err
}

// noteOtherRefs names the refs that the task has moved and that do not come back.
func (g *stager) noteOtherRefs(found *foundRepo) error {
	if found.start == nil || found.State[gitstate.KeyOther] == "" {
		return nil
	}
	had, err := found.start.base.OtherRefs(g.ctx)
	for line := range strings.SplitSeq(found.State[gitstate.KeyOther], "\n") {
		if _, ref, _ := strings.Cut(line, " "); !slices.Contains(had, line) {
			g.found.files.leaveOut(gitstate.PlaceOf(found.path, ref), "only branches, tags, notes and stashes come back")
		}
	}
	return err
}

func (g *stager) initRepo(found *foundRepo, repo *repoChange) error {
	repo.Shallow = found.State[gitstate.KeyShallow]
	if repo.Format != "sha1" && repo.Format != "sha256" || slices.ContainsFunc(strings.Fields(repo.Shallow), func(id string) bool { return !git.IsID(id) }) {
		return errors.New("its format is not one that git has")
	}
	if _, err := git.Init(g.ctx, g.stage.repoDir(repo), repo.Format); err != nil {
		return err
	}
	return writeShallow(g.stage.repoDir(repo), repo.Shallow)
}

func writeShallow(gitDir, commits string) error {
	if ids := strings.Fields(commits); len(ids) > 0 {
		return os.WriteFile(filepath.Join(gitDir, "shallow"), []byte(strings.Join(ids, "\n")+"\n"), 0o644)
	}
	return nil
}
