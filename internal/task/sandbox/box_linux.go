package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Box is a running sandbox. It is safe for concurrent use, and runs one
// command at a time. When this process ends, so does everything in the box.
type Box struct {
	first *os.Process
	ended chan struct{}
	ready func() error

	asking sync.Mutex
	wire   wire

	ports  sync.Map     // those that Listen has opened
	probed atomic.Int64 // the probe's port
}

// Start makes the namespaces, and does not wait for them: see [Box.Ready].
func Start() (*Box, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "supervisor")
	defer theirs.Close()
	b := &Box{ended: make(chan struct{})}
	if b.wire, err = newWire(os.NewFile(uintptr(pair[0]), "sandbox")); err != nil {
		return nil, err
	}
	if err := b.launch(firstProcess(theirs)); err != nil {
		_ = b.wire.conn.Close()
		return nil, unavailable(fmt.Errorf("cannot make namespaces: %w", errors.Unwrap(err)))
	}
	b.ready = sync.OnceValue(func() error {
		if _, err := b.hear(); err != nil {
			return unavailable(err)
		}
		return nil
	})
	return b, nil
}

func firstProcess(socket *os.File) *exec.Cmd {
	// The ids stay the same inside: if they differed, git would hash every file again.
	uid, gid := os.Geteuid(), os.Getegid()
	return &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{firstName}, Env: []string{}, Dir: "/",
		Stderr: os.Stderr, ExtraFiles: []*os.File{socket},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
				unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE},
			Pdeathsig:   unix.SIGKILL,
			Setsid:      true, // so that neither "kill 0" nor /dev/tty leads outside
		},
	}
}

func (b *Box) launch(cmd *exec.Cmd) error {
	started := make(chan error)
	go func() {
		// The parent-death signal follows the thread that started the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		b.first = cmd.Process
		if started <- err; err == nil {
			_ = cmd.Wait()
			close(b.ended)
		}
	}()
	return <-started
}

// Ready returns an [UnavailableError] if the namespaces cannot be used.
func (b *Box) Ready() error { return b.ready() }

// Name returns the name of the back end.
func (b *Box) Name() string { return Namespaces }

// Build confines the box to spec, and proves it: a probe inside tries to read the key, to
// write outside, and to reach a socket and a port that are opened for it. If any works,
// the error is [ErrLeaks] and no command can run. Call it once, before Open and Run.
func (b *Box) Build(spec Spec) error {
	p, done, err := newProbe(spec.Key, func(port int) bool { _, inside := b.ports.Load(port); return inside })
	if err != nil {
		return fmt.Errorf("cannot probe the sandbox: %w", err)
	}
	defer done()
	b.probed.Store(int64(p.Port))
	spec.Hide = append(slices.Clone(spec.Hide), p.Folder)
	_, err = b.ask(request{Op: opBuild, Spec: spec, Probe: p})
	return err
}

// Open returns an O_PATH descriptor of a path as it is seen inside.
func (b *Box) Open(path string) (*os.File, error) { return b.ask(request{Op: opOpen, Path: path}) }

// Terminal makes a terminal inside, once the root is built. The inner end is for a [Command].
func (b *Box) Terminal() (outer, inner *os.File, err error) {
	if outer, err = b.ask(request{Op: opTerminal}); err != nil {
		return nil, nil, err
	}
	if err = unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0); err == nil {
		fd, _, errno := unix.Syscall(unix.SYS_IOCTL, outer.Fd(), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
		if err = errno; errno == 0 {
			return outer, os.NewFile(fd, "terminal"), nil
		}
	}
	return nil, nil, errors.Join(err, outer.Close())
}

// Foreground lets a command that was started in the background use its terminal.
func (b *Box) Foreground() error {
	_, err := b.ask(request{Op: opForeground})
	return err
}

// Signal sends a signal to the running command, if there is one. Those that a
// terminal would send go to its whole process group.
func (b *Box) Signal(signal syscall.Signal) error {
	_, err := b.ask(request{Op: opSignal, Signal: int(signal)})
	return err
}

// Run runs a command and returns its status as a shell would give it. By then
// every process that the command left behind has ended too.
func (b *Box) Run(ctx context.Context, c Command) (int, error) {
	streams, err := connect(c)
	if err != nil {
		return 0, err
	}
	status, err := b.run(ctx, c, streams)
	return status, errors.Join(err, streams.finish())
}

func (b *Box) run(ctx context.Context, c Command, streams *streams) (int, error) {
	statusOut, statusIn, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer statusOut.Close()
	files := append(streams.files[:], statusIn)
	if c.Terminal != nil {
		files = append(files, c.Terminal)
	}
	_, err = b.ask(request{Op: opStart, Args: c.Args, Env: c.Env, Path: c.Dir, Background: c.Background}, files...)
	_ = statusIn.Close()
	if errors.Is(err, errNoProgram) {
		return 0, ErrNotFound
	} else if err != nil {
		return 0, err
	}
	defer context.AfterFunc(ctx, func() { _ = b.Signal(unix.SIGKILL) })()
	if c.Started != nil {
		c.Started()
	}
	for {
		var report [2]byte
		switch _, err := io.ReadFull(statusOut, report[:]); {
		case err != nil:
			return 0, ErrEnded
		case report[0] == reportEnded:
			return int(report[1]), nil
		case c.Stopped != nil:
			c.Stopped(syscall.Signal(report[1]))
		}
	}
}

// Kill ends the box, and does not wait while the kernel takes it apart.
func (b *Box) Kill() {
	_ = b.first.Kill()
	_ = b.wire.conn.Close()
}

// Close is Kill that waits. The mounts are then gone, unless a descriptor from
// Open is still open.
func (b *Box) Close() {
	b.Kill()
	<-b.ended
}

func (b *Box) ask(r request, files ...*os.File) (*os.File, error) {
	if err := b.Ready(); err != nil {
		return nil, err
	}
	b.asking.Lock()
	defer b.asking.Unlock()
	if err := b.wire.send(r, files...); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrEnded, err)
	}
	return b.hear()
}

func (b *Box) hear() (*os.File, error) {
	var a answer
	files, err := b.wire.receive(&a)
	switch {
	case err != nil:
		return nil, ErrEnded
	case a.Error != "":
		return nil, innerError{a}
	case len(files) == 0:
		return nil, nil
	}
	return files[0], nil
}
