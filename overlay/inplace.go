package overlay

import (
	"context"
	"path"
	"path/filepath"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// inPlaceMounts shows the real work tree. The task has its own copy of the git
// directories as ever, since more than their config and hooks can make git run a
// program; and what points to one, or is run or included by one, is read-only.
func (w *Workspace) inPlaceMounts() []sandbox.Mount {
	guarded := gitFiles(w.checkout, w.Settings)
	for _, repo := range w.copy.Repos() {
		if name := path.Join(repo.Path, ".git"); !w.copy.Tree.Find(name).Is(nofollow.Repository) {
			guarded = append(guarded, name)
		}
	}
	mounts := []sandbox.Mount{{Kind: sandbox.Bind, Target: w.checkout.Root}}
	for _, name := range guarded {
		name = filepath.Join(w.checkout.Root, name)
		if real, err := filepath.EvalSymlinks(name); err == nil && real == name {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.ReadOnly, Target: name})
		}
	}
	return mounts
}

// reportInPlace names the changed files that the policy says run on the host.
func (w *Workspace) reportInPlace(ctx context.Context) error {
	now, err := workspace.Look(ctx, w.checkout.Root)
	if err != nil {
		return err
	}
	files := &facts.Files{}
	noteChanged(files, gitFiles(w.checkout, w.Settings), aliasesIn(now, w.checkout.Root), ".", w.copy.Tree, now)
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

func noteChanged(f *facts.Files, gitFiles []string, aliases []alias, dir string, before, now *workspace.Entry) {
	bare := now.Child("HEAD") != nil && (now.Child("commondir") != nil || now.Child("objects") != nil && now.Child("refs") != nil)
	for _, is := range now.Children {
		name, was := path.Join(dir, is.Name), before.Child(is.Name)
		switch changed := was == nil || was.Node().Ctime != is.Node().Ctime; {
		case is.Name == ".git":
			if was == nil {
				f.Repositories = append(f.Repositories, text.Raw(dir))
			}
		case is.Is(nofollow.Dir):
			noteChanged(f, gitFiles, aliases, name, was, is)
		case changed && bare && (is.Name == "config" || is.Name == "commondir"):
			f.Repositories = append(f.Repositories, text.Raw(dir))
		case changed:
			noteName(f, name, gitFiles, true)
			noteAliases(f, name, aliases)
		}
	}
}
