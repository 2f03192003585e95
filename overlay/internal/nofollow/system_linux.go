package nofollow

import (
	"errors"

	"golang.org/x/sys/unix"
)

func renameExclusive(dir int, name string, newDir int, newName string) error {
	err := unix.Renameat2(dir, name, newDir, newName, unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
		return renameChecked(dir, name, newDir, newName)
	}
	return err
}

func syncFileSystem(fd int) error { return unix.Syncfs(fd) }
