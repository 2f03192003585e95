package sandbox

import "testing"

// olderKernel has none to try on this system.
func olderKernel(*testing.T, func(*testing.T, *Box)) {}

// The other tests skip where there is no sandbox.
func TestThisMacHasASandbox(t *testing.T) {
	box, err := Start()
	check(t, err)
	defer box.Close()
	check(t, box.Build(System("dev", "/home/dev")))
}
