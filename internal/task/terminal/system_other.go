//go:build !linux

package terminal

import (
	"time"

	"golang.org/x/sys/unix"
)

const getModes, setModes = unix.TIOCGETA, unix.TIOCSETA

// suspend stops this job as Ctrl-Z would, and returns when it goes on.
func suspend() {
	_ = unix.Kill(0, unix.SIGTSTP)
	time.Sleep(100 * time.Millisecond) // another thread may be the one to take it
}
