package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"path"
	"slices"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// These change a fresh copy into one of an earlier moment, between Refresh and Mounts.

// Rewind changes the git state that the task is taken to have found.
func (w *Workspace) Rewind(ctx context.Context, r *Repo, moves []git.Move) error {
	if len(moves) > 0 {
		base, _ := w.indexOf(r)
		w.git.Rewound = append(w.git.Rewound, base)
	}
	return w.fresh(r).ApplyMoves(ctx, "escrow: as the task found it", moves)
}

// Pretend has the task find another thing at a path, or nothing. A file's content may be unknown, and nil.
func (w *Workspace) Pretend(name string, n *nofollow.Node, content []byte) error {
	file := w.in(treeName, name)
	w.Tree.remove(name)
	if w.unsaved = true; n == nil || n.Kind == nofollow.Special {
		return sandbox.RemoveAll(file)
	}
	e := &Entry{Name: path.Base(name), kind: n.Kind, perm: n.Perm, mtime: n.Mtime, link: string(n.Link), original: stamp{size: n.Size}}
	err := sandbox.RemoveAll(file)
	switch n.Kind {
	case nofollow.Dir:
		err = errors.Join(err, os.Mkdir(file, 0o700), os.Chmod(file, os.FileMode(n.Perm)))
	case nofollow.Link:
		err = errors.Join(err, os.Symlink(e.link, file))
	default:
		if err = errors.Join(err, os.WriteFile(file, content, 0o600), os.Chmod(file, os.FileMode(n.Perm))); int64(len(content)) == n.Size {
			e.sum = sha256.Sum256(content)
			err = errors.Join(err, os.MkdirAll(w.in("saved"), 0o700), os.WriteFile(w.in("saved", e.Node().Sum), content, 0o600))
		}
	}
	parent := w.Tree.Find(path.Dir(name))
	i, _ := parent.search(e.Name)
	parent.Children, parent.original.inode = slices.Insert(parent.Children, i, e), 0
	return errors.Join(err, e.sealAt(file))
}
