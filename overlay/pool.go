package overlay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/filelock"
)

// idlePeriod is how long a workspace that no task uses is kept.
const idlePeriod = 7 * 24 * time.Hour

// poolsDir holds a folder of idle workspaces for each checkout.
func poolsDir(home config.Home) string { return filepath.Join(home.State, "workspaces") }

// takeWorkspace makes dir the idle workspace that was used last, or else an
// empty folder. It leaves alone one that exists.
func takeWorkspace(home config.Home, pool, dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	idle, _ := os.ReadDir(filepath.Join(poolsDir(home), pool))
	for _, found := range slices.Backward(idle) {
		// Another task may be quicker.
		if os.Rename(filepath.Join(poolsDir(home), pool, found.Name()), dir) == nil {
			return nil
		}
	}
	return os.Mkdir(dir, 0o700)
}

// releaseWorkspace ends a task's use of its workspace, in a time that does not
// depend on its size. The next task's refresh takes out what this one has left.
func releaseWorkspace(home config.Home, dir string) error {
	state, _ := readWorkspaceState(dir)
	if err := os.Remove(stateFile(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if state.Pool != "" {
		pool := filepath.Join(poolsDir(home), filepath.Base(state.Pool))
		_ = os.Remove(filepath.Join(dir, "lock"))
		if os.MkdirAll(pool, 0o700) == nil && os.Rename(dir, filepath.Join(pool, fmt.Sprintf("%019d-%s", time.Now().UnixNano(), rand.Text()[:6]))) == nil {
			return nil
		}
	}
	return throwAway(home, dir)
}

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

// Discard drops what a task has in its workspace.
func Discard(home config.Home, task string) error {
	release, err := holdWorkspace(context.Background(), home, task)
	if err != nil {
		return err
	}
	defer release()
	return releaseWorkspace(home, workspaceDir(home, task))
}
