package overlay

import (
	"errors"
	"fmt"
	"os"
	"path"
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

// chooseMoves tells the task's moves from what it merely saw the user do.
func (g *stager) chooseMoves(found *foundRepo, b *bench) {
	start, wrote := git.LocalState{}, func(string) bool { return true }
	if found.start != nil {
		start, wrote = found.start.State, g.writtenKeys(&found.start.Checkout)
	}
	// Refs belong to the first of the work trees that share them.
	shared := !b.isNew() && slices.ContainsFunc(g.stage.Repos, func(r *repoChange) bool { return r.CommonDir == b.CommonDir })
	for key := range found.state {
		if file, ok := strings.CutPrefix(key, git.KeyOperation); ok && git.OperationName(file) != "" && wrote(key) {
			b.Unfinished = append(b.Unfinished, git.OperationName(file))
		}
	}
	slices.Sort(b.Unfinished)
	b.Unfinished = slices.Compact(b.Unfinished)
	for _, m := range differences(start, found.state) {
		key := string(m.Key)
		inIndex := strings.HasPrefix(key, git.KeyIndex)
		if inIndex && !strings.Contains(string(m.Old), git.FlagSkip) && setting(b.settings, "core.sparsecheckout") != "true" {
			// The flag would hide the file's changes from git status.
			m.New = text.Raw(strings.ReplaceAll(string(m.New), git.FlagSkip, git.FlagNone))
		}
		switch remote, _, _ := strings.Cut(string(m.New), " "); {
		case m.Old == m.New, found.now[key] == string(m.New), strings.HasPrefix(key, git.KeyOperation):
		case !inIndex && strings.HasPrefix(key, "refs/") && !isRefName(key):
			b.Moves = append(b.Moves, m) // for checkMoves to refuse
		case !wrote(key), shared && !inIndex && key != git.KeyHead:
		case isTracking(key) && !b.isNew():
			b.Tracking = append(b.Tracking, m.Key)
		case strings.HasPrefix(key, git.KeyUpstream) && m.New != "" && remote != "." && setting(b.settings, "remote."+remote+".url") == "":
			if !b.isNew() {
				g.found.files.leaveOut("the upstream of "+strings.TrimPrefix(key, git.KeyUpstream), "the checkout has no such remote")
			}
		case isBranchOrTag(key) && m.New == "" && g.mayBePacked(b, key):
			g.found.files.leaveOut("the deletion of "+key, "git packed the checkout's refs while the task ran")
		default:
			b.Moves = append(b.Moves, m)
		}
	}
}

// mayBePacked reports whether a ref may only seem deleted, because the user's
// git moved it into a packed-refs file that the task's own hides.
func (g *stager) mayBePacked(b *bench, ref string) bool {
	info, err := os.Stat(filepath.Join(string(b.CommonDir), "packed-refs"))
	if err != nil || info.ModTime().UnixNano() <= g.state.Since {
		return false
	}
	return !g.wrote(filepath.Join(string(b.CommonDir), ref)) && !g.wrote(filepath.Join(string(b.CommonDir), "logs", ref))
}

func (g *stager) checkMoves(b *bench) error {
	objects := b.repo.Objects(g.ctx)
	defer objects.Close()
	for _, m := range b.Moves {
		found, err := needs(m)
		if err != nil {
			return err
		}
		for _, n := range found {
			if object, err := objects.Stat(n.id); err != nil || object.ID != n.id || n.kind != "" && object.Type != n.kind {
				return fmt.Errorf("%q refers to an object that is missing or of the wrong type", m.Key)
			}
		}
	}
	return nil
}

// followUser settles the moves that only seem contested, because the task saw
// the user's work while it ran and went on from it.
func (g *stager) followUser(found *foundRepo, b *bench) error {
	changed := map[text.Raw]bool{}
	for _, e := range g.stage.Areas[0].Entries {
		changed[e.Path] = true
	}
	var moves []git.Move
	for _, m := range b.Moves {
		key, now := string(m.Key), found.now[string(m.Key)]
		switch {
		case now == string(m.Old):
		case isBranch(key) && now != "" && m.New != "":
			behind, err := b.repo.SpanCommits(g.ctx, git.Span{Wants: []string{now}, Haves: []string{string(m.New)}})
			if err != nil {
				return err
			} else if len(behind) == 0 {
				m.Old = text.Raw(now)
			}
		case strings.HasPrefix(key, git.KeyIndex) && !g.task.InPlace && !changed[text.Raw(placeOf(found.path, key))]:
			blobs := blobsOf(string(m.New))
			if present, err := b.checkout().Repo().PresentObjects(g.ctx, blobs); err != nil {
				return err
			} else if len(present) == len(blobs) {
				continue
			}
		}
		moves = append(moves, m)
	}
	b.Moves = moves
	return nil
}

// storeLFS brings along the large files that the task's commits may point to.
// Each is named after its SHA-256, so none can pose as another.
func (g *stager) storeLFS(repo *repoChange) error {
	files, err := g.newScanner(g.ctx, filepath.Join(string(repo.CommonDir), "lfs", "objects"))
	if err != nil {
		return nil // the task stored none
	}
	defer files.close()
	if err := files.scan(".", nil, false); err != nil {
		return err
	}
	store, made := area{Root: repo.CommonDir}, map[string]bool{}
	for _, e := range files.entries {
		if err := g.storeNew(files.upper, e); err != nil {
			return err
		}
		if !e.New.is(kindFile) || string(e.Path) != path.Join(e.New.Sum[:2], e.New.Sum[2:4], e.New.Sum) {
			continue
		}
		name := path.Join("lfs/objects", string(e.Path))
		for _, dir := range []string{"lfs", "lfs/objects", path.Dir(path.Dir(name)), path.Dir(name)} {
			if !made[dir] {
				made[dir] = true
				store.Entries = append(store.Entries, entry{Path: text.Raw(dir), New: &node{Kind: kindFolder, Perm: 0o755}})
			}
		}
		e.New.Perm = 0o644
		store.Entries = append(store.Entries, entry{Path: text.Raw(name), New: e.New, Ignored: true})
	}
	if len(store.Entries) > 0 {
		g.stage.Areas = append(g.stage.Areas, store)
	}
	return nil
}

// operationFiles are what git keeps while a merge, rebase or the like is under way.
var operationFiles = strings.Fields(`MERGE_HEAD MERGE_MSG MERGE_MODE MERGE_RR MERGE_AUTOSTASH AUTO_MERGE SQUASH_MSG
	CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD rebase-merge rebase-apply sequencer
	BISECT_LOG BISECT_START BISECT_TERMS BISECT_NAMES BISECT_EXPECTED_REV BISECT_ANCESTORS_OK`)

// storeFinished removes the files of an operation that the user began and the task ended.
func (g *stager) storeFinished(found *foundRepo) error {
	gitDir := found.start.Checkout.GitDir
	if !slices.ContainsFunc(operationFiles, func(file string) bool {
		return found.start.State[git.KeyOperation+file] != "" && found.state[git.KeyOperation+file] == ""
	}) {
		return nil
	}
	files, err := g.newScanner(g.ctx, gitDir)
	if err != nil {
		return nil // the user has ended it
	}
	defer files.close()
	walk := &walker{ctx: g.ctx}
	if walk.tree, err = openFolder(gitDir); err != nil {
		return err
	}
	defer walk.tree.close()
	for _, file := range operationFiles {
		if n, _ := files.upper.look(file); n.is(kindWhiteout) {
			files.deleted(file, walk.take(file))
		}
	}
	g.stage.Areas = append(g.stage.Areas, area{Root: text.Raw(gitDir), Entries: files.entries})
	return nil
}
