package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/process/child"
)

var backEnds = []string{Seatbelt}

const (
	anyChild = 0
	pathOnly = unix.O_RDONLY | unix.O_NONBLOCK
)

func firstProcess(string) (program string, _ *syscall.SysProcAttr, err error) {
	if program, err = os.Executable(); err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	return program, &syscall.SysProcAttr{}, err
}

func backEndOf(name string) backEnd {
	if name != Seatbelt {
		return nil
	}
	return &belted{}
}

func unavailable(cause error) error {
	return &UnavailableError{Cause: cause, Remedy: "Seatbelt needs " + seatbeltProgram + ", and does not work inside another sandbox"}
}

// belted is the back end for macOS. Its launchers are confined before they start.
type belted struct{ command []string }

func (*belted) prepare() error {
	// Whatever the user's shell left open must not reach a command.
	open, err := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	_, missing := os.Stat(seatbeltProgram)
	return errors.Join(err, missing)
}

func (b *belted) build(r request) error {
	b.command = seatbeltCommand(r.Access, r.Path)
	return launchProbe(b.command, order{Access: r.Access, Probe: r.Probe}, closeAll)
}

func (b *belted) spawn(program string, args []string, attributes *syscall.ProcAttr) (int, error) {
	return launch(b.command, order{Program: program, Args: args, Env: attributes.Env}, *attributes, closeAll)
}

func confineLauncher(order) ([]*os.File, error) { return nil, nil }

func kernelABI() int { return 0 }

func (*belted) do(r request) (int, error) {
	if r.Op != opTerminal {
		return -1, errors.ErrUnsupported
	}
	return unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
}

// killAll ends the rest of this session. A process that has left it cannot be found, and stays confined.
func (*belted) killAll() {
	const zombie, mostRounds = 5, 100
	for round, found := 0, true; found && round < mostRounds; round++ {
		all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
		found = false
		for _, p := range all {
			pid := int(p.Proc.P_pid)
			if session, _ := unix.Getsid(pid); pid > 0 && session == os.Getpid() && pid != session && p.Proc.P_stat != zombie {
				_, found = unix.Kill(pid, unix.SIGKILL), true
			}
		}
	}
}

// innerEnd unlocks a new terminal, and opens its other end.
func innerEnd(outer *os.File) (*os.File, error) {
	var name [128]byte
	for _, request := range []uintptr{unix.TIOCPTYGRANT, unix.TIOCPTYUNLK, unix.TIOCPTYGNAME} {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, outer.Fd(), request, uintptr(unsafe.Pointer(&name))); errno != 0 {
			return nil, errno
		}
	}
	return os.OpenFile(unix.ByteSliceToString(name[:]), os.O_RDWR|unix.O_NOCTTY, 0)
}

// isFromInside keeps other users out. The user's other tasks are kept out by their own profiles.
func (*Box) isFromInside(conn net.Conn) bool {
	from, to := addressOf(conn.RemoteAddr()), addressOf(conn.LocalAddr())
	listed, _ := child.Command(context.Background(), "/usr/sbin/lsof", "-nP", "-Fn", "-a", "-u", strconv.Itoa(os.Getuid()), fmt.Sprintf("-iTCP:%d", from.Port())).Output()
	return listsConnection(string(listed), from, to)
}

// Refusals follows nothing on this system.
type Refusals struct{}

// WatchRefusals never calls the function.
func (*Box) WatchRefusals(func(port int)) *Refusals { return nil }

// CatchUp does nothing.
func (*Refusals) CatchUp() {}

// Close does nothing.
func (*Refusals) Close() {}
