package overlay

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/stored"
	"example.com/git-escrow/overlay/internal/workspace"
)

// A task starts before its copy is on disk. A power cut then leaves empty files,
// which a resumed task would pass off as its own changes. So until the copy has
// been synced, a file names the boot that wrote it, and no later boot resumes it.
// From then on, escrow syncs whatever it writes there or takes from there.

// flushDelay spares a short task the wait for the disk.
const flushDelay = time.Second

var errTornCopy = errors.New("the machine went down before the task's copy was on disk, so it cannot be resumed")

func (w *Workspace) unsyncedFile() string { return filepath.Join(w.dir, "unsynced") }

// markUnsynced comes before the copy is written.
func (w *Workspace) markUnsynced() error {
	boot, err := os.ReadFile(w.unsyncedFile())
	if w.resumed && err == nil && string(boot) != workspace.BootID() {
		return fmt.Errorf("%w; what it has proposed still waits, and its files are in %q", errTornCopy, workspace.FilesIn(w.dir))
	}
	w.marked = true
	return stored.Replace(w.unsyncedFile(), []byte(workspace.BootID()), w.resumed)
}

// flush puts the whole workspace on disk.
func (w *Workspace) flush() error {
	if err := nofollow.SyncTree(w.dir); err != nil {
		return err
	}
	if err := os.Remove(w.unsyncedFile()); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, durable.Sync(w.dir))
	}
	return nil
}

// flushSoon flushes a copy that is complete. One that already holds work does not wait.
func (w *Workspace) flushSoon(ctx context.Context) error {
	if w.resumed {
		return w.flush()
	}
	w.background.Go(func() {
		select {
		case <-ctx.Done():
		case <-time.After(flushDelay):
			_ = w.flush() // the mark stays
		}
	})
	return nil
}
