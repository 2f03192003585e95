package prompt

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"example.com/git-escrow/internal/text"
)

// A page is text that is safe to print, folded to the screen so that none of it is out of sight.
type page struct {
	text          string
	width, height int
	rows          []string
	top           int
}

func (p *page) set(text string) { *p = page{text: text} }

// fit returns the rows that are in sight.
func (p *page) fit(width, height int) []string {
	if p.width != width {
		p.width, p.rows = width, fold(p.text, width)
	}
	p.height, p.top = height, max(0, min(p.top, len(p.rows)-height))
	shown := make([]string, height)
	copy(shown, p.rows[p.top:])
	return shown
}

// fold breaks lines at a width. Each row has the colour that its line starts with.
func fold(text string, width int) (rows []string) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\t", "    ")) {
		colour := ""
		if strings.HasPrefix(line, "\x1b[") {
			colour = line[:strings.IndexByte(line, 'm')+1]
		}
		for row := range strings.SplitSeq(ansi.Hardwrap(strings.TrimSuffix(line, "\n"), width, true), "\n") {
			rows = append(rows, colour+row)
		}
	}
	return rows
}

func (p *page) move(key string) {
	p.top += map[string]int{
		"Down": 1, "j": 1, "Enter": 1, "Up": -1, "k": -1, " ": p.height, "PageDown": p.height, "b": -p.height, "PageUp": -p.height,
		"G": len(p.rows), "End": len(p.rows), "g": -len(p.rows), "Home": -len(p.rows),
	}[key]
}

// rows returns the whole screen.
func (s *sitting) rows() []string {
	if s.chosen != nil && s.chosen.TakesText {
		return s.frame(s.chosen.Question(s.unit)+" "+string(s.typed)+"_", "Enter "+s.chosen.Name+"   Esc cancel")
	} else if s.chosen != nil {
		return s.frame(s.chosen.Question(s.unit), "Enter "+s.chosen.Name+"   Esc cancel")
	}
	if s.page.text == "" && len(s.waiting) == 0 {
		s.page.set("\nWhatever needs a decision will show here.\n")
	}
	var keys []string
	for _, a := range s.offered() {
		keys = append(keys, a.Key+" "+a.Name)
	}
	if s.unit != nil {
		keys = append(keys, "Space ↑ ↓ scroll")
	}
	if len(s.waiting) > len(s.unit) {
		keys = append(keys, "Tab next")
	}
	note, leave := s.note, "q quit"
	if s.Task != "" {
		leave = "q back"
	}
	if s.console.Unproven {
		note = `this terminal does not report its cursor, so your keys cannot be told from the task's; decide with "git escrow watch"`
	}
	return s.frame(note, strings.Join(append(keys, leave), "   "))
}

// frame puts the page between a title, and a note with the keys.
func (s *sitting) frame(note, keys string) []string {
	width, height := s.console.Size()
	bar := func(text string) (rows []string) {
		for row := range strings.SplitSeq(ansi.Wrap(text, width, ""), "\n") {
			rows = append(rows, "\x1b[7m"+row+strings.Repeat(" ", max(0, width-ansi.StringWidth(row))))
		}
		return rows
	}
	var foot []string
	for row := range strings.Lines(ansi.Wrap(text.Line(note), width, "")) {
		foot = append(foot, "\x1b[1m"+strings.TrimSuffix(row, "\n"))
	}
	foot = append(foot[:min(len(foot), height/3+1)], bar(keys)...)
	body := s.page.fit(width, max(1, height-1-len(foot)))
	return append(append(bar(s.title())[:1], body...), foot...)
}

func (s *sitting) title() string {
	title := "git escrow"
	if s.Task != "" {
		title += fmt.Sprintf(", task %.8s", s.Task)
	}
	switch at := s.position(); {
	case len(s.waiting) == 0:
		title += ": nothing is held"
	case at >= 0:
		title += fmt.Sprintf(": %d of %d held", at+1, len(s.waiting))
	}
	if p := s.page; len(p.rows) > p.height {
		title += fmt.Sprintf(", rows %d-%d of %d", p.top+1, p.top+p.height, len(p.rows))
	}
	return title
}
