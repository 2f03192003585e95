package workspace

import "golang.org/x/sys/unix"

func clone(in, out int) error { return unix.IoctlFileClone(out, in) }
