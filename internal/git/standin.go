package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Symbolic returns the ref that a symbolic ref names, or "" if it is not one.
func (r *Repo) Symbolic(ctx context.Context, name string) (string, error) {
	ref, err := r.git("symbolic-ref", "--quiet", "--", name).line(ctx)
	if exited(err, 1) {
		return "", nil
	}
	return ref, err
}

// StandIn makes a repository in dir that has only these refs, and reads the
// checkout's objects. It is for reading: new objects would go to the checkout.
func (c *Checkout) StandIn(ctx context.Context, dir string, refs map[string]string) (*Repo, error) {
	repo, err := Init(ctx, dir, c.Format)
	if err != nil {
		return nil, err
	}
	shallow, err := os.ReadFile(filepath.Join(c.CommonDir, "shallow"))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "shallow"), shallow, 0o600)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var updates []RefUpdate
	for ref, id := range refs {
		updates = append(updates, RefUpdate{Ref: ref, New: id})
	}
	repo = repo.WithObjects(c.Repo().ObjectDir())
	return repo, repo.UpdateRefs(ctx, updates...)
}
