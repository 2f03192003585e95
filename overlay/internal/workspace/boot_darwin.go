package workspace

import "golang.org/x/sys/unix"

// BootID changes whenever the machine starts.
func BootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}
