package overlay

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/stored"
	"example.com/git-escrow/overlay/internal/workspace"
)

// In version 1, a workspace was the upper layers of overlays on the checkout, and
// a baseline of the checkout. Migrating copies the checkout, winds the copy back
// to that baseline, and lays the layers over it. The old files go last.

type baselineV1 struct {
	Version int
	Tree    *snapshotV1
	Repos   []struct {
		Path  string
		State git.LocalState
	}
}

type snapshotV1 struct {
	Node     nofollow.Node
	Children map[string]*snapshotV1
	Blob     string // the index had the content under this id, or else
	Saved    bool   // Content is the content
	Content  []byte
}

func (s *snapshotV1) child(name string) *snapshotV1 {
	if s == nil {
		return nil
	}
	return s.Children[name]
}

func (w *Workspace) migrate(ctx context.Context, last pool.State) error {
	w.migrated = &last
	if err := w.copy.Refresh(ctx); err != nil {
		return err
	}
	content, err := os.ReadFile(filepath.Join(w.dir, "baseline"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it was killed in its first moments
	}
	var old baselineV1
	if err != nil || gob.NewDecoder(bytes.NewReader(content)).Decode(&old) != nil || old.Version != 1 || old.Tree == nil {
		return fmt.Errorf("%q is damaged; approve or discard the task", filepath.Join(w.dir, "baseline"))
	}
	tracked := map[string]bool{}
	for _, repo := range w.copy.Repos() {
		now, err := w.copy.Base(repo).LocalState(ctx)
		if err != nil {
			return err
		}
		for key := range now {
			tracked[path.Join(repo.Path, strings.TrimPrefix(key, git.KeyIndex))] = strings.HasPrefix(key, git.KeyIndex)
		}
		for _, was := range old.Repos {
			if was.Path != repo.Path {
				continue
			}
			// That version knew no settings and no notes.
			back := slices.DeleteFunc(gitstate.Differences(now, was.State), func(m git.Move) bool { return gitstate.IsSetting(string(m.Key)) || gitstate.IsNotes(string(m.Key)) })
			if err := w.copy.Rewind(ctx, repo, back); err != nil {
				return err
			}
		}
	}
	if w.task.InPlace {
		return nil
	}
	return w.rewind(ctx, ".", old.Tree, tracked)
}

// rewind makes a folder of the copy as it was, as far as its content is still to be had.
func (w *Workspace) rewind(ctx context.Context, dir string, was *snapshotV1, tracked map[string]bool) (err error) {
	names := maps.Clone(was.Children)
	for _, child := range w.copy.Tree.Find(dir).Children {
		if names == nil {
			names = map[string]*snapshotV1{}
		}
		names[child.Name] = was.child(child.Name)
	}
	for _, base := range slices.Sorted(maps.Keys(names)) {
		name, old := path.Join(dir, base), names[base]
		now := w.copy.Tree.Find(name)
		written, _ := os.Lstat(filepath.Join(w.upperOf(string(w.migrated.Root)), name))
		switch {
		case base == ".git", old != nil && !now.Is(nofollow.Dir) && old.Node.SameStamp(now.Node()):
		case old == nil && now.Is(nofollow.Dir) && (written == nil || written.IsDir()):
			err = errors.Join(err, w.rewind(ctx, name, &snapshotV1{}, tracked))
		case old == nil && (tracked[name] || written != nil):
			err = errors.Join(err, w.copy.Pretend(name, nil, nil))
		case old == nil:
		case old.Node.Kind == nofollow.Dir:
			if !now.Is(nofollow.Dir) {
				err = errors.Join(err, w.copy.Pretend(name, &old.Node, nil))
			}
			if err == nil {
				err = w.rewind(ctx, name, old, tracked)
			}
		default:
			if content, known := w.contentV1(ctx, name, old); known || written != nil {
				err = errors.Join(err, w.copy.Pretend(name, &old.Node, content))
			}
		}
	}
	return err
}

func (w *Workspace) contentV1(ctx context.Context, name string, old *snapshotV1) ([]byte, bool) {
	if old.Saved || old.Blob == "" || old.Node.Kind == nofollow.Link {
		return old.Content, old.Saved || old.Node.Kind == nofollow.Link
	}
	objects := w.copy.Base(w.copy.RepoOf(name)).Repo().Objects(ctx)
	defer objects.Close()
	_, content, err := objects.Read(old.Blob, workspace.MaxMerged)
	if int64(len(content)) != old.Node.Size { // git may have changed the line ends
		content = bytes.ReplaceAll(content, []byte("\n"), []byte("\r\n"))
	}
	return content, err == nil && int64(len(content)) == old.Node.Size
}

func (w *Workspace) upperOf(layer string) string {
	return filepath.Join(w.dir, "upper", nofollow.SumOf([]byte(layer))[:12])
}

// finishMigration lays the layers over a copy that is on record.
func (w *Workspace) finishMigration() (err error) {
	if w.migrated == nil {
		return nil
	}
	if !w.task.InPlace {
		err = layOver(w.upperOf(string(w.migrated.Root)), w.copy.Files())
	}
	for _, dir := range w.copy.GitDirs() {
		root, name, _ := w.copy.GitView(dir)
		err = errors.Join(err, layOver(w.upperOf(dir), filepath.Join(root, name)))
	}
	if err = errors.Join(err, nofollow.SyncTree(w.dir)); err == nil {
		err = stored.WriteJSON(pool.StateFile(w.dir), w.state, true)
	}
	if w.migrated = nil; err != nil {
		return fmt.Errorf("cannot bring the task's files into its new workspace: %w", err)
	}
	for _, name := range []string{"upper", "work", "baseline"} {
		_ = sandbox.RemoveAll(filepath.Join(w.dir, name))
	}
	return nil
}

// layOver changes a folder as an overlay's upper layer says: a device is a
// deletion, and an opaque folder hides the one below.
func layOver(upper, dir string) error {
	if info, err := os.Lstat(upper); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil && info.Mode().Perm()&0o500 != 0o500 && os.Chmod(upper, 0o700) == nil {
		defer func() { _ = os.Chmod(upper, info.Mode().Perm()) }()
	}
	found, err := os.ReadDir(upper)
	for _, entry := range found {
		from, to, opaque := filepath.Join(upper, entry.Name()), filepath.Join(dir, entry.Name()), make([]byte, 1)
		_, _ = unix.Lgetxattr(from, "user.overlay.opaque", opaque)
		below, _ := os.Lstat(to)
		if !entry.IsDir() || opaque[0] == 'y' || below == nil || !below.IsDir() {
			err = errors.Join(err, sandbox.RemoveAll(to))
		}
		if info, infoErr := entry.Info(); infoErr == nil && entry.IsDir() {
			err = errors.Join(err, os.MkdirAll(to, 0o700), os.Chmod(to, 0o700), layOver(from, to), os.Chmod(to, info.Mode().Perm()))
		} else if entry.Type()&fs.ModeDevice == 0 {
			err = errors.Join(err, nofollow.Duplicate(from, to))
		}
	}
	return err
}
