package overlay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/filelock"
	"example.com/git-escrow/internal/sandbox"
)

// undoPeriod is how long what a task replaced is kept for undo.
const undoPeriod = 14 * 24 * time.Hour

// holdWorkspace keeps a task from being resumed until release is called. It
// fails with filelock.ErrBusy while the task runs.
func holdWorkspace(ctx context.Context, home config.Home, task string) (release func(), err error) {
	lock, err := filelock.TakeWithin(ctx, filepath.Join(workspaceDir(home, task), "lock"), 2*time.Second)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return func() {}, nil
	case errors.Is(err, filelock.ErrBusy):
		return nil, fmt.Errorf("task %.8s is running: %w", task, err)
	case err != nil:
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// Discard drops a task's overlay, in a time that does not depend on its size.
// The space comes back during the next task, or with Sweep.
func Discard(home config.Home, task string) error {
	release, err := holdWorkspace(context.Background(), home, task)
	if err != nil {
		return err
	}
	defer release()
	_, err = throwAway(home, workspaceDir(home, task))
	return err
}

// throwAway moves a folder, if it exists, into the trash, and returns where it is now.
func throwAway(home config.Home, dir string) (string, error) {
	trash, err := home.Dir("files", "trash")
	if err != nil {
		return "", err
	}
	thrown := filepath.Join(trash, rand.Text())
	if err := os.Rename(dir, thrown); !errors.Is(err, fs.ErrNotExist) {
		return thrown, err
	}
	return thrown, nil
}

// removeWorkspace drops an overlay that is done with. It leaves a large one in
// the trash, since deleting can take longer than applying did.
func removeWorkspace(home config.Home, dir string) error {
	thrown, err := throwAway(home, dir)
	if err == nil {
		ctx, stop := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer stop()
		emptyFolder(ctx, thrown, sweepDepth)
		_ = os.Remove(thrown)
	}
	return err
}

// Sweep frees the space of discarded overlays, and of what is too old to undo.
func Sweep(ctx context.Context, home config.Home) { sweep(ctx, home, 0) }

func sweep(ctx context.Context, home config.Home, delay time.Duration) {
	select {
	case <-ctx.Done():
		return
	case <-time.After(delay):
	}
	applied := filepath.Join(home.State, "files", "applied")
	tasks, _ := os.ReadDir(applied)
	for _, task := range tasks {
		if info, err := task.Info(); err == nil && time.Since(info.ModTime()) > undoPeriod {
			_, _ = throwAway(home, filepath.Join(applied, task.Name()))
		}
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
