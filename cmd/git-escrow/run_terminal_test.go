package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"example.com/git-escrow/testrepos"
)

// A usersShell is an interactive shell on a terminal of the test's own.
type usersShell struct {
	*taskWorld
	terminal *os.File

	mutex  sync.Mutex
	unread string
}

func newUsersShell(w *taskWorld) *usersShell {
	w.env = append(w.env, "TERM=xterm", "PS1=outside> ")
	cmd := w.command("bash", "--norc", "--noediting", "-i")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { _, _, _ = terminal.Close(), cmd.Process.Kill(), cmd.Wait() })
	s := &usersShell{taskWorld: w, terminal: terminal}
	go func() { _, _ = io.Copy(s, terminal) }()
	s.press("", "outside> ")
	return s
}

func (s *usersShell) Write(p []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.unread += string(p)
	return len(p), nil
}

// press types keys, and waits for each text in turn.
func (s *usersShell) press(keys string, texts ...string) {
	s.Helper()
	_, _ = s.terminal.WriteString(keys)
	for _, text := range texts {
		var seen string
		s.await(func() string { return fmt.Sprintf("%q in %q", text, seen) }, func() bool {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			seen = s.unread
			_, rest, found := strings.Cut(seen, text)
			if found {
				s.unread = rest
			}
			return found
		})
	}
}

func TestTheTerminalBehaves(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "bash")
	w.work.Commit("Add a full-screen program", testrepos.Files{"screen.sh": `#!/bin/bash
tty
stty raw -echo; echo raw; key=$(head -c 1 | od -An -tx1); stty sane; echo key:$key
trap 'echo size: $(stty size)' WINCH
trap 'git ls-remote origin main && echo interrupted' INT
trap 'echo continued' CONT
echo ready
until [ "$line" = end ]; do part=; read -r -t 0.1 part; line=$line$part; done # a time-out may cut the line
stty raw -echo; kill -KILL $$
`})
	s := newUsersShell(w)
	s.press("git-escrow run -- ./screen.sh\n", "/dev/pts/0", "raw")
	s.press("\x03", "key: 03", "ready")
	if err := pty.Setsize(s.terminal, &pty.Winsize{Rows: 30, Cols: 100}); err != nil {
		t.Fatal(err)
	}
	s.press("", "size: 30 100")
	s.press("\x03", "refs/heads/main", "interrupted")
	s.press("\x1a", "Stopped", "outside> ")
	s.press("fg\n", "continued")
	s.press("end\n", "outside> ")
	s.press("echo status $?; stty -a\n", "status 137", " icanon", "outside> ")

	// In a pipeline, a command gets the keyboard when it asks, and reaches no neighbour.
	s.press("echo piped | git escrow run -- sh -c 'cat; echo as''king; read key </dev/tty; echo got $key; kill -KILL 0' | sh -c 'cat; echo sur''vived'\n", "asking")
	s.press("word\n", "got word", "survived", "outside> ")

	// A shell inside has job control of its own, and the terminal comes back after it.
	s.press("git escrow run --staged -- env 'PS1=in''side> ' bash --norc --noediting -i\n", "inside> ")
	s.press("sh -c 'echo sle''eping; exec sleep 600'\n", "sleeping")
	s.press("\x1a", "Stopped", "inside> ")
	s.press("echo work > notes.txt; kill -KILL $$\n", "--resume", "outside> ")
	s.press("git escrow run -- cat notes.txt\n", "[y/N]")
	s.press("y\n", "work", "outside> ")
}
