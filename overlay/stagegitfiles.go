package overlay

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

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

// noteWorkTrees names the work trees that the task added where no file is kept.
func (g *stager) noteWorkTrees(repo *repoChange) {
	list := filepath.Join(string(repo.CommonDir), "worktrees")
	_ = g.inLayer(list, func(upper *folder, dir string) error {
		names, err := upper.list(dir)
		for _, name := range names {
			file := path.Join(dir, name, "gitdir")
			if n, _ := upper.look(file); n.is(kindFile) && n.Size <= maxPath {
				link, _ := upper.read(file, n.Size)
				if root := filepath.Dir(settingPath(strings.TrimSpace(string(link)), filepath.Join(list, name))); !under(root, g.checkout.Root) {
					g.found.files.leaveOut(root, "it is a work tree outside the checkout, so only what is committed to its branch comes back")
				}
			}
		}
		return err
	})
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
