package workspace

import (
	"errors"

	"golang.org/x/sys/unix"
)

// create makes a file that shares the blocks of in, where the file system can, or else an empty one.
func create(in, dir int, name string) (out int, cloned bool, err error) {
	// A clone would also get a flag such as "immutable".
	var stat unix.Stat_t
	if unix.Fstat(in, &stat) != nil || stat.Flags != 0 || unix.Fclonefileat(in, dir, name, unix.CLONE_NOOWNERCOPY) != nil {
		out, err = unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0)
		return out, false, err
	}
	if err = unix.Fchmodat(dir, name, 0o600, unix.AT_SYMLINK_NOFOLLOW); err == nil {
		out, err = unix.Openat(dir, name, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	}
	return out, true, err
}

// clone cannot be done to a file that exists.
func clone(int, int) error { return errors.ErrUnsupported }
