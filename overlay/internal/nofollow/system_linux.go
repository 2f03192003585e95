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

func exchange(dir int, name string, otherDir int, other string) error {
	err := unix.Renameat2(dir, name, otherDir, other, unix.RENAME_EXCHANGE)
	if errors.Is(err, unix.EINVAL) {
		return errors.ErrUnsupported
	}
	return err
}

// hasWriter asks for a lease, which the kernel refuses while anybody has the file open for writing.
func hasWriter(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}
