//go:build !linux

package nofollow

import (
	"errors"

	"golang.org/x/sys/unix"
)

func renameExclusive(dir int, name string, newDir int, newName string) error {
	return renameChecked(dir, name, newDir, newName)
}

func syncFileSystem(int) error { return unix.Sync() }

func exchange(int, string, int, string) error { return errors.ErrUnsupported }

func hasWriter(int) bool { return false }
