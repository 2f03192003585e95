package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/process/waiting"
	"example.com/git-escrow/internal/text"
)

// ErrBusy means that somebody else holds a lock.
var ErrBusy = errors.New("in use by another process")

const targetLock = "target %q %q %q"

// TargetLock names the lock of a ref or a checkout at one door.
func TargetLock(door string, a Action) string { return fmt.Sprintf(targetLock, door, a.Repo, a.Target) }

// describeLocks says what a holder of the locks is busy with.
func describeLocks(names []string) string {
	for _, name := range names {
		var door, repo, target string
		if _, err := fmt.Sscanf(name, targetLock, &door, &repo, &target); err != nil {
			continue
		} else if target == repo {
			return text.Line(target)
		}
		return text.Line(target + " of " + repo)
	}
	return "the same action"
}

// Lock waits for the named locks, which exclude every goroutine, process and
// node that uses this ledger. They end with their holder. Start git under the
// returned context: if we are killed, a lock then lasts until that git has ended.
func (l *Store) Lock(ctx context.Context, names ...string) (context.Context, func(), error) {
	defer waiting.For(ctx, "another git-escrow to finish with "+describeLocks(names))()
	return l.lock(ctx, names, true)
}

// TryLock is Lock that returns ErrBusy in place of waiting.
func (l *Store) TryLock(ctx context.Context, names ...string) (context.Context, func(), error) {
	return l.lock(ctx, names, false)
}

func (l *Store) lock(ctx context.Context, names []string, wait bool) (context.Context, func(), error) {
	// One order for everybody, so that two holders never wait for each other.
	ctx, unlock, err := l.engine.lock(ctx, slices.Compact(slices.Sorted(slices.Values(names))), wait)
	if err != nil && !errors.Is(err, ErrBusy) {
		err = fmt.Errorf("cannot take a lock in the ledger: %w", l.engine.explain(err))
	}
	return ctx, unlock, err
}

// fileLocks is a folder with one file for each lock that is held.
type fileLocks string

func (dir fileLocks) lock(ctx context.Context, names []string, wait bool) (context.Context, func(), error) {
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return nil, nil, err
	}
	var files []*os.File
	unlock := func() {
		for _, f := range files {
			// A daemon that git left may still have the file open, so closing is not enough.
			_, _, _ = os.Remove(f.Name()), syscall.Flock(int(f.Fd()), syscall.LOCK_UN), f.Close()
		}
		files = nil
	}
	for _, name := range names {
		sum := sha256.Sum256([]byte(name))
		f, err := lockFile(ctx, filepath.Join(string(dir), hex.EncodeToString(sum[:16])), wait)
		if err != nil {
			unlock()
			return nil, nil, err
		}
		files = append(files, f)
	}
	const inherited = 32 // a child may be allowed fewer open files than we are
	return git.HoldingOpen(ctx, files[:min(len(files), inherited)]...), unlock, nil
}

func lockFile(ctx context.Context, path string, wait bool) (*os.File, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		if err := flock(ctx, f, wait); err != nil {
			return nil, err
		}
		// The last holder removed the file, and a lock on that one excludes nobody.
		held, err := f.Stat()
		if named, _ := os.Stat(path); err == nil && named != nil && os.SameFile(held, named) {
			return f, nil
		}
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
	}
}

// flock locks f, or closes it.
func flock(ctx context.Context, f *os.File, wait bool) error {
	err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) && wait {
		done := make(chan error, 1)
		go func() {
			err := error(syscall.EINTR)
			for errors.Is(err, syscall.EINTR) {
				err = syscall.Flock(int(f.Fd()), syscall.LOCK_EX)
			}
			done <- err
		}()
		select {
		case err = <-done:
		case <-ctx.Done():
			go func() { <-done; _ = f.Close() }()
			return context.Cause(ctx)
		}
	} else if errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrBusy
	}
	if err != nil {
		_ = f.Close()
	}
	return err
}
