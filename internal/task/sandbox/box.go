package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// A Box is a running sandbox. It is safe for concurrent use once it is ready, and runs
// one command at a time. When this process ends, so does everything in the box.
type Box struct {
	name  string
	first *os.Process
	ended chan struct{}
	ready func() error

	asking sync.Mutex
	wire   wire

	layout *layout      // once it is built, if it has no mounts
	ports  sync.Map     // those that Listen has opened
	probed atomic.Int64 // the probe's port
}

// Start starts the strongest back end that works here, and does not wait for it: see [Box.Ready].
func Start() (*Box, error) {
	choice := strings.ToLower(strings.TrimSpace(os.Getenv(ChoiceVariable)))
	if choice == "" {
		return start(backEnds)
	} else if !slices.Contains(backEnds, choice) {
		return nil, fmt.Errorf("%s is %q, and this system has only %s; choose one, or unset it", ChoiceVariable, choice, strings.Join(backEnds, " and "))
	}
	return start([]string{choice})
}

// Another starts a box with the same back end.
func (b *Box) Another() (*Box, error) { return start([]string{b.Name()}) }

func start(names []string) (*Box, error) {
	b := &Box{}
	var failures error
	failed := func(err error) {
		if failures != nil {
			err = fmt.Errorf("%w, and %w", failures, err)
		}
		failures = err
	}
	next := func() bool {
		for len(names) > 0 {
			err := b.launch(names[0])
			if names = names[1:]; err == nil {
				return true
			}
			failed(err)
		}
		return false
	}
	if !next() {
		return nil, unavailable(failures)
	}
	b.ready = sync.OnceValue(func() error {
		for more := true; more; more = next() {
			_, err := b.hear()
			if err == nil {
				return nil
			}
			failed(err)
			b.Close()
		}
		return unavailable(failures)
	})
	return b, nil
}

// launch starts a back end's first process. After an error the box is as it was.
func (b *Box) launch(name string) error {
	program, attributes, err := firstProcess(name)
	if err != nil {
		return err
	}
	w, theirs, err := newWirePair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	attributes.Setsid = true // so that neither "kill 0" nor /dev/tty leads outside
	cmd := &exec.Cmd{
		Path: program, Args: []string{firstName, name}, Env: []string{}, Dir: "/",
		Stderr: os.Stderr, ExtraFiles: []*os.File{theirs}, SysProcAttr: attributes,
	}
	started, ended := make(chan error), make(chan struct{})
	go func() {
		// The parent-death signal follows the thread that started the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait()
			close(ended)
		}
	}()
	if err := <-started; err != nil {
		_ = w.conn.Close()
		return fmt.Errorf("cannot use %s: %w", name, errors.Unwrap(err))
	}
	b.name, b.first, b.ended, b.wire = name, cmd.Process, ended, w
	return nil
}

// Ready returns an [UnavailableError] if no back end can be used.
func (b *Box) Ready() error { return b.ready() }

// Name returns the name of the back end.
func (b *Box) Name() string {
	_ = b.Ready() // which may choose another
	return b.name
}

// Mounts reports whether the box shows things at the paths that a [Spec] gives them.
func (b *Box) Mounts() bool { return b.Name() == Namespaces }

// Path returns where commands find a path of the [Spec], once the box is built. Run does that
// for a command's folder, its program and its variables, but not for its arguments.
func (b *Box) Path(path string) string {
	if b.layout == nil {
		return path
	}
	return b.layout.path(path)
}

// Build confines the box to spec, and proves it: a probe inside tries to read the key, to
// write outside, and to reach a socket and a port that are opened for it. If any works,
// the error is [ErrLeaks] and no command can run. Call it once, before Open and Run.
func (b *Box) Build(spec Spec) error {
	p, done, err := newProbe(spec.Key, func(port int) bool {
		_, inside := b.ports.Load(port)
		return inside || slices.Contains(spec.Ports, port)
	})
	if err != nil {
		return fmt.Errorf("cannot probe the sandbox: %w", err)
	}
	defer done()
	b.probed.Store(int64(p.Port))
	spec.Hide = append(slices.Clone(spec.Hide), p.Folder)
	r := request{Op: opBuild, Spec: spec, Probe: p}
	if !b.Mounts() {
		b.ports.Range(func(port, _ any) bool { spec.Ports = append(slices.Clone(spec.Ports), port.(int)); return true })
		if b.layout, err = newLayout(spec); err != nil {
			return err
		}
		r.Spec, r.Access, r.ABI = Spec{}, b.layout.access, kernelABI()
		r.Path, _, _ = firstProcess(b.name) // it has been found before
	}
	if _, err = b.ask(r); err != nil && b.layout != nil {
		_ = RemoveAll(b.layout.Folder)
	}
	return err
}

// Open returns a descriptor, which need not be readable, of a path of the [Spec] as it is seen inside.
func (b *Box) Open(path string) (*os.File, error) {
	if b.layout == nil {
		return b.ask(request{Op: opOpen, Path: path})
	}
	real, err := filepath.EvalSymlinks(b.Path(path))
	if err != nil {
		return nil, err
	} else if !b.layout.mayRead(real) {
		return nil, os.ErrNotExist
	}
	return os.OpenFile(real, pathOnly, 0)
}

// Terminal makes a terminal inside, once the box is built. The inner end is for a [Command].
func (b *Box) Terminal() (outer, inner *os.File, err error) {
	if outer, err = b.ask(request{Op: opTerminal}); err != nil {
		return nil, nil, err
	}
	if inner, err = innerEnd(outer); err != nil {
		return nil, nil, errors.Join(err, outer.Close())
	}
	return outer, inner, nil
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
	if b.layout != nil {
		c = b.layout.command(c)
	}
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
	if b.name == Namespaces { // any other must live to end the commands, which it does when the wire closes
		_ = b.first.Kill()
	}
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
	files, err := b.wire.hear()
	switch {
	case errors.As(err, new(innerError)):
		return nil, err
	case err != nil:
		return nil, ErrEnded
	case len(files) == 0:
		return nil, nil
	}
	return files[0], nil
}
