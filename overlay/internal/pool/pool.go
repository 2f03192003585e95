// Package pool hands out the folders of workspaces, takes them back, and frees their space.
package pool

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
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/stored"
)

// idlePeriod is how long a workspace that no task uses is kept.
const idlePeriod = 7 * 24 * time.Hour

// IdleDir holds a folder of idle workspaces for each checkout.
func IdleDir(home config.Home) string { return filepath.Join(home.State, "workspaces") }

// Take makes dir the idle workspace that was used last, or else an
// empty folder. It leaves alone one that exists.
func Take(home config.Home, pool, dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	idle, _ := os.ReadDir(filepath.Join(IdleDir(home), pool))
	for _, found := range slices.Backward(idle) {
		// Another task may be quicker.
		if os.Rename(filepath.Join(IdleDir(home), pool, found.Name()), dir) == nil {
			return nil
		}
	}
	return os.Mkdir(dir, 0o700)
}

// Release ends a task's use of its workspace, in a time that does not
// depend on its size. The next task's refresh takes out what this one has left.
func Release(home config.Home, dir string) error {
	state, _ := ReadState(dir)
	if err := os.Remove(StateFile(dir)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if state.Pool != "" {
		pool := filepath.Join(IdleDir(home), filepath.Base(state.Pool))
		_ = os.Remove(filepath.Join(dir, "lock"))
		if os.MkdirAll(pool, 0o700) == nil && os.Rename(dir, filepath.Join(pool, fmt.Sprintf("%019d-%s", time.Now().UnixNano(), rand.Text()[:6]))) == nil {
			return nil
		}
	}
	return throwAway(home, dir)
}

// Hold keeps a task from being resumed until release is called. It
// fails with filelock.ErrBusy while the task runs.
func Hold(ctx context.Context, home config.Home, task string) (release func(), err error) {
	lock, err := filelock.TakeWithin(ctx, filepath.Join(Dir(home, task), "lock"), 2*time.Second)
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
	release, err := Hold(context.Background(), home, task)
	if err != nil {
		return err
	}
	defer release()
	return Release(home, Dir(home, task))
}

// Version is that of a workspace's stored state.
const Version = 2

// State is what a workspace has on disk about itself.
type State struct {
	Version  int      `json:"version"`
	Root     text.Raw `json:"root"`
	Checkout string   `json:"checkout,omitempty"` // its id
	Pool     string   `json:"pool,omitempty"`     // where the copy goes when the task is done with it
	Run      string   `json:"run"`                // new for each run, so that a stage tells whether it is the latest
	// GitUnchanged means that the run ended with the git state that the task had found.
	GitUnchanged bool `json:"git_unchanged,omitempty"`
}

func Dir(home config.Home, task string) string {
	return filepath.Join(home.State, "tasks", filepath.Base(task), "overlay")
}

// StateFile exists from a task's first start until its work has been applied or dropped.
func StateFile(dir string) string { return filepath.Join(dir, "workspace.json") }

func ReadState(dir string) (state State, err error) {
	err = stored.ReadJSON(StateFile(dir), &state, Version)
	return state, err
}

// Unfinished reports whether a task has a workspace to resume.
func Unfinished(home config.Home, task string) bool {
	_, err := os.Stat(StateFile(Dir(home, task)))
	return err == nil
}
