// Package terminal gives a command in a sandbox a terminal of its own, and
// stands between that and the user's. So the command can reach neither the user's
// terminal nor the other processes on it, and escrow can ask the user something
// that the command neither sees nor answers.
package terminal

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/task/sandbox"
)

// Options say what escrow adds to a command's terminal.
type Options struct {
	Prompt func(context.Context, *Console) error // what PromptKey opens
	Holds  <-chan string                         // a line for each new thing to decide
	// Outdated reports whether words that had to wait for the command's end no longer hold.
	Outdated func(words string) bool
}

// Interactive reports whether a command gets the keyboard from its start.
func Interactive() bool { return isTerminal(os.Stdin) && isTerminal(os.Stdout) }

// Run runs a command as a shell would: it gets this process's signals, and its
// standard streams where it has none, with its own terminal in place of the user's.
func Run(ctx context.Context, box *sandbox.Box, c sandbox.Command, o Options) (int, error) {
	streams := []*os.File{os.Stdin, os.Stdout, os.Stderr}
	prompting, endPrompts := context.WithCancel(ctx)
	defer endPrompts()
	j := &job{box: box, started: make(chan struct{}), ended: make(chan struct{}), stops: make(chan syscall.Signal, 1)}
	attend := j.attend
	if slices.ContainsFunc(streams, isTerminal) {
		s, err := newSession(j, o)
		if err != nil {
			return 0, fmt.Errorf("cannot make its terminal: %w", err)
		}
		for i, stream := range streams {
			if isTerminal(stream) {
				streams[i] = s.inner
			}
		}
		c.Terminal, c.Background, attend = s.inner, s.keyboard == nil, func() { s.attend(prompting) }
	}
	if c.Stderr = streams[2]; c.Stdin == nil {
		c.Stdin, c.Stdout = streams[0], streams[1]
	}
	c.Started, c.Stopped = func() { close(j.started) }, func(by syscall.Signal) { j.stops <- by }
	defer catch(func(signal syscall.Signal) {
		if signal == unix.SIGHUP || signal == unix.SIGTERM {
			endPrompts()
		}
		j.pass(signal)
	}, unix.SIGTSTP)()

	attended := make(chan struct{})
	go func() { attend(); close(attended) }()
	status, err := box.Run(ctx, c)
	close(j.ended)
	<-attended
	return status, err
}

// A job is a command as job control sees it.
type job struct {
	box            *sandbox.Box
	started, ended chan struct{}
	stops          chan syscall.Signal
	askedToStop    atomic.Bool // only then does a command with no keyboard stop its neighbours
}

func (j *job) pass(signal syscall.Signal) {
	if signal == unix.SIGTSTP {
		j.askedToStop.Store(true)
	}
	select {
	case <-j.started:
		_ = j.box.Signal(signal)
	case <-j.ended:
	}
}

// attend is job control for a command with no terminal.
func (j *job) attend() {
	for {
		select {
		case <-j.stops:
			if j.askedToStop.Swap(false) {
				suspend()
				j.pass(unix.SIGCONT)
			}
		case <-j.ended:
			return
		}
	}
}

// readAhead reads to the end, up to so many chunks ahead of whoever takes them.
func readAhead(from io.Reader, chunks int) <-chan string {
	read := make(chan string, chunks)
	go func() {
		defer close(read)
		for buffer := make([]byte, 16<<10); ; {
			n, err := from.Read(buffer)
			if n > 0 {
				read <- string(buffer[:n])
			}
			if err != nil {
				return
			}
		}
	}()
	return read
}
