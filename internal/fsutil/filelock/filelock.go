// Package filelock takes locks that end with the process that holds them.
package filelock

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"example.com/git-escrow/internal/process/waiting"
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
	if err := Lock(ctx, file, mode); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Lock is Take for a file or a folder that is open.
func Lock(ctx context.Context, file *os.File, mode Mode) error {
	defer waiting.For(ctx, "another git-escrow to let go of "+file.Name())()
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if err := syscall.Flock(int(file.Fd()), int(mode)|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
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

// IsHeld reports whether somebody holds the exclusive lock on a file. It takes a shared one for an instant.
func IsHeld(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
