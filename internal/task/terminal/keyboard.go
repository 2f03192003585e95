package terminal

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/muesli/cancelreader"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// PromptKey is the name of the key that opens the prompt.
const PromptKey = "Ctrl-]"

const pasteStart, pasteEnd = csi + "200~", csi + "201~"

// An input is one character or one sequence, as the user's terminal sent it.
type input struct {
	raw    string
	pasted bool
}

// extendedKey matches a key as terminals send it once a program has asked for
// kitty's protocol, or for xterm's modifyOtherKeys.
var extendedKey = regexp.MustCompile(`^\x1b\[(?:(\d+)[\d:]*;(\d+)(?::\d)?(?:;[\d:]*)?u|27;(\d+);(\d+)~)$`)

// opensPrompt reports whether this is PromptKey, and whether it goes down and not up.
func (in input) opensPrompt() (is, down bool) {
	if in.pasted || !strings.HasPrefix(in.raw, csi) {
		return !in.pasted && in.raw == "\x1d", true
	}
	m := extendedKey.FindStringSubmatch(in.raw)
	if m == nil {
		return false, false
	}
	const control, locks = 4, 64 | 128
	modifiers, _ := strconv.Atoi(m[2] + m[3])
	return m[1]+m[4] == "93" && (modifiers-1)&^locks == control, !strings.HasSuffix(in.raw, ":3u")
}

// A splitter cuts what a terminal sends into inputs.
type splitter struct {
	rest    string
	pasting bool
}

// split keeps back a sequence that has not ended, unless no more is coming.
func (s *splitter) split(more string, last bool) (inputs []input) {
	for s.rest += more; s.rest != ""; {
		_, n := utf8.DecodeRuneInString(s.rest)
		if s.rest[0] == esc[0] {
			if n = piece(s.rest); s.rest[:n] == esc+"O" && len(s.rest) > n && s.rest[n] >= '@' {
				n++ // a cursor key or a function key
			}
		} else if !utf8.FullRuneInString(s.rest) {
			n = 0
		}
		if n == 0 && !last && len(s.rest) < longestPiece {
			break
		} else if n == 0 {
			n = len(s.rest)
		}
		raw := s.rest[:n]
		s.rest, s.pasting = s.rest[n:], raw == pasteStart || s.pasting && raw != pasteEnd
		inputs = append(inputs, input{raw, s.pasting})
	}
	return inputs
}

// A keyboard is the user's terminal while this process has it raw.
type keyboard struct {
	inputs  chan []input // closed if the terminal hangs up
	release func()       // puts the terminal back, and reads no more
}

// takeKeyboard makes a terminal raw. With shared, others go on printing lines on it.
func takeKeyboard(terminal *os.File, shared bool) (*keyboard, error) {
	fd := int(terminal.Fd())
	reader, err := cancelreader.NewReader(terminal)
	if err != nil {
		return nil, fmt.Errorf("cannot read the terminal: %w", err)
	}
	before, err := term.MakeRaw(fd)
	if err != nil {
		_ = reader.Close()
		return nil, fmt.Errorf("cannot set up the terminal: %w", err)
	}
	if modes, err := unix.IoctlGetTermios(fd, getModes); err == nil && shared {
		modes.Oflag |= unix.OPOST
		_ = unix.IoctlSetTermios(fd, setModes, modes)
	}
	k, chunks := &keyboard{inputs: make(chan []input)}, readAhead(reader, 0)
	go k.split(chunks)
	k.release = func() {
		reader.Cancel()
		for range k.inputs {
		}
		_, _ = reader.Close(), term.Restore(fd, before)
	}
	return k, nil
}

func (k *keyboard) split(chunks <-chan string) {
	// Only a pause tells the Escape key from the start of a sequence.
	const pause = 25 * time.Millisecond
	defer close(k.inputs)
	var s splitter
	for {
		var paused <-chan time.Time
		if s.rest != "" && !s.pasting {
			paused = time.After(pause)
		}
		select {
		case chunk, open := <-chunks:
			if !open {
				return
			}
			k.inputs <- s.split(chunk, false)
		case <-paused:
			k.inputs <- s.split("", true)
		}
	}
}
