package workspace

import "os"

// BootID changes whenever the machine starts.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}
