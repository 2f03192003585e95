// Package editor stands between an editor and an agent in a sandbox. The editor
// runs outside with the user's rights, so the agent may show it things and ask
// the person questions, and may not have it read, write or run anything.
package editor

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// longestMessage bounds a line, which may hold an image.
const longestMessage = 64 << 20

// A message is a JSON object. Only what was parsed is sent on, so that the other
// side cannot read a line in a second way.
type message = map[string]any

// A Protocol decides on each message. It returns what goes on and what goes back; either may be nil.
type Protocol interface {
	fromEditor(m message, e Ends) (on, back message)
	fromAgent(m message, e Ends) (on, back message)
}

// Ends are what a relay works with.
type Ends struct {
	In   io.Reader // from the editor
	Out  io.Writer
	Root string // the checkout
	// Workspace is where the agent has the checkout, if that is elsewhere.
	Workspace string
	Say       func(format string, args ...any)
}

// A Relay carries messages, one a line.
type Relay struct {
	Stdin, Stdout *os.File // for the agent
	done          chan struct{}
}

// Connect starts a relay. When the editor's output ends, so does the agent's input.
func Connect(p Protocol, e Ends) (*Relay, error) {
	stdin, toAgent, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	fromAgent, stdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close(), toAgent.Close())
	}
	// An editor that quits must not end this process before the task's work is saved.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	r := &Relay{Stdin: stdin, Stdout: stdout, done: make(chan struct{})}
	agent, editor := &sender{to: toAgent}, &sender{to: e.Out}
	go func() {
		defer toAgent.Close()
		e.carry("editor", e.In, p.fromEditor, agent, editor)
	}()
	go func() {
		defer close(r.done)
		defer fromAgent.Close()
		e.carry("agent", fromAgent, p.fromAgent, editor, agent)
	}()
	return r, nil
}

// Close waits until the editor has all that an agent said before it ended.
func (r *Relay) Close() {
	_, _ = r.Stdin.Close(), r.Stdout.Close()
	<-r.done
}

func (e Ends) carry(who string, from io.Reader, decide func(message, Ends) (on, back message), forth, back *sender) {
	lines := bufio.NewScanner(from)
	lines.Buffer(nil, longestMessage)
	for lines.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if m := parse(line); m != nil {
			on, answer := decide(m, e)
			forth.send(on)
			back.send(answer)
		} else if len(line) > 0 {
			e.Say("left out a line from the %s that is not a message: %.200q", who, line)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		e.Say("the %s sent a message of more than %d MiB, so the connection ends", who, longestMessage>>20)
	}
}

func parse(line []byte) (m message) {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	if decoder.Decode(&m) != nil || decoder.InputOffset() != int64(len(line)) {
		return nil
	}
	return m
}

type sender struct {
	mutex sync.Mutex
	to    io.Writer
}

func (s *sender) send(m message) {
	if m == nil {
		return
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_ = json.NewEncoder(s.to).Encode(m) // a side that has gone ends its own output too
}

// only returns the fields of a message that are named.
func only(m message, names ...string) message {
	kept := message{}
	for _, name := range names {
		if value, has := m[name]; has {
			kept[name] = value
		}
	}
	return kept
}

// signInOutside is the answer to a sign-in, whose result would be a real key inside the task.
const signInOutside = "escrow: sign in by running the agent once in a terminal, outside escrow; the task then gets a stand-in for the key"

func refusal(what string) string {
	return "escrow: " + what + " would act outside the sandbox; use your own tools"
}
