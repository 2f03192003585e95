package terminal

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// catch has this process outlive the signals that would end it, and any others
// that are named, until the returned function is called.
func catch(handle func(syscall.Signal), others ...os.Signal) (done func()) {
	signals, drained := make(chan os.Signal, 8), make(chan struct{})
	signal.Notify(signals, append(others, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)...)
	go func() {
		defer close(drained)
		for s := range signals {
			handle(s.(syscall.Signal))
		}
	}()
	return func() {
		// What follows a command saves its work, and a second Ctrl-C must not cut that short.
		signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGPIPE)
		signal.Stop(signals)
		close(signals)
		<-drained
	}
}

// inForeground reports whether this process may use a terminal's keyboard. One
// that is not its controlling terminal has no job control.
func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err != nil || group == syscall.Getpgrp()
}

// Lend leaves the user's own terminal to a command with no sandbox, until the
// returned function is called. Meanwhile it passes on the signals that the
// terminal has not sent to the command already.
func Lend(pass func(syscall.Signal)) (done func()) {
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return catch(pass)
	}
	restore := remember(terminal)
	stop := catch(func(s syscall.Signal) {
		if typed := s == unix.SIGINT || s == unix.SIGQUIT; !typed || !inForeground(terminal) {
			pass(s)
		}
	})
	return func() { stop(); restore() }
}

// remember returns what puts the terminal back as it is, and closes it. A
// command that is killed leaves it raw, or with a process group that is gone.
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
