// Package filelock takes locks that end with the process that holds them.
package filelock

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"example.com/git-escrow/internal/waiting"
)

// A Mode says whom a lock keeps out.
type Mode int

// The modes of a lock.
const (
	Shared    Mode = syscall.LOCK_SH // those who want it Exclusive
	Exclusive Mode = syscall.LOCK_EX // everybody
)

// Take locks a file, which it makes if need be. Closing the file lets go. It
// tries at least once, and waits until ctx ends: the error is then ctx's cause.
func Take(ctx context.Context, path string, mode Mode) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer waiting.For(ctx, "another git-escrow to let go of "+path)()
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := syscall.Flock(int(file.Fd()), int(mode)|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = context.Cause(ctx)
		}
		if err != nil {
			_ = file.Close()
			return nil, err
		}
		time.Sleep(pause)
	}
}

// ErrBusy means that another process held a lock for too long.
var ErrBusy = errors.New("another git-escrow is using it; try again when that has ended")

// TakeWithin takes an exclusive lock, or fails with ErrBusy after patience.
func TakeWithin(ctx context.Context, path string, patience time.Duration) (*os.File, error) {
	ctx, stop := context.WithTimeoutCause(ctx, patience, ErrBusy)
	defer stop()
	return Take(ctx, path, Exclusive)
}
