package workspace

import "golang.org/x/sys/unix"

func clone(in, out int) error { return unix.IoctlFileClone(out, in) }

// create makes an empty file. Here a clone comes afterwards.
func create(_, dir int, name string) (out int, cloned bool, err error) {
	out, err = unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0)
	return out, false, err
}
