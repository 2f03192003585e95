package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/nofollow"
)

// openedRoots are a journal's roots and their scratch folders, opened.
type openedRoots struct {
	*journal
	trees, scratches []*nofollow.Folder
}

// openRoots opens the roots, and makes their scratch folders if asked. Otherwise
// a root or scratch folder that is gone is nil.
func (j *journal) openRoots(create bool) (*openedRoots, error) {
	at := &openedRoots{journal: j, trees: make([]*nofollow.Folder, len(j.Roots)), scratches: make([]*nofollow.Folder, len(j.Roots))}
	for i := range j.Roots {
		err := at.open(i, create)
		if err != nil && (create || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, nofollow.ErrNoFolder)) {
			at.close()
			return nil, err
		}
	}
	return at, nil
}

func (at *openedRoots) open(i int, create bool) (err error) {
	if at.trees[i], err = nofollow.Open(string(at.Roots[i])); err != nil {
		return err
	}
	if create {
		if err := at.trees[i].Mkdir(at.scratchName(i)); err != nil {
			return err
		}
	}
	if at.scratches[i], err = at.trees[i].Below(at.scratchName(i)); err != nil || !create {
		return err
	}
	return at.scratches[i].Create(".gitignore", &nofollow.Node{Perm: 0o600, Size: 2}, strings.NewReader("*\n"))
}

func (at *openedRoots) close() {
	for _, f := range slices.Concat(at.trees, at.scratches) {
		if f != nil {
			f.Close()
		}
	}
}

// make takes one step. The old is moved aside before it is checked, so that an
// edit made at the last moment is seen and not overwritten.
func (at *openedRoots) make(ctx context.Context, n int) error {
	s := at.Steps[n]
	name, tree, scratch := string(s.Path), at.trees[s.Root], at.scratches[s.Root]
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.Modes != nil {
		tree.Forget()
		return tree.Chmod(name, s.Modes[1])
	}
	swapped, err := at.swap(n)
	if err != nil {
		return err
	}
	if s.Was != "" {
		if !swapped {
			if err := tree.Move(name, scratch, oldName(n)); err != nil {
				return err
			}
		}
		if was, err := scratch.Fingerprint(oldName(n)); err != nil {
			return err
		} else if was != s.Was {
			return justChanged(name)
		}
	}
	if err := ctx.Err(); err != nil || s.Will == "" || swapped {
		return err
	}
	err = scratch.Move(newName(n), tree, name)
	if errors.Is(err, fs.ErrExist) {
		return justChanged(name)
	}
	return err
}

// swap exchanges a step's old file for its new one if it can, so that a reader never misses it.
func (at *openedRoots) swap(n int) (swapped bool, err error) {
	s, scratch := at.Steps[n], at.scratches[at.Steps[n].Root]
	if made, _ := scratch.Look(newName(n)); !made.IsBlob() || s.Was == "" || s.Was == s.Will {
		return false, nil
	}
	if err := scratch.Move(newName(n), scratch, oldName(n)); err != nil {
		return false, err
	}
	if scratch.Exchange(oldName(n), at.trees[s.Root], string(s.Path)) == nil {
		return true, nil
	}
	return false, scratch.Move(oldName(n), scratch, newName(n))
}

func justChanged(name string) error {
	return fmt.Errorf("%q has just been changed outside the task, so nothing was applied; try again", name)
}

// sync makes the renames durable.
func (at *openedRoots) sync() error {
	folders := make([][]string, len(at.Roots))
	for _, s := range at.Steps {
		folders[s.Root] = append(folders[s.Root], path.Dir(string(s.Path)))
	}
	for i, names := range folders {
		if len(names) == 0 || at.scratches[i] == nil {
			continue
		}
		slices.Sort(names)
		if err := at.trees[i].SyncPaths(append(slices.Compact(names), at.scratchName(i))); err != nil {
			return err
		}
	}
	return nil
}

// takeBack undoes whatever part of a journal has been done.
func (j *journal) takeBack(ctx context.Context) error {
	defer j.beat()()
	for _, repo := range j.Repos {
		if _, err := os.Stat(string(repo.GitDir)); j.Phase != phaseRefs || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		now, err := repo.checkout().LocalState(ctx)
		if err != nil {
			return err
		}
		// What is contested now is the user's, and stays.
		moves, _ := rebase(inverse(repo.Moves), now)
		if err := repo.checkout().ApplyMoves(ctx, "escrow: interrupted, task "+j.Task, slices.Concat(halfMade(repo.Moves, now), moves)); err != nil {
			return err
		}
	}
	at, err := j.openRoots(false)
	if err != nil {
		return err
	}
	defer at.close()
	for n, s := range slices.Backward(j.Steps) {
		if at.scratches[s.Root] != nil {
			if err := at.unmake(n); err != nil {
				return err
			}
		}
	}
	return at.sync()
}

func (at *openedRoots) unmake(n int) error {
	s := at.Steps[n]
	name, tree, scratch := string(s.Path), at.trees[s.Root], at.scratches[s.Root]
	if tree.Forget(); s.Modes != nil {
		if now, _ := tree.Look(name); now.Is(nofollow.Dir) && now.Perm == s.Modes[1] {
			return tree.Chmod(name, s.Modes[0])
		}
		return nil
	}
	waiting, err := scratch.Look(newName(n))
	if err != nil {
		return err
	}
	// What was placed and has been edited since is the user's, and stays.
	if now, _ := tree.Fingerprint(name); s.Will != "" && waiting == nil && now == s.Will {
		if err := tree.Move(name, scratch, newName(n)); err != nil {
			return err
		}
	}
	if old, err := scratch.Fingerprint(oldName(n)); old == "" || old == s.Will && old != s.Was {
		return err // nothing was set aside, or a swap did not come about
	}
	for _, place := range []string{name, name + ".before-" + at.Task, path.Base(name) + ".before-" + at.Task + "-" + strconv.Itoa(n)} {
		if err = scratch.Move(oldName(n), tree, place); !errors.Is(err, fs.ErrExist) && !errors.Is(err, nofollow.ErrNoFolder) {
			break
		}
	}
	return err
}

// finish does what is left once all has landed: it keeps the receipt and what
// was replaced, and gives up the workspace.
func (j *journal) finish() error {
	dir := receiptDir(j.home, j.Task, j.Record)
	if j.Undo {
		if err := os.Remove(receiptFile(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return sandbox.RemoveAll(dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := writeJSON(receiptFile(dir), j, true); err != nil {
		return err
	}
	for root := range j.Roots {
		if err := keep(j.scratchDir(root), filepath.Join(dir, strconv.Itoa(root))); err != nil {
			return err
		}
	}
	workspace := workspaceDir(j.home, j.Task)
	if state, err := readWorkspaceState(workspace); err == nil && state.Run == j.Run {
		return releaseWorkspace(j.home, workspace)
	}
	return nil
}

// keep moves a scratch folder into the state folder, which may be on another disk.
func keep(scratch, kept string) error {
	_, gone := os.Lstat(scratch)
	if _, err := os.Lstat(kept); err == nil || gone != nil || os.Rename(scratch, kept) == nil {
		return nil
	}
	if err := sandbox.RemoveAll(kept + ".new"); err != nil {
		return err
	}
	if err := nofollow.Duplicate(scratch, kept+".new"); err != nil {
		return err
	}
	return os.Rename(kept+".new", kept)
}
