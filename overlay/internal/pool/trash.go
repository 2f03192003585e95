package pool

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/overlay/internal/scratch"
)

// UndoPeriod is how long what a task replaced is kept for undo.
const UndoPeriod = 14 * 24 * time.Hour

// throwAway moves a folder, if it exists, into the trash. The space comes back
// during the next task, or with Sweep.
func throwAway(home config.Home, dir string) error {
	trash, err := home.Dir("files", "trash")
	if err == nil {
		err = os.Rename(dir, filepath.Join(trash, rand.Text()))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sandbox.RemoveAll(dir) // a full disk may have no room for a name
	}
	return nil
}

// Swept counts what Sweep has removed, or would remove.
type Swept struct {
	Workspaces int // that no task uses
	Scratch    int // the home and temporary folders of tasks that are done
}

// Sweep frees the space of idle workspaces, of what tasks that are done have left
// in their scratch folders, and of what is too old to undo.
func Sweep(ctx context.Context, home config.Home, dryRun bool) (swept Swept) {
	drop := func(dir string, count *int) {
		if *count++; !dryRun {
			_ = throwAway(home, dir)
		}
	}
	for _, dir := range olderThan(0, IdleDir(home), "*/*") {
		drop(dir, &swept.Workspaces)
	}
	// A task that was killed before its start has a workspace, and no work in it.
	for _, dir := range olderThan(time.Hour, home.State, "tasks/*/overlay") {
		if task := filepath.Base(filepath.Dir(dir)); !Unfinished(home, task) {
			if release, err := Hold(ctx, home, task); err == nil {
				drop(dir, &swept.Workspaces)
				release()
			}
		}
	}
	for _, dir := range olderThan(0, scratch.Root(home), "*") {
		if !Unfinished(home, filepath.Base(dir)) {
			drop(dir, &swept.Scratch)
		}
	}
	if !dryRun {
		Tidy(ctx, home, 0)
	}
	return swept
}

// olderThan returns the paths below dir that match a glob and have not changed for so long.
func olderThan(age time.Duration, dir, glob string) (old []string) {
	names, _ := fs.Glob(os.DirFS(dir), glob)
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && (age == 0 || time.Since(info.ModTime()) > age) {
			old = append(old, filepath.Join(dir, name))
		}
	}
	return old
}

// Tidy is the part of Sweep that any task does on the side.
func Tidy(ctx context.Context, home config.Home, delay time.Duration) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(delay):
	}
	for _, dir := range append(olderThan(UndoPeriod, home.State, "files/applied/*"), olderThan(idlePeriod, IdleDir(home), "*/*")...) {
		_ = throwAway(home, dir)
	}
	emptyFolder(ctx, filepath.Join(home.State, "files", "trash"), sweepDepth)
}

// sweepDepth is how far down a removal can be stopped between two names.
const sweepDepth = 10

// emptyFolder removes what is in dir, in pieces so that it can be stopped.
func emptyFolder(ctx context.Context, dir string, depth int) {
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		name := filepath.Join(dir, child.Name())
		if child.IsDir() && depth > 0 {
			emptyFolder(ctx, name, depth-1)
		}
		if ctx.Err() != nil {
			return
		}
		_ = sandbox.RemoveAll(name)
	}
}
