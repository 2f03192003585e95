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

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/sandbox"
)

// undoPeriod is how long what a task replaced is kept for undo.
const undoPeriod = 14 * 24 * time.Hour

// errBusy means that another process holds a lock.
var errBusy = errors.New("another git-escrow is using it; try again when that has ended")

// lockFile takes a lock that ends with its holder, and waits at most patience.
func lockFile(ctx context.Context, name string, patience time.Duration) (*os.File, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		switch {
		case err == nil:
			return file, nil
		case !errors.Is(err, unix.EWOULDBLOCK):
		case ctx.Err() != nil:
			err = ctx.Err()
		case time.Now().After(deadline):
			err = errBusy
		default:
			continue
		}
		return nil, errors.Join(err, file.Close())
	}
}

// holdWorkspace keeps a task from being resumed until release is called. It
// fails with errBusy while the task runs.
func holdWorkspace(ctx context.Context, home config.Home, task string) (release func(), err error) {
	lock, err := lockFile(ctx, filepath.Join(workspaceDir(home, task), "lock"), 2*time.Second)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return func() {}, nil
	case errors.Is(err, errBusy):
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
	trash, err := home.Dir("files", "trash")
	if err != nil {
		return err
	}
	if err := os.Rename(workspaceDir(home, task), filepath.Join(trash, rand.Text())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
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
			if trash, err := home.Dir("files", "trash"); err == nil {
				_ = os.Rename(filepath.Join(applied, task.Name()), filepath.Join(trash, rand.Text()))
			}
		}
	}
	emptyFolder(ctx, filepath.Join(home.State, "files", "trash"), 6)
}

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
