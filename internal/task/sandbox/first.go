package sandbox

import (
	"errors"
	"fmt"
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
const errNoProgram = unix.EDOM

// The first process takes over here, for two reasons: it then skips the set-up
// of most other packages, and it stays on the main thread, whose privileges
// are the ones that commands inherit.
func init() {
	if len(os.Args) != 2 {
		return
	}
	var life func(wire)
	if os.Args[1] == launcherArg {
		life = obey
	} else if os.Args[0] == firstName && backEndOf(os.Args[1]) != nil {
		life = (&initProcess{backEnd: backEndOf(os.Args[1])}).serve
	} else {
		return
	}
	if w, err := newWire(os.NewFile(3, "supervisor")); err == nil {
		life(w)
	}
	// Not os.Exit: nothing may delay the end, which in a namespace the kernel extends to every process.
	syscall.Exit(0)
}

// A backEnd is the part of the first process that depends on what confines.
type backEnd interface {
	prepare() error      // fails if this machine cannot use it
	build(request) error // confines all later commands, and tries the probe
	spawn(program string, args []string, attributes *syscall.ProcAttr) (pid int, err error)
	killAll()
	do(request) (fd int, err error) // the other operations
}

// initProcess is the state of a sandbox's first process.
type initProcess struct {
	backEnd  backEnd
	folder   string // a layout's
	confined bool
	command  atomic.Int64            // the running command's process id, or 0
	terminal atomic.Pointer[os.File] // the running command's, or nil
}

// serve answers the supervisor until that is gone.
func (f *initProcess) serve(w wire) {
	// No command ends this process by a signal.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	if err := f.backEnd.prepare(); w.send(answerFor(err)) != nil || err != nil {
		return
	}
	for {
		var r request
		given, err := w.receive(&r)
		if err != nil {
			break
		}
		var result []*os.File
		fd, err := f.do(r, given)
		if err == nil && fd >= 0 {
			result = append(result, os.NewFile(uintptr(fd), "result"))
		}
		_ = w.send(answerFor(err), result...)
		closeAll(result)
	}
	if f.folder != "" {
		f.backEnd.killAll()
		_ = RemoveAll(f.folder)
	}
}

// do carries out a request, and returns a descriptor for the answer or -1.
func (f *initProcess) do(r request, given []*os.File) (int, error) {
	switch r.Op {
	case opBuild:
		err := f.backEnd.build(r)
		f.folder, f.confined = r.Access.Folder, err == nil
		return -1, err
	case opSignal:
		f.signal(syscall.Signal(r.Signal))
		return -1, nil
	case opForeground:
		return -1, f.foreground()
	case opStart:
	default:
		return f.backEnd.do(r)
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
	pid, err := f.backEnd.spawn(program, r.Args, attributes)
	if errors.Is(err, unix.ENOEXEC) { // a script with no #! line, which a shell would run
		return f.backEnd.spawn("/bin/sh", append([]string{"sh", program}, r.Args[1:]...), attributes)
	}
	return pid, err
}

// reap waits for the command, ends what it left behind, and then reports its status.
func (f *initProcess) reap(command int, report *os.File) {
	defer report.Close()
	result := -1
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, anyChild|unix.WUNTRACED, nil)
		if errors.Is(err, unix.ECHILD) {
			break
		}
		if pid == command && status.Stopped() {
			_, _ = report.Write([]byte{reportStopped, byte(status.StopSignal())})
		} else if pid == command && result < 0 {
			result = ShellStatus(status)
			f.backEnd.killAll()
		}
	}
	f.command.Store(0)
	if terminal := f.terminal.Swap(nil); terminal != nil {
		_ = terminal.Close()
	}
	_, _ = report.Write([]byte{reportEnded, byte(result)})
}
