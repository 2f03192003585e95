package journal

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

	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/stored"
)

// Opened are a journal's roots and their scratch folders, opened.
type Opened struct {
	*Journal
	Trees, Scratches []*nofollow.Folder
}

// openRoots opens the roots, and makes their scratch folders if asked. Otherwise
// a root or scratch folder that is gone is nil.
func (j *Journal) openRoots(create bool) (*Opened, error) {
	at := &Opened{Journal: j, Trees: make([]*nofollow.Folder, len(j.Roots)), Scratches: make([]*nofollow.Folder, len(j.Roots))}
	for i := range j.Roots {
		err := at.open(i, create)
		if err != nil && (create || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, nofollow.ErrNoFolder)) {
			at.close()
			return nil, err
		}
	}
	return at, nil
}

func (at *Opened) open(i int, create bool) (err error) {
	if at.Trees[i], err = nofollow.Open(string(at.Roots[i])); err != nil {
		return err
	}
	if create {
		if err := at.Trees[i].Mkdir(at.scratchName(i)); err != nil {
			return err
		}
	}
	if at.Scratches[i], err = at.Trees[i].Below(at.scratchName(i)); err != nil || !create {
		return err
	}
	return at.Scratches[i].Create(".gitignore", &nofollow.Node{Perm: 0o600, Size: 2}, strings.NewReader("*\n"))
}

func (at *Opened) close() {
	for _, f := range slices.Concat(at.Trees, at.Scratches) {
		if f != nil {
			f.Close()
		}
	}
}

// make takes one step. The old is moved aside before it is checked, so that an
// edit made at the last moment is seen and not overwritten.
func (at *Opened) make(ctx context.Context, n int) error {
	s := at.Steps[n]
	name, tree, scratch := string(s.Path), at.Trees[s.Root], at.Scratches[s.Root]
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
			if err := tree.Move(name, scratch, OldName(n)); err != nil {
				return err
			}
		}
		if was, err := scratch.Fingerprint(OldName(n)); err != nil {
			return err
		} else if was != s.Was {
			return JustChanged(name)
		}
	}
	if err := ctx.Err(); err != nil || s.Will == "" || swapped {
		return err
	}
	err = scratch.Move(NewName(n), tree, name)
	if errors.Is(err, fs.ErrExist) {
		return JustChanged(name)
	}
	return err
}

// swap exchanges a step's old file for its new one if it can, so that a reader never misses it.
func (at *Opened) swap(n int) (swapped bool, err error) {
	s, scratch := at.Steps[n], at.Scratches[at.Steps[n].Root]
	if made, _ := scratch.Look(NewName(n)); !made.IsBlob() || s.Was == "" || s.Was == s.Will {
		return false, nil
	}
	if err := scratch.Move(NewName(n), scratch, OldName(n)); err != nil {
		return false, err
	}
	if scratch.Exchange(OldName(n), at.Trees[s.Root], string(s.Path)) == nil {
		return true, nil
	}
	return false, scratch.Move(OldName(n), scratch, NewName(n))
}

// JustChanged is the error for a path that changed between the plan and the write.
func JustChanged(name string) error {
	return fmt.Errorf("%q has just been changed outside the task, so nothing was applied; try again", name)
}

// sync makes the renames durable.
func (at *Opened) sync() error {
	folders := make([][]string, len(at.Roots))
	for _, s := range at.Steps {
		folders[s.Root] = append(folders[s.Root], path.Dir(string(s.Path)))
	}
	for i, names := range folders {
		if len(names) == 0 || at.Scratches[i] == nil {
			continue
		}
		slices.Sort(names)
		if err := at.Trees[i].SyncPaths(append(slices.Compact(names), at.scratchName(i))); err != nil {
			return err
		}
	}
	return nil
}

// takeBack undoes whatever part of a journal has been done.
func (j *Journal) takeBack(ctx context.Context) error {
	defer j.beat()()
	for _, repo := range j.Repos {
		if _, err := os.Stat(string(repo.GitDir)); j.Phase != phaseRefs || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		now, err := repo.Checkout().LocalState(ctx)
		if err != nil {
			return err
		}
		// What is contested now is the user's, and stays.
		moves, _ := gitstate.Rebase(gitstate.Inverse(repo.Moves), now)
		if err := repo.Checkout().ApplyMoves(ctx, "escrow: interrupted, task "+j.Task, slices.Concat(gitstate.HalfMade(repo.Moves, now), moves)); err != nil {
			return err
		}
	}
	at, err := j.openRoots(false)
	if err != nil {
		return err
	}
	defer at.close()
	for n, s := range slices.Backward(j.Steps) {
		if at.Scratches[s.Root] != nil {
			if err := at.unmake(n); err != nil {
				return err
			}
		}
	}
	return at.sync()
}

func (at *Opened) unmake(n int) error {
	s := at.Steps[n]
	name, tree, scratch := string(s.Path), at.Trees[s.Root], at.Scratches[s.Root]
	if tree.Forget(); s.Modes != nil {
		if now, _ := tree.Look(name); now.Is(nofollow.Dir) && now.Perm == s.Modes[1] {
			return tree.Chmod(name, s.Modes[0])
		}
		return nil
	}
	waiting, err := scratch.Look(NewName(n))
	if err != nil {
		return err
	}
	// What was placed and has been edited since is the user's, and stays.
	if now, _ := tree.Fingerprint(name); s.Will != "" && waiting == nil && now == s.Will {
		if err := tree.Move(name, scratch, NewName(n)); err != nil {
			return err
		}
	}
	if old, err := scratch.Fingerprint(OldName(n)); old == "" || old == s.Will && old != s.Was {
		return err // nothing was set aside, or a swap did not come about
	}
	for _, place := range []string{name, name + ".before-" + at.Task, path.Base(name) + ".before-" + at.Task + "-" + strconv.Itoa(n)} {
		if err = scratch.Move(OldName(n), tree, place); !errors.Is(err, fs.ErrExist) && !errors.Is(err, nofollow.ErrNoFolder) {
			break
		}
	}
	return err
}

// finish does what is left once all has landed: it keeps the receipt and what
// was replaced, and gives up the workspace.
func (j *Journal) finish() error {
	dir := ReceiptDir(j.Home, j.Task, j.Record)
	if j.Undo {
		if err := os.Remove(ReceiptFile(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return sandbox.RemoveAll(dir)
	}
	if err := durable.MkdirAll(dir); err != nil {
		return err
	}
	if err := stored.WriteJSON(ReceiptFile(dir), j, true); err != nil {
		return err
	}
	for root := range j.Roots {
		if err := keep(j.ScratchDir(root), filepath.Join(dir, strconv.Itoa(root))); err != nil {
			return err
		}
	}
	workspace := pool.Dir(j.Home, j.Task)
	if state, err := pool.ReadState(workspace); err == nil && state.Run == j.Run {
		return pool.Release(j.Home, workspace)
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
	if err := nofollow.SyncTree(kept + ".new"); err != nil {
		return err
	}
	return errors.Join(os.Rename(kept+".new", kept), durable.Sync(filepath.Dir(kept)))
}
