package terminal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"example.com/git-escrow/internal/text"
)

// A Console is the user's whole screen and keyboard, which no command shares.
type Console struct {
	// Messages are escrow's lines that could not be printed over the command's screen.
	Messages []string
	// Unproven means that keys might come from what the command printed, so none may decide anything.
	Unproven bool

	out      *os.File
	keyboard *keyboard
	resized  <-chan os.Signal
	pending  []input
	reply    func(string) // takes what the terminal says to the command
}

// A Key was pressed or pasted. A character has itself as its Name, unless it was pasted.
type Key struct{ Name, Text string }

var keyNames = map[string]string{
	"\r": "Enter", "\n": "Enter", "\x7f": "Backspace", "\b": "Backspace", "\t": "Tab", esc: "Escape", "\x03": "Ctrl-C", "\x1d": PromptKey,
	csi + "A": "Up", esc + "OA": "Up", csi + "B": "Down", esc + "OB": "Down", csi + "5~": "PageUp", csi + "6~": "PageDown",
	csi + "H": "Home", esc + "OH": "Home", csi + "1~": "Home", csi + "F": "End", esc + "OF": "End", csi + "4~": "End",
}

// replyForm matches what a terminal sends when asked, or when its focus changes.
var replyForm = regexp.MustCompile(`^\x1b(?:[\]P_].|\[[0-?]*[ -/]*[cRntyIO]$|\[\?)`)

var errSuspended = errors.New("suspended by Ctrl-Z")

// Key waits for a key. It returns the zero Key if the screen changes size or wake fires.
// After an error the prompt must return that.
func (c *Console) Key(ctx context.Context, wake <-chan time.Time) (Key, error) {
	for {
		in, err := c.next(ctx, wake)
		switch name := keyNames[in.raw]; {
		case err != nil || in.raw == "":
			return Key{}, err
		case in.pasted && in.raw[0] >= ' ':
			return Key{Text: in.raw}, nil
		case in.pasted:
		case in.raw == "\x1a":
			return Key{}, errSuspended
		case name != "":
			return Key{Name: name}, nil
		case in.raw[0] >= ' ':
			return Key{in.raw, in.raw}, nil
		case replyForm.MatchString(in.raw):
			c.reply(in.raw)
		}
	}
}

func (c *Console) next(ctx context.Context, wake <-chan time.Time) (input, error) {
	for len(c.pending) == 0 {
		var open bool
		select {
		case c.pending, open = <-c.keyboard.inputs:
			if !open {
				return input{}, io.EOF
			}
		case <-c.resized:
			return input{}, nil
		case <-wake:
			return input{}, nil
		case <-ctx.Done():
			return input{}, ctx.Err()
		}
	}
	in := c.pending[0]
	c.pending = c.pending[1:]
	return in, nil
}

// prove waits until the terminal has answered all that the command printed, and
// keeps those answers from counting as keys. A terminal answers in order, so the
// last thing to come is where the cursor was at places that the command cannot know.
func (c *Console) prove(ctx context.Context) {
	const places, patience = 8, 3 * time.Second
	width, height := c.Size()
	var wanted, got []string
	for random := make([]byte, 2); len(wanted) < places; {
		_, _ = rand.Read(random) // it never fails
		place := fmt.Sprintf(csi+"%d;%d", 1+int(random[0])%height, 1+int(random[1])%width)
		fmt.Fprint(c.out, place+"H"+csi+"6n")
		wanted = append(wanted, place+"R")
	}
	ctx, stop := context.WithTimeout(ctx, patience)
	defer stop()
	for !slices.Equal(got, wanted) {
		in, err := c.next(ctx, nil)
		if c.Unproven = err != nil; c.Unproven {
			return
		}
		if strings.HasPrefix(in.raw, csi) && strings.HasSuffix(in.raw, "R") {
			if got = append(got, in.raw); len(got) > places {
				c.reply(got[0])
				got = got[1:]
			}
		} else if replyForm.MatchString(in.raw) {
			c.reply(in.raw)
		}
	}
}

// Size returns the screen's width and height.
func (c *Console) Size() (width, height int) { return sizeOf(c.out) }

func sizeOf(terminal *os.File) (width, height int) {
	width, height, err := term.GetSize(int(terminal.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}

// Draw fills the screen with a line for each row. They must be safe to print.
func (c *Console) Draw(rows []string) {
	var all strings.Builder
	for i, row := range rows {
		fmt.Fprintf(&all, csi+"%dH"+csi+"2K%s"+csi+"m", i+1, row)
	}
	_, _ = c.out.WriteString(all.String())
}

// Ring rings the bell, and has the terminal send a desktop notice.
func (c *Console) Ring(notice string) { ring(c.out, notice) }

func ring(terminal io.Writer, notice string) {
	fmt.Fprintf(terminal, osc+"9;escrow: %.200s"+esc+"\\\a", text.Line(notice))
}

// Alone gives a prompt the terminal of standard input and output. After Ctrl-Z it calls it again.
func Alone(ctx context.Context, prompt func(context.Context, *Console) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer catch(func(syscall.Signal) { stop() })()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, unix.SIGWINCH)
	defer signal.Stop(resized)
	for {
		k, err := takeKeyboard(os.Stdin, false)
		if err != nil {
			return err
		}
		back := (&screen{out: os.Stdout}).lend()
		done := divert(func(string) {}) // the prompt says what became of each answer
		err = prompt(ctx, &Console{out: os.Stdout, keyboard: k, resized: resized, reply: func(string) {}})
		done()
		back()
		k.release()
		if ctx.Err() != nil || errors.Is(err, io.EOF) {
			return nil
		} else if !errors.Is(err, errSuspended) {
			return err
		}
		suspend()
	}
}
