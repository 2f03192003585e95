package terminal

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const getModes, setModes = unix.TCGETS, unix.TCSETS

// suspend stops this job as Ctrl-Z would, and returns when it goes on. With no
// shell to continue it, the kernel does not stop it.
func suspend() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Once Go has caught SIGTSTP it never gives it back, so ask the kernel directly.
	type action [4]uint64 // the handler comes first
	swap := func(next action) (before action) {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP), uintptr(unsafe.Pointer(&next)), uintptr(unsafe.Pointer(&before)), 8, 0, 0)
		return before
	}
	ignore, stop := action{1}, action{}
	defer swap(swap(ignore))
	_ = unix.Kill(0, unix.SIGTSTP)
	// Sent to this thread, it takes effect before the call returns.
	swap(stop)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP)
}
