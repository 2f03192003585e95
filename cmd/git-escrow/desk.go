package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/overlay"
)

// A desk puts actions before a person and carries out the answers, on this machine or at a service.
type desk struct {
	c *cli.Context
	source
	show    func([]*ledger.Record) error
	approve func(unit []*ledger.Record) ([]*ledger.Record, error) // it says what became of each
	discard func(records []*ledger.Record, reason string) error
	waiting func() ([]queue.Item, error)
	// withFiles returns a push with the files that wait for the same change, if a person is to see both; else nil.
	withFiles func(*ledger.Record) []*ledger.Record
	// apart returns the approval of an action that needs a question of its own, or nil.
	apart func(*ledger.Record) func() error
}

// A question shows records and asks about them. Nil means that they are approved.
type question func(shown []*ledger.Record) error

func (d desk) yesOrNo(shown []*ledger.Record) error {
	words := alsoAllowing(d.c, d.source, shown, display.RememberQuestion(shown, rememberedFor(d.c)))
	return confirm(d.c, words, func() error { return d.show(shown) })
}

// approveSubjects asks once about each subject, or with none goes through the queue.
// It says why one does not land, goes on, and ends with the worst status.
func (d desk) approveSubjects(subjects []subject) error {
	if len(subjects) == 0 {
		return d.walk()
	}
	status, tried := exitDone, map[string]bool{}
	approve := d.approve
	d.approve = func(shown []*ledger.Record) ([]*ledger.Record, error) {
		unit, err := approve(shown)
		for _, r := range slices.Concat(shown, unit) {
			tried[r.ID] = true
		}
		return unit, err
	}
	for _, s := range subjects {
		records, err := boundary.ToApprove(s.task, s.records)
		ask := d.yesOrNo
		if err == nil && s.task == nil {
			if both := d.withFiles(records[0]); both != nil {
				records, ask = both, d.choose
			}
		}
		if err == nil {
			err = d.approveAll(slices.DeleteFunc(slices.Clone(records), func(r *ledger.Record) bool { return tried[r.ID] }), ask)
		}
		if errors.Is(err, errNoTerminal) {
			return err
		}
		status = worse(status, report(err))
	}
	return exitWith(status)
}

// approveAll is approveShown, and then the approval of those that need a question of their own.
func (d desk) approveAll(records []*ledger.Record, ask question) error {
	var together []*ledger.Record
	var later []func() error
	for _, r := range records {
		if approve := d.apart(r); approve != nil && (r.Group == "" || len(records) == 1) {
			later = append(later, approve)
		} else {
			together = append(together, r)
		}
	}
	err := d.approveShown(together, ask)
	for _, approve := range later {
		if errors.Is(err, errNoTerminal) || errors.Is(err, errQuit) {
			break
		}
		err = exitWith(worse(report(err), report(approve())))
	}
	return err
}

// approveShown judges the records' units afresh, asks once about them all, and approves each in turn.
// It stops at one that goes wrong, since those after it may build on it.
func (d desk) approveShown(records []*ledger.Record, ask question) error {
	status, listed := exitDone, map[string]bool{}
	var units [][]*ledger.Record
	for _, r := range records {
		if r.IsOpen() && listed[r.Group] {
			continue
		} else if r.Group != "" && r.IsOpen() {
			listed[r.Group] = true
		}
		if unit, err := d.examine(r); err != nil {
			status = worse(status, report(approvalError(d.c, err, r)))
		} else {
			units = append(units, unit)
		}
	}
	if len(units) == 0 {
		return exitWith(status)
	} else if err := ask(slices.Concat(units...)); err != nil {
		return err
	}
	landed := map[string]bool{} // a push can take its task's files along
	var wrong *ledger.Record
	for _, unit := range units {
		if landed[unit[0].ID] {
			continue
		} else if wrong != nil {
			say("%s was not approved, since it may build on %s; it still waits", unit[0].Short(), wrong.Short())
			continue
		}
		outcome, err := d.approve(unit)
		status = worse(status, report(err))
		for _, r := range outcome {
			landed[r.ID] = r.State == ledger.Released
		}
		if len(outcome) == 0 || slices.ContainsFunc(outcome, boundary.WentWrong) {
			wrong = unit[0]
		}
	}
	return exitWith(status)
}

// examine returns an action's unit as the person is to approve it.
func (d desk) examine(r *ledger.Record) ([]*ledger.Record, error) {
	if !d.c.Bool(yesFlag.Name) {
		return d.Examine(d.c.Context, r.ID)
	}
	// With --yes, the person approves what "show" printed. Submit refuses if more is found now.
	unit, err := d.Unit(d.c.Context, r)
	if err != nil {
		return nil, err
	}
	return overlay.WithMerges(d.c.Context, unit, d.Examine)
}

var (
	errQuit    = errors.New("the rest stays as it is")
	errDecided = exitError{status: exitDone}
)

// walk goes through what waits for this person, task by task, oldest first.
func (d desk) walk() error {
	items, err := d.waiting()
	if err != nil {
		return err
	} else if len(items) == 0 {
		say("nothing waits for your approval")
	}
	status, groups := exitDone, queue.Groups(items)
	for i, group := range groups {
		say("%d of %d", i+1, len(groups))
		if err := printed(func(p *display.Printer) error { p.Queue(group.Items); return nil }); err != nil {
			return err
		}
		var records []*ledger.Record
		for _, item := range group.Items {
			// Another ref of the same atomic push may have decided it.
			if _, now, err := d.Find(d.c.Context, item.ID); err == nil && queue.Waits(now[0]) {
				records = append(records, now[0])
			}
		}
		err := d.approveAll(records, d.choose)
		if errors.Is(err, errQuit) {
			say("%v", err)
			return exitWith(worse(status, exitHeld))
		}
		status = worse(status, report(err))
	}
	return exitWith(status)
}

// choose is the question of a walk, which has more answers than yes and no.
func (d desk) choose(shown []*ledger.Record) error {
	if err := d.show(shown); err != nil {
		return err
	}
	splits, choices := len(shown) > 1 && shown[0].Group == "", "yes, no, discard, quit"
	if splits {
		choices = "yes, no, each, discard, quit"
	}
	for {
		answer := strings.ToLower(ask(fmt.Sprintf("%s [%s]", display.Question(shown), choices)))
		switch is := func(word string) bool { return answer != "" && strings.HasPrefix(word, answer) }; {
		case is("yes"):
			return nil
		case is("no"), answer == "":
			return exitError{status: exitHeld}
		case is("quit"):
			return errQuit
		case is("discard"):
			if err := d.discard(shown, ask("Tell the agent why, if you like:")); err != nil {
				return err
			}
			for _, r := range shown {
				fmt.Printf("discarded %s: %s\n", r.Short(), display.What(r))
			}
			return errDecided
		case is("each") && splits:
			return d.each(shown)
		}
	}
}

// each asks about records one at a time.
func (d desk) each(records []*ledger.Record) error {
	status := exitDone
	for _, r := range records {
		if _, now, err := d.Find(d.c.Context, r.ID); err == nil && !now[0].IsOpen() {
			continue
		}
		err := d.approveShown([]*ledger.Record{r}, d.choose)
		if errors.Is(err, errQuit) {
			return err
		}
		status = worse(status, report(err))
	}
	return exitError{status: status}
}
