package sandbox

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// ShellStatus gives the end of a process as a shell does: its exit status, or
// 128 and the number of the signal that killed it.
func ShellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

func openTerminal() (*os.File, error) { return os.OpenFile("/dev/tty", os.O_RDWR, 0) }

func hasTerminal() bool {
	terminal, err := openTerminal()
	return err == nil && terminal.Close() == nil
}

func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// Attend lends the terminal to a command until the returned function is called.
// Meanwhile this process outlives the signals that would end it, and passes on
// those that the terminal has not sent to the command already.
func Attend(pass func(syscall.Signal)) (done func()) {
	terminal, err := openTerminal()
	restore := func() {}
	if err == nil {
		restore = remember(terminal)
	}
	signals, drained := make(chan os.Signal, 4), make(chan struct{})
	signal.Notify(signals, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	go func() {
		defer close(drained)
		for s := range signals {
			if typed := s == unix.SIGINT || s == unix.SIGQUIT; !typed || terminal == nil || !inForeground(terminal) {
				pass(s.(syscall.Signal))
			}
		}
	}()
	return func() {
		// What follows a command saves its work, and a second Ctrl-C must not cut that short.
		signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGPIPE)
		signal.Stop(signals)
		close(signals)
		<-drained
		restore()
	}
}

// remember returns what puts the terminal back as it is, and closes it. A
// command that is killed leaves it raw, and a shell inside cannot hand it back
// to a process group that it cannot see.
func remember(terminal *os.File) (restore func()) {
	fd := int(terminal.Fd())
	state, err := term.GetState(fd)
	ours := err == nil && inForeground(terminal)
	return func() {
		defer terminal.Close()
		group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		// A group that still lives is the user's shell, after Ctrl-Z and bg.
		if !ours || err != nil || group != syscall.Getpgrp() && unix.Kill(-group, 0) == nil {
			return
		}
		signal.Ignore(unix.SIGTTOU)
		defer signal.Reset(unix.SIGTTOU)
		_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, syscall.Getpgrp())
		_ = term.Restore(fd, state)
	}
}
