// Package prompt shows a person what is held, one unit at a time, and takes
// their answers. It serves a task's own terminal and "git escrow watch".
package prompt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/internal/task/terminal"
)

// A Prompt says what to ask about.
type Prompt struct {
	Boundary *boundary.Boundary
	Answers  []Answer
	// Task is the task whose screen the prompt covers, so that it ends when all of
	// that is decided. With none it takes every action, and rings for a new one.
	Task string
}

// sitting is the state of an open prompt.
type sitting struct {
	Prompt
	console *terminal.Console
	news    News

	waiting  []*ledger.Record // as they were made, so that requests go out in order
	unit     []*ledger.Record // on the screen; nil if nothing waits
	examined bool
	page     page
	note     string  // what has just happened
	chosen   *Answer // waits for Enter
	typed    []rune
}

var errLeft = errors.New("the person left the prompt")

// Run asks until the person leaves.
func (p Prompt) Run(ctx context.Context, console *terminal.Console) error {
	s := &sitting{Prompt: p, console: console}
	tick := time.NewTicker(500 * time.Millisecond)
	defer tick.Stop()
	s.page.set(s.messages())
	var drawn []string
	for {
		err := s.refresh(ctx)
		// The width counts too, since a terminal may rearrange its rows.
		width, _ := console.Size()
		if rows := append(s.rows(), fmt.Sprint(width)); err == nil && !slices.Equal(rows, drawn) {
			console.Draw(rows[:len(rows)-1])
			drawn = rows
		}
		var key terminal.Key
		if err == nil {
			key, err = console.Key(ctx, tick.C)
		}
		if err == nil && key != (terminal.Key{}) {
			drawn, err = nil, s.press(ctx, key)
		}
		if errors.Is(err, errLeft) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *sitting) list(ctx context.Context) (err error) {
	filter := ledger.Filter{Task: s.Task, States: []ledger.State{ledger.Held, ledger.Failed, ledger.Unknown}}
	s.waiting, err = s.Boundary.Ledger().Records(ctx, filter)
	// What an atomic task stages is decided when that has ended.
	s.waiting = slices.DeleteFunc(s.waiting, func(r *ledger.Record) bool {
		if r.Task == "" || r.Group != r.Task {
			return r.Kind == facts.KindRequest && r.AwaitsProposer()
		}
		t, err := s.Boundary.Ledger().Task(ctx, r.Task)
		return err == nil && t.EndedAt.IsZero()
	})
	return err
}

// position is where the unit on the screen stands in the list, or -1.
func (s *sitting) position() int {
	return slices.IndexFunc(s.waiting, func(r *ledger.Record) bool { return s.unit != nil && r.ID == s.unit[0].ID })
}

// refresh follows the ledger. What is on the screen stays for as long as it waits.
func (s *sitting) refresh(ctx context.Context) error {
	if err := s.list(ctx); err != nil {
		return err
	}
	if s.Task == "" {
		if fresh := slices.DeleteFunc(slices.Clone(s.waiting), func(r *ledger.Record) bool { return !s.news.Is(r) }); len(fresh) > 0 {
			s.console.Ring(Notice(fresh[len(fresh)-1]))
		}
	}
	if s.position() >= 0 {
		return nil
	}
	if s.unit != nil {
		if r, err := s.Boundary.Ledger().Record(ctx, s.unit[0].ID); err == nil {
			s.note = strings.TrimSuffix(fmt.Sprintf("%s is %s now: %s", r.Short(), r.State, r.Reason), ": ")
		}
		s.clear()
	}
	if len(s.waiting) == 0 {
		return nil
	}
	return s.open(ctx, s.waiting[0])
}

func (s *sitting) clear() {
	s.unit, s.chosen = nil, nil
	s.page.set("")
}

func (s *sitting) messages() string {
	lines := s.console.Messages
	if s.console.Messages = nil; len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "") + "\n"
}

// open judges an action afresh, and puts it on the screen with what is decided with it.
func (s *sitting) open(ctx context.Context, r *ledger.Record) error {
	s.clear()
	var shown strings.Builder
	var unit []*ledger.Record
	failure, err := s.busy(ctx, "reading "+r.Short(), func(ctx context.Context) (err error) {
		if unit, err = s.examine(ctx, r); err != nil {
			unit = []*ledger.Record{r}
		}
		printer := display.NewPrinter(&shown, os.Getenv("NO_COLOR") == "")
		return errors.Join(err, printer.Actions(ctx, s.Boundary, unit), printer.Flush())
	})
	if s.unit, s.examined = unit, failure == nil; failure != nil {
		s.note = "it cannot be approved as it is: " + failure.Error()
	}
	s.page.set(s.messages() + shown.String())
	return err
}

func (s *sitting) examine(ctx context.Context, r *ledger.Record) (shown []*ledger.Record, err error) {
	with, err := queue.DecidedWith(ctx, s.Boundary, r)
	if err != nil {
		return nil, err
	}
	for _, unit := range boundary.Units(with) {
		examined, err := s.Boundary.Examine(ctx, unit[0].ID)
		if shown = append(shown, examined...); err != nil && slices.ContainsFunc(unit, func(member *ledger.Record) bool { return member.ID == r.ID }) {
			return nil, err // another that has a fault is asked about by itself
		}
	}
	return shown, nil
}

// busy does slow work. Keys pressed meanwhile were not meant for what comes next, and are dropped.
func (s *sitting) busy(ctx context.Context, what string, work func(context.Context) error) (failure, err error) {
	s.console.Draw(s.frame(what+"…", "Ctrl-C gives up"))
	working, giveUp := context.WithCancel(ctx)
	defer giveUp()
	done := make(chan time.Time)
	go func() { failure = work(working); close(done) }()
	for {
		key, keyErr := s.console.Key(ctx, done)
		if key.Name == "Ctrl-C" {
			giveUp()
		}
		if keyErr != nil {
			<-done
			return failure, keyErr
		}
		select {
		case <-done:
			if key == (terminal.Key{}) {
				return failure, nil
			}
		default:
		}
	}
}

// offered returns the answers that suit the unit on the screen.
func (s *sitting) offered() []Answer {
	return slices.DeleteFunc(slices.Clone(s.Answers), func(a Answer) bool {
		return s.unit == nil || s.console.Unproven || a.Releases && !s.examined || a.Question(s.unit) == ""
	})
}

func (s *sitting) press(ctx context.Context, key terminal.Key) error {
	if s.chosen != nil {
		return s.confirm(ctx, key)
	}
	offered := s.offered()
	switch i := slices.IndexFunc(offered, func(a Answer) bool { return a.Key == strings.ToLower(key.Name) }); {
	case i >= 0:
		s.chosen, s.typed, s.note = &offered[i], nil, ""
	case slices.Contains([]string{"q", "Escape", "Ctrl-C", terminal.PromptKey}, key.Name):
		return errLeft
	case key.Name == "Tab" && len(s.waiting) > 0:
		s.note = ""
		return s.open(ctx, s.after())
	default:
		s.page.move(key.Name)
	}
	return nil
}

// after returns the next action that is not on the screen, else the first.
func (s *sitting) after() *ledger.Record {
	for _, r := range s.waiting[s.position()+1:] {
		if !slices.ContainsFunc(s.unit, func(shown *ledger.Record) bool { return shown.ID == r.ID }) {
			return r
		}
	}
	return s.waiting[0]
}

func (s *sitting) confirm(ctx context.Context, key terminal.Key) error {
	const longestText = 500
	switch answer := s.chosen; {
	case key.Name == "Enter":
		s.chosen = nil
		return s.answer(ctx, answer)
	case answer.TakesText && key.Name == "Backspace":
		s.typed = s.typed[:max(0, len(s.typed)-1)]
	case answer.TakesText && key.Text != "":
		s.typed = append(s.typed, []rune(key.Text)...)
		s.typed = s.typed[:min(len(s.typed), longestText)]
	default:
		s.chosen = nil
	}
	return nil
}

func (s *sitting) answer(ctx context.Context, answer *Answer) error {
	var said string
	failure, err := s.busy(ctx, answer.Name+" "+s.unit[0].Short(), func(ctx context.Context) (err error) {
		said, err = answer.Do(ctx, s.unit, string(s.typed))
		return err
	})
	if err == nil {
		err = s.list(ctx)
	}
	if err != nil {
		return err
	}
	if failure != nil {
		if said = failure.Error(); s.position() >= 0 {
			err = s.open(ctx, s.waiting[s.position()])
		} else {
			s.clear()
		}
	} else if s.clear(); s.Task != "" && len(s.waiting) == 0 {
		return errLeft
	}
	s.note = said
	return err
}
