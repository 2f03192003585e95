package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Without namespaces the first process stays outside, where it can end what a command leaves
// behind. Each command starts as a launcher: this program again, which confines itself first.
const launcherArg = "git-escrow-sandbox-launcher"

// An order tells a launcher to become a program, or with none to try the probe.
type order struct {
	Access    access
	ABI       int // Landlock's
	Probe     probe
	Program   string
	Args, Env []string
}

// obey is a launcher's life. It answers once it is confined, and again unless it becomes the program.
func obey(w wire) {
	var o order
	if _, err := w.receive(&o); err != nil {
		return
	}
	files, err := confineLauncher(o)
	if w.send(answerFor(err), files...) != nil || err != nil {
		return
	}
	if closeAll(files); o.Program == "" {
		_ = w.send(answerFor(o.Probe.try()))
		return
	}
	_ = w.send(answerFor(syscall.Exec(o.Program, o.Args, o.Env)))
}

// launch runs a command that starts a launcher, and hands what that sends once it is
// confined to adopt. After an error, and after a probe, the launcher has been waited for.
func launch(command []string, o order, attributes syscall.ProcAttr, adopt func([]*os.File)) (pid int, err error) {
	w, theirs, err := newWirePair()
	if err != nil {
		return 0, err
	}
	defer w.conn.Close()
	attributes.Env, attributes.Files = []string{}, append(attributes.Files[:3:3], theirs.Fd())
	pid, err = syscall.ForkExec(command[0], append(command, launcherArg), &attributes)
	if _ = theirs.Close(); err != nil {
		return 0, fmt.Errorf("cannot start %s: %w", command[0], err)
	}
	var files []*os.File
	if err = w.send(o); err == nil {
		files, err = w.hear()
	}
	if err == nil {
		adopt(files)
		if _, err = w.hear(); o.Program != "" && errors.Is(err, io.EOF) {
			return pid, nil // its end of the wire closed as it became the program
		}
	}
	_ = unix.Kill(pid, unix.SIGKILL)
	_, _ = unix.Wait4(pid, nil, 0, nil)
	if err != nil && !errors.As(err, new(innerError)) {
		err = fmt.Errorf("%s ended before it was confined: %w", command[0], err)
	}
	return 0, err
}

// launchProbe returns nil only if a launcher has tried the probe, and nothing worked.
func launchProbe(command []string, o order, adopt func([]*os.File)) error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	_, err = launch(command, o, syscall.ProcAttr{Dir: o.Access.Folder + "/escrow", Files: []uintptr{null.Fd(), null.Fd(), 2}}, adopt)
	return err
}
