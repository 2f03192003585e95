package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/git-escrow/internal/text"
)

// A session joins a command's terminal to the user's. All of it belongs to the goroutine of attend.
type session struct {
	*job
	Options
	in, out      *os.File // the user's terminal
	outer, inner *os.File // the command's
	screen       screen
	output       <-chan string // the command goes on behind the prompt, until this is full
	typed        chan string   // on its way to the command
	resized      chan os.Signal

	// In a pipeline the keyboard may be a pager's, so it is taken only when the command asks for it.
	wantsKeyboard bool
	keyboard      *keyboard // nil while it is not ours

	kept  []string // escrow's lines that wait for the end
	shown int      // how many of them the prompt has had

	bannerEnds <-chan time.Time
}

func firstTerminal(files ...*os.File) *os.File { return files[slices.IndexFunc(files, isTerminal)] }

func newSession(j *job, o Options) (s *session, err error) {
	s = &session{
		job: j, Options: o, in: firstTerminal(os.Stdin, os.Stdout, os.Stderr), out: firstTerminal(os.Stdout, os.Stderr, os.Stdin),
		typed: make(chan string, 4096), resized: make(chan os.Signal, 1), wantsKeyboard: Interactive(),
	}
	if s.outer, s.inner, err = j.box.Terminal(); err != nil {
		return nil, err
	}
	s.screen.out, s.output = s.out, readAhead(s.outer, 4096)
	// In the background, the modes are those of the shell's line editor.
	if modes, err := unix.IoctlGetTermios(int(s.in.Fd()), getModes); err == nil && modes.Lflag&unix.ICANON != 0 {
		_ = unix.IoctlSetTermios(int(s.inner.Fd()), setModes, modes)
	}
	signal.Notify(s.resized, unix.SIGWINCH)
	s.resize()
	return s, s.takeKeyboard()
}

func (s *session) resize() {
	s.screen.resize(sizeOf(s.out))
	if size, err := unix.IoctlGetWinsize(int(s.out.Fd()), unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(int(s.outer.Fd()), unix.TIOCSWINSZ, size)
	}
}

func (s *session) takeKeyboard() (err error) {
	if s.keyboard != nil || !s.wantsKeyboard || !inForeground(s.in) {
		return nil
	}
	if s.keyboard, err = takeKeyboard(s.in, s.out != os.Stdout); err == nil {
		s.resize()
		_ = s.box.Foreground() // if the command has not started, it starts there
	}
	return err
}

func (s *session) releaseKeyboard() {
	if s.keyboard != nil {
		s.keyboard.release()
		s.keyboard = nil
	}
}

// attend relays until the command has ended and all its output is shown.
func (s *session) attend(ctx context.Context) {
	said := make(chan string, 1024)
	undivert := divert(func(words string) { offer(said, words) })
	defer func() { undivert(); close(said); s.close(said) }()
	go func() {
		for keys := range s.typed {
			_, _ = s.outer.WriteString(keys)
		}
	}()
	output, ended := s.output, s.ended
	// A shell brings a running job to the foreground without a signal.
	look := time.NewTicker(200 * time.Millisecond)
	defer look.Stop()
	for output != nil || ended != nil {
		var inputs <-chan []input
		var looks <-chan time.Time
		if s.keyboard != nil {
			inputs = s.keyboard.inputs
		} else if s.wantsKeyboard {
			looks = look.C
		}
		select {
		case chunk, open := <-output:
			if s.screen.write(chunk); !open {
				output = nil
			}
		case batch, open := <-inputs:
			if s.press(ctx, batch); !open {
				s.releaseKeyboard()
				s.wantsKeyboard = false
			}
		case <-s.resized:
			s.resize()
		case words := <-said:
			s.say(words)
		case hold := <-s.Holds:
			s.announce(hold)
		case <-s.bannerEnds:
			s.screen.banner("")
		case by := <-s.stops:
			s.stopped(by)
		case <-looks:
			_ = s.takeKeyboard()
		case <-ended:
			ended, _ = nil, s.inner.Close() // the last copy of it, so the output ends
		}
	}
}

// offer drops what a full queue has no room for, as a terminal does.
func offer(queue chan<- string, s string) {
	select {
	case queue <- s:
	default:
	}
}

func (s *session) close(said <-chan string) {
	signal.Stop(s.resized)
	close(s.typed)
	_ = s.outer.Close()
	s.screen.close()
	s.releaseKeyboard()
	for words := range said {
		s.kept = append(s.kept, words)
	}
	fmt.Fprint(Stderr, strings.Join(slices.DeleteFunc(s.kept, s.Outdated), ""))
}

// press hands the user's keys to the command, up to the one that opens the prompt.
func (s *session) press(ctx context.Context, batch []input) {
	var keys strings.Builder
	for _, in := range batch {
		if is, down := in.opensPrompt(); !is {
			keys.WriteString(in.raw)
		} else if down {
			defer s.prompt(ctx)
			break
		}
	}
	offer(s.typed, keys.String())
}

func (s *session) prompt(ctx context.Context) {
	console := &Console{
		Messages: s.kept[s.shown:],
		out:      s.out, keyboard: s.keyboard, resized: s.resized, reply: func(reply string) { offer(s.typed, reply) },
	}
	s.shown = len(s.kept)
	back := s.screen.lend()
	console.prove(ctx)
	err := s.Prompt(ctx, console)
	back()
	s.resize()
	if errors.Is(err, errSuspended) {
		offer(s.typed, "\x1a") // the command tidies its screen, and stops
	} else if err != nil && ctx.Err() == nil {
		s.say(fmt.Sprintf("escrow: the prompt failed: %q\n", err))
	}
}

// printsLines reports whether a line of escrow's fits between the command's,
// which it does not if the command draws its screen itself.
func (s *session) printsLines() bool {
	modes, err := unix.IoctlGetTermios(int(s.outer.Fd()), getModes)
	return err == nil && modes.Lflag&unix.ICANON != 0 && s.screen.alternate == nil
}

func (s *session) say(words string) {
	switch whole := strings.HasSuffix(words, "\n"); {
	case s.printsLines() && whole:
		s.screen.line(words)
	case s.printsLines():
		s.screen.send(words) // a meter
	case whole:
		if s.kept = append(s.kept, words); len(s.kept) == s.shown+1 {
			line := strings.TrimPrefix(strings.TrimSpace(words), "escrow: ")
			ring(s.out, line)
			s.show("press " + PromptKey + " to read; " + line)
		}
	}
}

func (s *session) announce(hold string) {
	how := "press " + PromptKey + " to decide"
	if s.keyboard == nil {
		how = `decide with "git escrow watch" in another terminal`
	}
	if ring(s.out, hold); s.printsLines() {
		s.screen.line("escrow: " + hold + "; " + how + "\n")
	} else {
		s.show(how + "; " + hold)
	}
}

// show puts a line over the command's screen for a while.
func (s *session) show(line string) {
	s.screen.banner("escrow: " + text.Line(line))
	s.bannerEnds = time.After(15 * time.Second)
}

// stopped does for a command that has stopped what the user's terminal and shell would have done.
func (s *session) stopped(by syscall.Signal) {
	asked := s.askedToStop.Swap(false)
	if by == unix.SIGTTIN || by == unix.SIGTTOU {
		if s.wantsKeyboard = true; !inForeground(s.in) {
			suspend()
		}
		_ = s.box.Foreground()
	} else if asked || s.keyboard != nil {
		s.drain()
		s.releaseKeyboard()
		suspend()
	} else {
		return
	}
	_ = s.takeKeyboard()
	s.pass(unix.SIGCONT)
}

// drain shows what the command printed just before it stopped.
func (s *session) drain() {
	for limit := time.After(time.Second); ; {
		select {
		case <-limit: // another of its processes prints on
			return
		case chunk, open := <-s.output:
			if s.screen.write(chunk); !open {
				return
			}
		case <-time.After(50 * time.Millisecond):
			return
		}
	}
}
