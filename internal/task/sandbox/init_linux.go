package sandbox

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// firstName is the name under which this program becomes a sandbox's first process.
const firstName = "git-escrow-sandbox"

// errNoProgram stands for ErrNotFound on the wire. ENOENT would not do: it also
// means a missing folder or interpreter.
const errNoProgram = unix.ENOPKG

// The first process takes over here, for two reasons: it then skips the set-up
// of most other packages, and it stays on the main thread, whose privileges
// are the ones that commands inherit.
func init() {
	if len(os.Args) != 1 || os.Args[0] != firstName || os.Getpid() != 1 {
		return
	}
	if w, err := newWire(os.NewFile(3, "supervisor")); err == nil {
		(&initProcess{}).serve(w)
	}
	// Not os.Exit: nothing may delay the end, which the kernel extends to every process inside.
	syscall.Exit(0)
}

// initProcess is the state of a sandbox's first process.
type initProcess struct {
	confined bool
	command  atomic.Int64            // the running command's process id, or 0
	terminal atomic.Pointer[os.File] // the running command's, or nil
}

// serve answers the supervisor until that is gone.
func (f *initProcess) serve(w wire) {
	// No command ends this process by a signal.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	if err := prepare(); w.send(answerFor(err)) != nil || err != nil {
		return
	}
	for {
		var r request
		given, err := w.receive(&r)
		if err != nil {
			return
		}
		var result []*os.File
		fd, err := f.do(r, given)
		if err == nil && fd >= 0 {
			result = append(result, os.NewFile(uintptr(fd), "result"))
		}
		_ = w.send(answerFor(err), result...)
		closeAll(result)
	}
}

// prepare takes the first steps that need capabilities.
func prepare() error {
	// Whatever the user's shell left open must not reach a command.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("cannot close inherited files: %w", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("cannot mount in a user namespace: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("cannot set up loopback in a user namespace: %w", err)
	}
	return nil
}

// do carries out a request, and returns a descriptor for the answer or -1.
func (f *initProcess) do(r request, given []*os.File) (int, error) {
	switch r.Op {
	case opBuild:
		err := build(r.Spec)
		if err == nil {
			err = confine()
		}
		if err == nil {
			err = r.Probe.try()
		}
		f.confined = err == nil
		return -1, err
	case opSocket:
		return unix.Socket(r.Family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	case opTap:
		return unix.Socket(r.Family, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP)
	case opOpen:
		return unix.Open(r.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
	case opSignal:
		f.signal(syscall.Signal(r.Signal))
		return -1, nil
	case opTerminal:
		return unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	case opForeground:
		return -1, f.foreground()
	}
	defer closeAll(given[:3])
	pid, err := f.start(r, given[:3], given[4:])
	if err != nil {
		closeAll(given[3:])
		return -1, err
	}
	f.command.Store(int64(pid))
	go f.reap(pid, given[3])
	return -1, nil
}

func (f *initProcess) signal(signal syscall.Signal) {
	pid := int(f.command.Load())
	switch signal {
	case unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGCONT:
		pid = -pid
	}
	if pid != 0 {
		_ = unix.Kill(pid, signal)
	}
}

// foreground gives the terminal to the command, unless it has had it before.
func (f *initProcess) foreground() error {
	terminal := f.terminal.Load()
	if terminal == nil {
		return nil
	}
	if group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP); err != nil || group != os.Getpid() {
		return err
	}
	return unix.IoctlSetPointerInt(int(terminal.Fd()), unix.TIOCSPGRP, int(f.command.Load()))
}

// start takes one terminal or none.
func (f *initProcess) start(r request, streams, terminal []*os.File) (int, error) {
	if !f.confined || f.command.Load() != 0 {
		return 0, errors.New("the sandbox is not ready for a command")
	}
	if err := os.Chdir(r.Path); err != nil {
		return 0, err
	}
	for _, entry := range r.Env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			_ = os.Setenv("PATH", path)
		}
	}
	program, err := exec.LookPath(r.Args[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		return 0, errNoProgram
	} else if err != nil && !errors.Is(err, exec.ErrDot) {
		return 0, errors.Unwrap(err)
	}
	attributes := &syscall.ProcAttr{Env: r.Env, Files: []uintptr{streams[0].Fd(), streams[1].Fd(), streams[2].Fd()}}
	// This process stands where a shell would: Ctrl-Z stops only a group whose parent is in its session.
	attributes.Sys = &syscall.SysProcAttr{Setpgid: true}
	if len(terminal) > 0 {
		attributes.Sys.Foreground, attributes.Sys.Ctty = !r.Background, int(terminal[0].Fd())
		if err := unix.IoctlSetInt(attributes.Sys.Ctty, unix.TIOCSCTTY, 0); err != nil {
			return 0, fmt.Errorf("cannot take the task's terminal: %w", err)
		}
		f.terminal.Store(terminal[0])
	}
	pid, err := syscall.ForkExec(program, r.Args, attributes)
	if errors.Is(err, unix.ENOEXEC) { // a script with no #! line, which a shell would run
		return syscall.ForkExec("/bin/sh", append([]string{"sh", program}, r.Args[1:]...), attributes)
	}
	return pid, err
}

// reap waits for the command, ends what it left behind, and then reports its status.
func (f *initProcess) reap(command int, report *os.File) {
	defer report.Close()
	result := -1
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WALL|unix.WUNTRACED, nil)
		if errors.Is(err, unix.ECHILD) {
			break
		}
		if pid == command && status.Stopped() {
			_, _ = report.Write([]byte{reportStopped, byte(status.StopSignal())})
		} else if pid == command && result < 0 {
			result = ShellStatus(status)
			_ = unix.Kill(-1, unix.SIGKILL) // no fork can outrun this
		}
	}
	f.command.Store(0)
	if terminal := f.terminal.Swap(nil); terminal != nil {
		_ = terminal.Close()
	}
	_, _ = report.Write([]byte{reportEnded, byte(result)})
}
