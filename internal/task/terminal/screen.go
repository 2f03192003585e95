package terminal

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"
)

// A screen passes a command's output to the user's terminal unchanged, and knows
// enough of it to lend the terminal to the prompt and get it back whole.
type screen struct {
	out           io.Writer
	width, height int

	rest     string             // a sequence that has not ended; ours must not land inside it
	midLine  bool               // the last text did not end a line
	settings map[string]setting // where the command has left the defaults
	keyModes int                // how many of kitty's it has pushed
	// A terminal keeps the main screen while the prompt is on the alternate one.
	// If the command is there itself, this is what it has drawn.
	alternate *vt.Emulator
}

// A setting is the sequence that made it, and the one that takes it back.
type setting struct{ set, unset string }

// lastingModes are the private modes that would trouble the prompt or the user's shell, with their defaults.
var lastingModes = map[string]string{
	"6": "l", "7": "h", "9": "l", "25": "h", "69": "l", "1000": "l", "1002": "l", "1003": "l", "1004": "l", "1006": "l", "2004": "l", "2026": "l",
}

// otherSettings are the rest. Where a form has a group, each value of it is a setting of its own.
var otherSettings = []struct {
	form  *regexp.Regexp
	unset string
}{
	{regexp.MustCompile(`^\x1b\[[\d;]*r$`), csi + "r"},
	{regexp.MustCompile(`^\x1b\[4[hl]$`), csi + "4l"},
	{regexp.MustCompile(`^\x1b\[>4(?:;\d)?m$`), csi + ">4m"},
	{regexp.MustCompile(`^\x1b\(.$`), esc + "(B"},
	{regexp.MustCompile(`^\x1b\]0*(?:4;(\d{1,3})|(1[01]));.*[#:a-z]`), resetColours},
}

const resetColours = osc + "104\a" + osc + "110\a" + osc + "111\a"

// write shows output of the command.
func (s *screen) write(output string) {
	all, done := s.rest+output, 0
	for done < len(all) {
		n := piece(all[done:])
		if n == 0 {
			break
		}
		s.follow(all[done : done+n])
		done += n
	}
	if len(all)-done > longestPiece {
		done = len(all)
	}
	s.rest = all[done:]
	s.send(all[:done])
}

func (s *screen) send(text ...string) {
	_, _ = io.WriteString(s.out, strings.Join(text, "")) // after a hang-up the command still has to end
}

func (s *screen) follow(p string) {
	switch last := p[len(p)-1:]; {
	case p[0] != esc[0]:
		s.midLine = last != "\n"
	case p == esc+"c":
		s.settings, s.keyModes = nil, 0
		s.useAlternate(false)
	case strings.HasPrefix(p, csi+"?") && (last == "h" || last == "l"):
		for mode := range strings.SplitSeq(p[3:len(p)-1], ";") {
			if mode == "47" || mode == "1047" || mode == "1049" {
				s.useAlternate(last == "h")
			} else if usual, lasts := lastingModes[mode]; lasts {
				s.note("?"+mode, setting{csi + "?" + mode + last, csi + "?" + mode + usual})
			}
		}
	case strings.HasPrefix(p, csi+">") && last == "u":
		s.keyModes++
	case strings.HasPrefix(p, csi+"<") && last == "u":
		s.keyModes = max(0, s.keyModes-1)
	case !strings.HasPrefix(p, csi) || strings.Contains("rhl", last) || strings.HasPrefix(p, csi+">"):
		for i, other := range otherSettings {
			if m := other.form.FindStringSubmatch(p); m != nil {
				s.note(fmt.Sprint(i, m[1:]), setting{strings.Clone(p), other.unset})
			}
		}
	}
	if s.alternate != nil {
		s.model(p)
	}
}

func (s *screen) note(name string, made setting) {
	if made.set == made.unset {
		delete(s.settings, name)
		return
	}
	if s.settings == nil {
		s.settings = map[string]setting{}
	}
	s.settings[name] = made
}

func (s *screen) useAlternate(on bool) {
	if on && s.alternate == nil {
		s.alternate = vt.NewEmulator(s.width, s.height)
		s.alternate.SetScrollbackSize(1)
		_ = s.alternate.InputPipe().(io.Closer).Close() // the real terminal answers the command's questions
	} else if !on {
		s.alternate = nil
	}
}

var hugeNumber = regexp.MustCompile(`\d{5}`)

// model draws a piece on the copy of the alternate screen. Nothing that a command
// prints may end or stall this process, which has its work to save.
func (s *screen) model(p string) {
	defer func() { _ = recover() }()
	if p[0] != esc[0] || len(p) > 1 && !strings.Contains("]P_^X", p[1:2]) && !hugeNumber.MatchString(p) {
		_, _ = s.alternate.WriteString(p)
	}
}

func (s *screen) resize(width, height int) {
	if s.width, s.height = width, height; s.alternate != nil {
		s.alternate.Resize(width, height)
	}
}

func (s *screen) each(part func(setting) string) (all string) {
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		if sequence := part(s.settings[name]); !strings.Contains(all, sequence) {
			all += sequence
		}
	}
	return all
}

func (s *screen) undo() string { return s.each(func(made setting) string { return made.unset }) }

// forPrompt sets all that decides how the prompt looks and what keys send. It
// does not rely on what was followed, which a command could get around.
const forPrompt = csi + "?2026l" + csi + "m" + esc + "(B\x0f" + csi + "?69l" + csi + "?6l" + csi + "r" + csi + "4l" + csi + "?7l" + csi + "?25l" +
	csi + "?9l" + csi + "?1000l" + csi + "?1002l" + csi + "?1003l" + csi + "?2004h" + csi + ">4m" + csi + ">0u" + csi + "2J"

// lend clears the screen for the prompt, and returns what brings the command's back.
func (s *screen) lend() (back func()) {
	save, restore := csi+"?1049h", csi+"?1049l"
	if s.alternate != nil {
		save, restore = esc+"7", esc+"8"
	}
	s.send("\x18", esc+`\`, save, s.undo(), forPrompt)
	return func() {
		s.send(csi+"<u", csi+"m", csi+"2J", s.copy(), csi+"?7h", csi+"?25h", csi+"?2004l",
			s.each(func(made setting) string { return made.set }), restore)
	}
}

// copy returns what draws the command's alternate screen anew, if it is on that.
func (s *screen) copy() string {
	var drawn strings.Builder
	if s.alternate != nil {
		for i, line := range strings.Split(s.alternate.Render(), "\n") {
			fmt.Fprintf(&drawn, csi+"%dH"+csi+"2K%s", i+1, line)
		}
	}
	return drawn.String()
}

// banner covers the top row with text that is safe to print, or with none
// uncovers it. It does so only where there is a copy of what lies below.
func (s *screen) banner(text string) {
	if s.alternate == nil {
		return
	}
	drawn := s.copy()
	if text != "" {
		drawn = fmt.Sprintf(csi+"H"+csi+"2K"+csi+"7m%s", ansi.Truncate(text, s.width, "…"))
	}
	s.send(esc+"7", csi+"m", drawn, esc+"8")
}

// close takes back what a command that was killed has left on the terminal.
func (s *screen) close() {
	if s.keyModes > 0 {
		s.send(fmt.Sprintf(csi+"<%du", s.keyModes))
	}
	if s.alternate != nil {
		s.send(csi + "?1049l")
	}
	if !strings.HasPrefix(s.rest, esc) {
		s.send(s.rest)
	}
	if undo := s.undo(); undo != "" {
		s.send(esc+"7", undo, esc+"8")
	}
}

// line prints escrow's own lines between the command's.
func (s *screen) line(text string) {
	if s.midLine {
		text = "\n" + text
	}
	s.midLine = false
	s.send(strings.ReplaceAll(text, "\n", "\r\n"))
}
