package overlay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// A stager copies a task's changes out of its workspace.
type stager struct {
	*Workspace
	ctx     context.Context
	stage   *stage
	data    *dataWriter
	tree    *nofollow.Folder // the checkout
	readers map[*startRepo]*git.Objects
	known   *secrets.Known
	// settings are the changes of git's settings, which are proposed by themselves.
	settings []*repoChange
}

// stage fills dir, and returns it with the changes of git's settings. Run is
// empty for a part of the changes, after which the workspace is still needed.
func (w *Workspace) stage(ctx context.Context, dir string, end Ending, run string) (*stage, []*repoChange, error) {
	defer w.forgetCollection()
	data, err := appendData(dir)
	if err != nil {
		return nil, nil, err
	}
	defer data.file.Close()
	g := &stager{Workspace: w, ctx: ctx, known: end.Known, data: data, readers: map[*startRepo]*git.Objects{}}
	g.stage = &stage{dir: dir, manifest: w.newManifest()}
	g.stage.Run, g.stage.Failed, g.stage.Aliases = run, end.Failed && !w.task.InPlace, aliasesIn(w.copy.Tree, w.checkout.Root)
	if g.tree, err = nofollow.Open(w.checkout.Root); err != nil {
		return nil, nil, err
	}
	defer g.close()
	for _, step := range []func() error{g.markIgnored, g.storeFiles, g.storeBeside, g.storeRepos, g.storeEarlier, g.data.finish, g.findDestroyed, g.noteLostSecrets, g.stage.save} {
		if err := step(); err != nil {
			return nil, nil, err
		}
	}
	if left := slices.Concat(w.found.files.leftOut, w.found.beside.leftOut); len(left) > 0 && run != "" {
		w.note("left out: %s", few(left))
	}
	if err := w.door.noteKnown(ctx, dir, end.Known); err != nil {
		return nil, nil, err
	}
	s, err := openStage(dir)
	return s, g.settings, err
}

func (w *Workspace) newManifest() manifest {
	return manifest{
		Version: stageVersion, Task: w.task.ID, Checkout: w.state.Checkout, Live: w.task.InPlace,
		Review: w.task.Review, Areas: []area{{Root: text.Raw(w.checkout.Root)}},
	}
}

func (w *Workspace) forgetCollection() {
	if w.found == nil {
		return
	}
	w.found.files.close()
	w.found.beside.close()
	packs, _ := fs.Glob(os.DirFS(w.dir), "pack-*")
	for _, pack := range packs {
		_ = os.Remove(filepath.Join(w.dir, pack))
	}
	w.found = nil
}

func (g *stager) close() {
	g.tree.Close()
	for _, reader := range g.readers {
		reader.Close()
	}
}

func (g *stager) objectsOf(repo *startRepo) *git.Objects {
	if g.readers[repo] == nil {
		g.readers[repo] = repo.base.Repo().Objects(g.ctx)
	}
	return g.readers[repo]
}

func (g *stager) storeFiles() error {
	files, work := g.found.files, &g.stage.Areas[0]
	for _, e := range files.entries {
		if err := errors.Join(g.ctx.Err(), g.storeRestored(files.tree, e)); err != nil {
			return err
		}
		if e.Old.Is(nofollow.File) && !sameContent(e.Old, e.New) {
			g.storeOld(e)
		}
		// A file may have been touched, or written as it was.
		if !sameContent(e.Old, e.New) {
			work.Entries = append(work.Entries, e)
		}
	}
	nested := slices.DeleteFunc(slices.Clone(files.nested), func(dir string) bool { return g.copy.Tree.Find(dir+"/.git") != nil })
	nested = slices.Concat(nested, files.posing, files.bareRepositories(g.tree))
	slices.Sort(nested)
	for _, dir := range slices.Compact(nested) {
		g.stage.Nested = append(g.stage.Nested, text.Raw(dir))
	}
	return nil
}

func (g *stager) storeBeside() error {
	files := g.found.beside
	for _, e := range files.entries {
		if err := errors.Join(g.ctx.Err(), g.storeNew(files.tree, e)); err != nil {
			return err
		}
	}
	if len(files.entries) > 0 {
		g.stage.Areas = append(g.stage.Areas, area{Root: text.Raw(g.outside.Parent), Entries: files.entries, Beside: true})
	}
	return nil
}

func (g *stager) storeNew(tree *nofollow.Folder, e entry) error {
	if !e.New.Is(nofollow.File) {
		return nil
	}
	return g.data.store(e.New, func(w io.Writer) (string, error) { return tree.CopyTo(w, string(e.Path), e.New.Size) })
}

// storeOld keeps what a file held at the start, for the diff and for a merge.
// Where that is not to be had, a change by the user cannot be merged.
func (g *stager) storeOld(e entry) {
	name := string(e.Path)
	fromCheckout := func(w io.Writer) (string, error) {
		sum, err := g.tree.CopyTo(w, name, e.Old.Size)
		if now, _ := g.tree.Look(name); err == nil && sum != e.Old.Sum && (e.Old.Sum != "" || !e.Old.SameStamp(now)) {
			return "", errors.New("it has changed")
		}
		return sum, err
	}
	now, _ := g.tree.Look(name)
	switch {
	case !e.Old.SameStamp(now) && e.Old.Size <= workspace.MaxMerged:
		if content, ok := g.startContent(name); ok {
			_ = g.data.store(e.Old, func(w io.Writer) (string, error) { return nofollow.CopySummed(w, bytes.NewReader(content), e.Old.Size) })
		}
	case !e.Ignored && e.Old.Size <= int64(g.door.boundary.Settings().Limits.ScanSize):
		_ = g.data.store(e.Old, fromCheckout)
	case e.Old.Sum == "" && (e.New.Is(nofollow.File) && e.New.Size == e.Old.Size || !isBuildOutput(name, e.Ignored)):
		if sum, err := fromCheckout(io.Discard); err == nil {
			e.Old.Sum = sum
		}
	}
}

// startContent returns what a file of up to MaxMerged bytes held at the start:
// from the checkout, from what was saved, or from git.
func (g *stager) startContent(name string) ([]byte, bool) {
	return g.contentOf(name, g.copy.Tree.Find(name).Node())
}

func (g *stager) contentOf(name string, n *nofollow.Node) ([]byte, bool) {
	if n.Sum == "" || n.Size > workspace.MaxMerged {
		return nil, false
	}
	fits := func(content []byte) bool { return nofollow.SumOf(content) == n.Sum }
	if content, _ := g.tree.Read(name, n.Size); fits(content) {
		return content, true
	} else if content = g.copy.Saved(n.Sum); fits(content) {
		return content, true
	} else if real, _ := g.dotenvs.get(name); fits([]byte(real.Real)) {
		return []byte(real.Real), true
	}
	repo := g.startOf(name)
	if repo == nil {
		return nil, false
	}
	for _, e := range git.IndexEntries(repo.state[git.KeyIndex+nofollow.Relative(name, repo.Path)]) {
		_, content, _ := g.objectsOf(repo).Read(e.ID, workspace.MaxMerged)
		if !fits(content) { // git may have changed the line ends
			content = bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))
		}
		if fits(content) {
			return content, true
		}
	}
	return nil, false
}

// sameContent reports whether two nodes are known to differ in nothing that is applied.
func sameContent(a, b *nofollow.Node) bool {
	switch {
	case a == nil || b == nil:
		return a == b
	case a.Kind != b.Kind:
		return false
	case a.Is(nofollow.Link):
		return a.Link == b.Link
	case a.Is(nofollow.File):
		return a.Perm == b.Perm && a.Sum != "" && a.Sum == b.Sum
	}
	return a.Is(nofollow.Dir) && a.Perm == b.Perm
}

// noteKnown records in a new stage where it holds secrets that the task has
// read, so that a later judgement, which lacks the values, still sees them.
func (d *Door) noteKnown(ctx context.Context, dir string, known *secrets.Known) error {
	if known.Len() == 0 {
		return nil
	}
	s, err := openStage(dir)
	if err != nil {
		return err
	}
	defer s.close()
	p, err := d.plan(ctx, s, false)
	if err != nil {
		return err
	}
	seen, err := d.survey(ctx, p, known)
	if err != nil {
		return err
	}
	for _, c := range seen.changes {
		for _, secret := range c.Secrets {
			if secret.Rule == secrets.KnownRule {
				s.Known = append(s.Known, knownSecret{Path: c.Path, Secret: secret})
			}
		}
	}
	return s.save()
}
