package overlay

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// scanGit returns the task's changes to a folder in a git directory of the host's.
// The scanner must be closed, also after an error.
func (g *stager) scanGit(dir string) (*scanner, error) {
	root, name, before := g.copy.GitView(dir)
	files := g.newScanner(g.ctx)
	if files.tree, _ = openBelow(root, name); files.tree == nil {
		return files, nil // it has none
	}
	return files, files.scan(".", before)
}

// storeLFS brings along the large files that the task's commits may point to.
// Each is named after its SHA-256, so none can pose as another.
func (g *stager) storeLFS(repo *repoChange) error {
	files, err := g.scanGit(filepath.Join(string(repo.CommonDir), "lfs", "objects"))
	defer files.close()
	if err != nil {
		return err
	}
	store, made := area{Root: repo.CommonDir}, map[string]bool{}
	for _, e := range files.entries {
		if err := g.storeNew(files.tree, e); err != nil {
			return err
		}
		if !e.New.Is(nofollow.File) || string(e.Path) != path.Join(e.New.Sum[:2], e.New.Sum[2:4], e.New.Sum) {
			continue
		}
		name := path.Join("lfs/objects", string(e.Path))
		for _, dir := range []string{"lfs", "lfs/objects", path.Dir(path.Dir(name)), path.Dir(name)} {
			if !made[dir] {
				made[dir] = true
				store.Entries = append(store.Entries, entry{Path: text.Raw(dir), New: &nofollow.Node{Kind: nofollow.Dir, Perm: 0o755}})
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

// noteHooks names the hooks and rules that the task wrote, none of which come back.
func (g *stager) noteHooks(repo *repoChange) error {
	for _, dir := range []string{"hooks", "info"} {
		files, err := g.scanGit(filepath.Join(string(repo.CommonDir), dir))
		for _, e := range files.entries {
			if name := dir + "/" + string(e.Path); e.New.IsBlob() && name != "info/refs" && !g.isSameFile(files, e) {
				g.found.files.leaveOut(gitstate.PlaceOf(string(repo.Path), name), "git's hooks and its own files stay yours")
			}
		}
		if files.close(); err != nil {
			return err
		}
	}
	return nil
}

func (g *stager) isSameFile(files *scanner, e entry) bool {
	sum, _ := files.tree.CopyTo(io.Discard, string(e.Path), e.New.Size)
	return e.Old.Is(nofollow.File) && sum == e.Old.Sum
}

// operationFiles are what git keeps while a merge, rebase or the like is under way.
var operationFiles = strings.Fields(`MERGE_HEAD MERGE_MSG MERGE_MODE MERGE_RR MERGE_AUTOSTASH AUTO_MERGE SQUASH_MSG
	CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD rebase-merge rebase-apply sequencer
	BISECT_LOG BISECT_START BISECT_TERMS BISECT_NAMES BISECT_EXPECTED_REV BISECT_ANCESTORS_OK`)

// storeFinished removes the files of an operation that the user began and the task ended.
func (g *stager) storeFinished(found *foundRepo) {
	gitDir := found.start.host.GitDir
	if !slices.ContainsFunc(operationFiles, func(file string) bool {
		return found.start.state[git.KeyOperation+file] != "" && found.State[git.KeyOperation+file] == ""
	}) {
		return
	}
	files := g.newScanner(g.ctx)
	for _, file := range operationFiles {
		root, name, _ := g.copy.GitView(filepath.Join(gitDir, file))
		if _, err := os.Lstat(filepath.Join(root, name)); err != nil && g.copy.GitOriginal(filepath.Join(gitDir, file)) != nil {
			files.deleted(file, g.copy.GitOriginal(filepath.Join(gitDir, file)))
		}
	}
	g.stage.Areas = append(g.stage.Areas, area{Root: text.Raw(gitDir), Entries: files.entries})
}
