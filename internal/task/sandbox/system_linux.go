package sandbox

import (
	"fmt"
	"math"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// backEnds are those of this system, the strongest first.
var backEnds = []string{Namespaces, Landlock}

const (
	anyChild = unix.WALL
	pathOnly = unix.O_PATH
)

// firstProcess says how to start that of a back end.
func firstProcess(name string) (program string, _ *syscall.SysProcAttr, _ error) {
	if name == Namespaces {
		return "/proc/self/exe", namespaceAttributes(), nil
	}
	return "/proc/self/exe", &syscall.SysProcAttr{}, nil
}

// backEndOf returns the back end whose first process this one is, or nil.
func backEndOf(name string) backEnd {
	switch {
	case name == Namespaces && os.Getpid() == 1:
		return namespaced{}
	case name == Landlock:
		return &landlocked{network: newNetwork()}
	}
	return nil
}

func kernelABI() int {
	abi, _ := landlockABI() // the first process has checked it
	return abi
}

// closeInherited keeps whatever the user's shell left open from commands.
func closeInherited() error {
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("cannot close inherited files: %w", err)
	}
	return nil
}

func openTerminal() (int, error) {
	return unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
}

// innerEnd unlocks a new terminal, and opens its other end.
func innerEnd(outer *os.File) (*os.File, error) {
	if err := unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, outer.Fd(), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return nil, errno
	}
	return os.NewFile(fd, "terminal"), nil
}

// isFromInside reports whether a connection on the host's loopback is the task's.
func (b *Box) isFromInside(conn net.Conn) bool {
	_, err := b.ask(request{Op: opVouch, Address: addressOf(conn.RemoteAddr()), To: addressOf(conn.LocalAddr())})
	return err == nil
}
