package overlay

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

func (g *stager) storeRepos() error {
	for _, found := range g.found.repos {
		repo := &repoChange{Path: text.Raw(found.path), repoPlace: repoPlace{Format: found.state[keyFormat]}}
		if found.start != nil {
			repo.repoPlace = placeOfCheckout(&found.start.Checkout)
			repo.Head, repo.HeadCommit = text.Raw(found.start.State[git.KeyHead]), found.start.State.HeadCommit()
			repo.EndHead, repo.EndCommit = repo.Head, repo.HeadCommit
		}
		if err := os.MkdirAll(filepath.Join(g.stage.repoDir(repo), "objects", "pack"), 0o700); err != nil {
			return err
		}
		if found.now != nil && found.problem == "" {
			taken := *repo
			if err := g.takeState(found, &taken); g.ctx.Err() != nil {
				return g.ctx.Err()
			} else if err != nil {
				found.problem = err.Error()
			} else {
				repo = &taken
			}
		}
		if repo.Problem = text.Line(found.problem); repo.Problem != "" && repo.isNew() {
			g.leaveOutRepo(found.path, repo.Problem)
			continue
		}
		g.stage.Repos = append(g.stage.Repos, repo)
		if found.now != nil && repo.Problem == "" && !repo.isNew() {
			if err := errors.Join(g.storeLFS(repo), g.storeFinished(found)); err != nil {
				return err
			}
			g.dropUnusedIndex(found)
			g.noteWorkTrees(repo)
		}
	}
	return nil
}

func (g *stager) leaveOutRepo(dir, why string) {
	work := &g.stage.Areas[0]
	work.Entries = slices.DeleteFunc(work.Entries, func(e entry) bool { return string(e.Path) == dir+"/.git" })
	g.found.files.leaveOut(dir+"/.git", why)
	// What "git worktree add" made arrives as a plain folder.
	if files := g.found.files; why == addedWorkTree && !slices.Contains(files.posing, dir) && !slices.Contains(files.bareRepositories(g.found.start.Tree), dir) {
		g.stage.Nested = slices.DeleteFunc(g.stage.Nested, func(nested text.Raw) bool { return string(nested) == dir })
	}
}

// takeState checks an export, all of which is the task's word, and keeps from
// it the task's own moves and their objects.
func (g *stager) takeState(found *foundRepo, repo *repoChange) error {
	if repo.isNew() {
		if err := g.initRepo(found, repo); err != nil {
			return err
		}
	}
	delete(found.state, keyFormat)
	delete(found.state, keyShallow)
	b, err := openBench(g.ctx, g.stage, repo)
	if err != nil {
		return err
	}
	// The task may have fetched past the end of a shallow history. The mirror has what lies between.
	if !repo.isNew() && b.isShallow() {
		if err := g.door.readHost(g.ctx, b, false); err != nil {
			return err
		}
	}
	if found.pack != "" {
		pack, err := os.Open(found.pack)
		if err != nil {
			return err
		}
		defer pack.Close()
		if err := b.repo.AcceptPack(g.ctx, pack, b.isPartial()); err != nil {
			return err
		}
	}
	g.chooseMoves(found, b)
	if err := g.checkMoves(b); err != nil {
		return err
	}
	if err := g.followUser(found, b); err != nil {
		return err
	}
	// A branch that the user switched to meanwhile, and the task went on with, is where it began.
	end := found.state[git.KeyHead]
	if hasMove(repo.Moves, end) && !hasMove(repo.Moves, git.KeyHead) {
		repo.Head = text.Raw(end)
	}
	if hasMove(repo.Moves, git.KeyHead) {
		repo.EndHead = text.Raw(end)
	} else {
		repo.EndHead = repo.Head
	}
	found.state[git.KeyHead] = string(repo.EndHead)
	if repo.EndCommit = found.state.HeadCommit(); repo.EndCommit != "" && !git.IsID(repo.EndCommit) {
		return errors.New("HEAD is not well formed")
	}
	return nil
}

func (g *stager) initRepo(found *foundRepo, repo *repoChange) error {
	repo.Shallow = found.state[keyShallow]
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
