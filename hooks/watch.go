package hooks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
)

// repeat calls look once a second, or less often where a look takes long. It logs each fault once.
func repeat(ctx context.Context, log *slog.Logger, failure string, look func(context.Context) error) {
	said := map[string]bool{}
	for {
		started := time.Now()
		if err := look(ctx); err != nil && ctx.Err() == nil && !said[err.Error()] {
			said[err.Error()] = true
			log.Error(failure, "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(time.Second, 20*time.Since(started)), time.Minute)):
		}
	}
}

// A refWatcher sweeps each repository whose refs have changed.
type refWatcher struct {
	b      *boundary.Boundary
	log    *slog.Logger
	stamps map[string]string // of each git directory's refs, before its last sweep
}

func (w *refWatcher) look(ctx context.Context) error {
	installs, err := watchedInstalls(ctx, w.b.Home())
	stamps := map[string]string{}
	for _, i := range installs {
		if i.Excluded || !keepsFiles(i.Setup.Forge) {
			continue
		}
		gitDirs, failed := findRepos(i.Path)
		err = errors.Join(err, failed)
		for _, gitDir := range gitDirs {
			if own, ok := governing(installs, gitDir); ok && own.Path != i.Path {
				continue
			}
			if stamps[gitDir] = refsStamp(gitDir); stamps[gitDir] == w.stamps[gitDir] {
				continue
			}
			if failed := w.sweep(ctx, gitDir); failed != nil && isGitDir(gitDir) {
				if err = errors.Join(err, fmt.Errorf("%s: %w", gitDir, failed)); !errors.As(failed, new(*config.LimitError)) {
					delete(stamps, gitDir) // it may work next time
				}
			}
		}
	}
	w.stamps = stamps
	return err
}

func (w *refWatcher) sweep(ctx context.Context, gitDir string) error {
	started := time.Now()
	known, err := sweep(ctx, w.b, gitDir)
	if err == nil && len(known.Open) > 0 && known.Last.After(started) {
		w.log.Warn("commits came in without a push, and wait for an approver; see \"git escrow hook status\"", "repository", gitDir)
	}
	return err
}

// refsStamp changes whenever a branch or a tag does, and costs no git. Git
// renames each ref's file into place, so its folder's time tells.
func refsStamp(gitDir string) string {
	var stamp strings.Builder
	for _, name := range []string{"packed-refs", "reftable", "refs/heads", "refs/tags"} {
		_ = filepath.WalkDir(filepath.Join(gitDir, name), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && (entry.IsDir() || entry.Name() == "packed-refs") {
				if info, err := entry.Info(); err == nil {
					fmt.Fprintln(&stamp, info.ModTime().UnixNano(), info.Size())
				}
			}
			return nil
		})
	}
	return stamp.String()
}
