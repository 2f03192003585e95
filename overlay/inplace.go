package overlay

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/sandbox"
	"example.com/git-escrow/internal/text"
)

// inPlaceMounts shows the real work tree. Git directories are overlaid as
// ever, since more than their config and hooks can make git run a program; and
// what points to one, or is run or included by one, is read-only.
func (w *Workspace) inPlaceMounts() ([]sandbox.Mount, error) {
	start, err := w.start()
	if err != nil {
		return nil, err
	}
	settings, err := w.checkout.Settings(context.Background())
	if err != nil {
		return nil, err
	}
	guarded := gitFiles(w.checkout, settings)
	for _, repo := range start.Repos {
		guarded = append(guarded, path.Join(repo.Path, ".git"))
	}
	mounts := []sandbox.Mount{{Kind: sandbox.Bind, Target: w.checkout.Root}}
	for _, name := range guarded {
		name = filepath.Join(w.checkout.Root, name)
		_, _, overlaid := w.inUpper(name)
		if real, err := filepath.EvalSymlinks(name); err == nil && real == name && !overlaid {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Target: name})
		}
	}
	return mounts, nil
}

// reportInPlace names the changed files that the policy says run on the host.
func (w *Workspace) reportInPlace(ctx context.Context) error {
	start, err := w.start()
	if err != nil {
		return err
	}
	settings, err := w.checkout.Settings(ctx)
	if err != nil {
		return err
	}
	walk := &walker{ctx: ctx}
	now, err := walk.open(w.checkout.Root)
	if err != nil {
		return err
	}
	walk.tree.close()
	files := &facts.Files{}
	noteChanged(files, gitFiles(w.checkout, settings), now.aliases(w.checkout.Root), ".", start.Tree, now)
	if len(files.Ignored)+len(files.Linked)+len(files.GitFiles)+len(files.Repositories) == 0 {
		return nil
	}
	input := &facts.Input{Version: facts.Version, Kind: facts.KindFiles, Actor: facts.Actor{Agent: true}, Files: files}
	decision, err := w.door.boundary.Judge(ctx, input, nil)
	if len(decision.Findings) > 0 {
		w.note("these files have changed in place and can run on this machine by themselves; look at them first:")
	}
	for _, finding := range decision.Findings {
		w.note("  %s", finding)
	}
	return err
}

func noteChanged(f *facts.Files, gitFiles []string, aliases []alias, dir string, before, now *snapshot) {
	bare := now.child("HEAD") != nil && (now.child("commondir") != nil || now.child("objects") != nil && now.child("refs") != nil)
	for _, base := range slices.Sorted(maps.Keys(now.Children)) {
		name, was, is := path.Join(dir, base), before.child(base), now.child(base)
		switch changed := !was.node().sameStamp(is.node()); {
		case is.node().is(kindRepository):
			if !was.node().is(kindRepository) {
				f.Repositories = append(f.Repositories, text.Raw(dir))
			}
		case is.node().is(kindFolder):
			noteChanged(f, gitFiles, aliases, name, was, is)
		case changed && bare && (base == "config" || base == "commondir"):
			f.Repositories = append(f.Repositories, text.Raw(dir))
		case changed:
			noteName(f, name, gitFiles, true)
			noteAliases(f, name, aliases)
		}
	}
}
