package terminal

import (
	"io"
	"os"
	"sync"

	"golang.org/x/term"
)

// Stderr is standard error for escrow's own words. While a command or the prompt
// has the screen, they wait for a moment at which they spoil nothing.
var Stderr io.Writer = &stderr

var stderr divertible

type divertible struct {
	mutex sync.Mutex
	to    func(string)
}

func (d *divertible) Write(p []byte) (int, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.to == nil {
		return os.Stderr.Write(p)
	}
	d.to(string(p))
	return len(p), nil
}

// divert hands what is written to Stderr to a function that does not block, if it would reach a terminal.
func divert(to func(string)) (done func()) {
	set := func(to func(string)) {
		stderr.mutex.Lock()
		defer stderr.mutex.Unlock()
		stderr.to = to
	}
	if isTerminal(os.Stderr) {
		set(to)
	}
	return func() { set(nil) }
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
