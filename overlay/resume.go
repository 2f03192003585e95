package overlay

import (
	"context"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// follow brings into a resumed task what the user has changed meanwhile, where
// that cannot mix two lines of history: a file of one commit in the work tree of
// another would go out with the task's next "git add -A".
func (w *Workspace) follow(ctx context.Context, gitUnchanged bool) error {
	sameBranch, sameCommit := true, true
	for _, repo := range w.copy.Repos() {
		was, wasErr := w.copy.Base(repo).HeadState(ctx)
		is, isErr := w.copy.Host(repo).HeadState(ctx)
		known := wasErr == nil && isErr == nil
		sameBranch = sameBranch && known && (was[git.KeyHead] == is[git.KeyHead] || repo.Path != ".")
		sameCommit = sameCommit && known && was.HeadCommit() == is.HeadCommit()
	}
	changed, overlap, err := w.changedPaths(ctx)
	switch {
	case err != nil:
		return ctx.Err() // it is past a limit, and is resumed to mend that
	case sameBranch && sameCommit:
		return w.copy.Follow(ctx, changed, gitUnchanged)
	case gitUnchanged && sameBranch && !overlap:
		return w.copy.Follow(ctx, changed, true)
	}
	w.Say("the checkout has moved to another commit, and task %.8s goes on from the one that it had", w.task.ID)
	return nil
}

// changedPaths returns the paths that the task has written so far, and whether
// the user has changed one of them too.
func (w *Workspace) changedPaths(ctx context.Context) (changed workspace.Kept, overlap bool, err error) {
	files, err := w.scanFiles(ctx)
	defer files.close()
	if err != nil {
		return nil, false, err
	}
	tree, err := nofollow.Open(w.checkout.Root)
	if err != nil {
		return nil, false, err
	}
	defer tree.Close()
	changed = workspace.Kept{}
	for _, e := range files.entries {
		now, _ := tree.LookInCheckout(string(e.Path))
		overlap = overlap || !e.Old.SameStamp(now) && !matches(tree, string(e.Path), now, e.Old)
		changed.Add(string(e.Path))
	}
	return changed, overlap, nil
}
