package overlay

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// A stager copies a task's changes out of its overlay.
type stager struct {
	*Workspace
	ctx     context.Context
	stage   *stage
	data    *dataWriter
	tree    *folder // the checkout
	readers map[*startRepo]*git.Objects
	known   *secrets.Known
}

func (w *Workspace) stage(ctx context.Context, dir string, end Ending) (*stage, error) {
	defer w.forgetCollection()
	data, err := os.OpenFile(filepath.Join(dir, "data"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer data.Close()
	g := &stager{Workspace: w, ctx: ctx, known: end.Known, data: &dataWriter{Writer: bufio.NewWriterSize(data, 1<<20)}, readers: map[*startRepo]*git.Objects{}}
	g.stage = &stage{dir: dir, manifest: manifest{
		Version: stageVersion, Task: w.task.ID, Run: w.state.Run, InPlace: w.task.InPlace,
		Failed: end.Failed && !w.task.InPlace, Review: w.task.Review, Areas: []area{{Root: text.Raw(w.checkout.Root)}},
	}}
	g.stage.Aliases = w.found.start.Tree.aliases(w.checkout.Root)
	if g.tree, err = openFolder(w.checkout.Root); err != nil {
		return nil, err
	}
	defer g.close()
	for _, step := range []func() error{g.markIgnored, g.storeFiles, g.storeRepos, g.data.Flush, g.stage.save} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if left := w.found.files.leftOut; len(left) > 0 {
		w.note("left out: %s", few(left))
	}
	if err := w.door.noteKnown(ctx, dir, end.Known); err != nil {
		return nil, err
	}
	return openStage(dir)
}

func (w *Workspace) forgetCollection() {
	if w.found == nil {
		return
	}
	if w.found.files.upper != nil {
		w.found.files.close()
	}
	packs, _ := filepath.Glob(filepath.Join(w.dir, "pack-*"))
	for _, pack := range packs {
		_ = os.Remove(pack)
	}
	w.found = nil
}

func (g *stager) close() {
	g.tree.close()
	for _, reader := range g.readers {
		reader.Close()
	}
}

func (g *stager) storeFiles() error {
	files, work := g.found.files, &g.stage.Areas[0]
	for _, e := range files.entries {
		if err := errors.Join(g.ctx.Err(), g.storeNew(files.upper, e)); err != nil {
			return err
		}
		if e.Old.is(kindFile) {
			g.storeOld(e)
		}
		// Opening a file for writing is enough to copy it up.
		if !sameContent(e.Old, e.New) {
			work.Entries = append(work.Entries, e)
		}
	}
	nested := slices.DeleteFunc(slices.Clone(files.nested), func(dir string) bool { return g.found.start.Tree.find(dir+"/.git") != nil })
	nested = slices.Concat(nested, files.posing, files.bareRepositories(g.found.start.Tree))
	slices.Sort(nested)
	for _, dir := range slices.Compact(nested) {
		g.stage.Nested = append(g.stage.Nested, text.Raw(dir))
	}
	return nil
}

func (g *stager) storeNew(upper *folder, e entry) error {
	if !e.New.is(kindFile) {
		return nil
	}
	return g.data.store(e.New, func(w io.Writer) (string, error) { return upper.copyTo(w, string(e.Path), e.New.Size) })
}

// storeOld keeps what a file held at the start, for the diff and for a merge.
// Where that is not to be had, a change by the user cannot be merged.
func (g *stager) storeOld(e entry) {
	name := string(e.Path)
	fromCheckout := func(w io.Writer) (string, error) {
		sum, err := g.tree.copyTo(w, name, e.Old.Size)
		if now, _ := g.tree.look(name); err == nil && !e.Old.sameStamp(now) {
			return "", errors.New("it has changed")
		}
		return sum, err
	}
	now, _ := g.tree.look(name)
	switch {
	case !e.Old.sameStamp(now):
		if content, ok := g.startContent(name); ok {
			_ = g.data.store(e.Old, func(w io.Writer) (string, error) { return copySummed(w, bytes.NewReader(content), e.Old.Size) })
		}
	case !e.Ignored && e.Old.Size <= int64(g.door.boundary.Settings().Limits.ScanSize):
		_ = g.data.store(e.Old, fromCheckout)
	case e.New.is(kindFile) && e.New.Size == e.Old.Size:
		if sum, err := fromCheckout(io.Discard); err == nil {
			e.Old.Sum = sum
		}
	}
}

func (g *stager) startContent(name string) ([]byte, bool) {
	s, repo := g.found.start.Tree.find(name), g.found.start.repoOf(name)
	if s.Saved || s.Blob == "" {
		return s.Content, s.Saved
	}
	if g.readers[repo] == nil {
		g.readers[repo] = repo.Checkout.Repo().Objects(g.ctx)
	}
	_, content, err := g.readers[repo].Read(s.Blob, maxMerged)
	if int64(len(content)) != s.Node.Size { // git may have changed the line ends
		content = bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))
	}
	return content, err == nil && int64(len(content)) == s.Node.Size
}

// sameContent reports whether two nodes are known to differ in nothing that is applied.
func sameContent(a, b *node) bool {
	switch {
	case a == nil || b == nil:
		return a == b
	case a.Kind != b.Kind:
		return false
	case a.is(kindLink):
		return a.Link == b.Link
	case a.is(kindFile):
		return a.Perm == b.Perm && a.Sum != "" && a.Sum == b.Sum
	}
	return a.is(kindFolder) && a.Perm == b.Perm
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
