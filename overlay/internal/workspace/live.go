package workspace

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/stored"
)

// These keep the record of what both sides agree on, while changes flow between them.

// Agree notes that n is what the checkout and the copy last agreed on at a path.
// Copied and original are looks at the two, or nil. A folder stays while it has entries.
func (w *Workspace) Agree(name string, n, copied, original *nofollow.Node) {
	parent, old := w.Tree.Find(path.Dir(name)), w.Tree.Find(name)
	if !parent.Is(nofollow.Dir) || old != nil && len(old.Children) > 0 && !n.Is(nofollow.Dir) {
		return
	}
	w.Tree.remove(name)
	if w.unsaved, parent.synced = true, true; n == nil {
		return
	}
	e := &Entry{Name: path.Base(name), kind: n.Kind, perm: n.Perm, link: string(n.Link), original: stamp{size: n.Size}, synced: true}
	_, _ = hex.Decode(e.sum[:], []byte(n.Sum))
	if old != nil {
		e.Children = old.Children
	}
	if copied != nil && !n.Is(nofollow.Dir) {
		e.copied = stamp{copied.Inode, copied.Ctime, copied.Size}
	}
	if original != nil {
		e.original, e.mtime = stamp{original.Inode, original.Ctime, original.Size}, original.Mtime
	}
	i, _ := parent.search(e.Name)
	parent.Children = slices.Insert(parent.Children, i, e)
}

// Unchanged reports whether n, which was seen in the checkout, is still what was agreed on.
func (e *Entry) Unchanged(n *nofollow.Node) bool {
	return e != nil && n != nil && e.original == stamp{n.Inode, n.Ctime, n.Size}
}

// Copied returns the stamp of the copy, as Agree takes it.
func (e *Entry) Copied() *nofollow.Node {
	return &nofollow.Node{Inode: e.copied.inode, Ctime: e.copied.ctime, Size: e.copied.size}
}

// Covered reports whether the task has something else at a path than the user has, on purpose.
func (w *Workspace) Covered(name string) bool {
	return slices.ContainsFunc(w.covered, func(covered string) bool { return nofollow.Under(name, covered) })
}

// Save keeps a content for Saved.
func (w *Workspace) Save(content []byte) error {
	if err := os.MkdirAll(w.in("saved"), 0o700); err != nil {
		return err
	}
	return os.WriteFile(w.in("saved", nofollow.SumOf(content)), content, 0o600)
}

// Unsave drops a content that was saved.
func (w *Workspace) Unsave(sum string) { _ = os.Remove(w.in("saved", filepath.Base(sum))) }

// Checkpoint writes what has been agreed on since the last one.
func (w *Workspace) Checkpoint() error {
	if !w.unsaved {
		return nil
	}
	w.unsaved = false
	return errors.Join(stored.Replace(w.in(baselineName), w.Tree.appendTo(nil), true), w.store(gitName, w.git, true))
}

// SyncGit makes durable what has been written to the task's git directories.
func (w *Workspace) SyncGit() error {
	top, err := nofollow.Open(w.dir)
	if err != nil {
		return err
	}
	defer top.Close()
	const coarsestTick = 2 * time.Second
	began, since := time.Now(), w.syncedGit.Add(-coarsestTick)
	var written []string
	for _, dir := range w.git.Dirs {
		_ = filepath.WalkDir(w.in(w.viewOf(dir)), func(name string, _ fs.DirEntry, _ error) error {
			if time.Unix(0, stampAt(name).ctime).After(since) {
				written = append(written, nofollow.Relative(name, w.dir))
			}
			return nil
		})
	}
	if err = top.SyncPaths(written); err == nil {
		w.syncedGit = began
	}
	return err
}

// LinkNewObjects lets the task read the objects that the user's repositories have
// gained. It keeps those that they have dropped.
func (w *Workspace) LinkNewObjects(ctx context.Context) error {
	for _, repo := range w.git.Repos {
		objects := w.abs(path.Join(repo.CommonDir, "objects"))
		for _, source := range append([]string{objects}, git.Alternates(objects)...) {
			m := &mirror{from: source, to: w.in("objects", short(w.place(source))), placed: &w.Placed, immutable: true, additive: true, skip: skipInObjects}
			if root := w.git.Copies["objects/"+short(w.place(source))]; root != nil {
				m.place, w.unsaved = m.linkFile, true
				if err := m.run(ctx, root); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// Settling returns a function that reports whether the user's git has left the checkout alone since.
func (w *Workspace) Settling() func(lastChange time.Time) bool {
	before := w.gitStamps()
	return func(lastChange time.Time) bool { return w.busy(before, lastChange) == "" }
}

// ViewIsLocked reports whether the task's git has locked an index in the last two seconds.
func (w *Workspace) ViewIsLocked(lastChange time.Time) bool {
	return slices.ContainsFunc(w.git.Repos, func(r *Repo) bool {
		root, name, _ := w.GitView(w.abs(r.GitDir))
		lock := stampAt(filepath.Join(root, name, "index.lock"))
		return lock.inode != 0 && time.Since(time.Unix(0, max(lock.ctime, lastChange.UnixNano()))) < 2*time.Second
	})
}
