//go:build !linux

package durable

import "golang.org/x/sys/unix"

func syncFileSystem(dir string) error {
	_ = unix.Sync() // reports nothing; flushing dir then empties the drive's cache
	return Sync(dir)
}
