package overlay

import (
	"context"
	"slices"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/workspace"
)

// Peek calls show with the file changes that a staged task has made so far, judged
// as if it ended now. It proposes nothing, and does not call show if there are none.
func (d *Door) Peek(ctx context.Context, task *ledger.Task, show func(*ledger.Record, *facts.Input) error) (err error) {
	w := &Workspace{door: d, task: task, dir: pool.Dir(d.home(), task.ID)}
	if w.checkout, err = git.Find(ctx, RootOf(ctx, d.home(), task)); err != nil {
		return err
	}
	if w.Settings, err = w.checkout.Settings(ctx); err != nil {
		return err
	}
	if w.copy, err = workspace.Open(w.dir, w.checkout, ""); err != nil {
		return err
	}
	if w.agreed, err = readAgreed(w.dir); err != nil {
		return err
	}
	if w.dotenvs, err = readDotenvs(w.dir); err != nil {
		return err
	}
	files := w.newScanner(ctx)
	files.passOver = func(name string, n *nofollow.Node) bool {
		return n != nil && !n.Is(nofollow.Link) && n.Perm&0o400 == 0 || n.Is(nofollow.File) && files.tree.IsBeingWritten(name) ||
			w.isOnlyForAllowed(ctx, files.tree, name)
	}
	if files.tree, err = nofollow.Open(w.copy.Files()); err != nil {
		return err
	}
	defer files.close()
	w.found = &collection{files: files, beside: &scanner{}}
	if err := files.scan(".", w.copy.Tree); err != nil || len(files.entries) == 0 {
		return err
	}
	if err := w.findRepos(ctx, false); err != nil {
		return err
	}
	name, dir, err := d.boundary.Stages().New()
	if err != nil {
		return err
	}
	defer d.boundary.Stages().Drop(ctx, name)
	s, _, err := w.stage(ctx, dir, Ending{}, "")
	if err != nil {
		return err
	}
	defer s.close()
	r, in, err := d.boundary.Rehearse(ctx, d, s.proposal(name, "", approvers.LocalAgent()))
	if err != nil {
		return err
	}
	// Only the task's own process knows the secrets that it has read.
	for i := range in.Changes {
		if slices.Contains(r.Labels, facts.LabelSecret) {
			in.Changes[i].Secrets = []facts.Secret{{Rule: secrets.KnownRule}}
		}
	}
	return show(r, in)
}
