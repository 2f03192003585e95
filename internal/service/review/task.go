package review

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
)

// stepsTold is how many of the latest steps a task's page tells, besides all that wait.
const stepsTold = 200

// A taskView is the page of a task.
type taskView struct {
	*queue.TaskInfo
	Atomic  bool
	Labels  []string
	Steps   []step
	Earlier int // steps that are not told
	Waiting int // decisions
	Last    string
	Next    *ledger.Record
	Version string
}

// A step is one thing in a task's story: what it read, or actions that are decided as one.
type step struct {
	time    time.Time
	Read    *eventGroup
	Rows    []queueRow
	Repeats int    // earlier file changes that landed just before it
	IDs     string // set if it waits
}

func (s *Server) showTask(v *request, t *ledger.Task, records []*ledger.Record) (err error) {
	view := taskView{TaskInfo: queue.Describe(s.b, t), Atomic: t.Atomic, Labels: t.Labels}
	if view.Version, err = s.ledgerVersion(v.Context()); err != nil {
		return err
	}
	var items []*queue.Item
	for _, decision := range queue.Decisions(s.b, records) {
		next := step{time: decision[0].ProposedAt}
		for _, r := range decision {
			row := rowOf(queue.Item{Record: r})
			if next.Rows, view.Last = append(next.Rows, row), r.ID; r.IsOpen() {
				items, next.IDs = append(items, row.Item), strings.TrimSpace(next.IDs+" "+r.ID)
			}
		}
		if view.Steps = append(view.Steps, next); next.IDs != "" {
			view.Waiting++
		}
	}
	s.addOutlooks(items[:min(len(items), stepsTold)]...)
	// What it read is content, which takes an approver of its actions.
	for _, event := range t.Lineage {
		if kind, told := readings[event.Kind]; told && s.checkScope(v, records...) == nil {
			kind.Events = []facts.Event{event}
			view.Steps = append(view.Steps, step{time: event.Time, Read: &kind})
		}
	}
	slices.SortStableFunc(view.Steps, func(x, y step) int { return x.time.Compare(y.time) })
	view.shorten()
	if len(records) > 0 {
		if view.Next, err = queue.Next(v.Context(), s.b, v.viewer.Name, records); err != nil {
			return err
		}
	}
	return v.render(http.StatusOK, "task", "Task "+t.ID[:8], view)
}

// shorten folds each run of reads of one kind, and of file changes that have landed or were replaced.
// Then it drops the oldest steps that do not wait.
func (view *taskView) shorten() {
	routine := func(s step) bool {
		return len(s.Rows) == 1 && s.Rows[0].Kind == facts.KindFiles && len(s.Rows[0].Notes)+len(s.Rows[0].Approvers) == 0 &&
			(s.Rows[0].State == ledger.Released || s.Rows[0].State == ledger.Stale)
	}
	var steps []step
	for _, s := range view.Steps {
		var last step
		if len(steps) > 0 {
			last = steps[len(steps)-1]
		}
		switch {
		case s.Read != nil && last.Read != nil && s.Read.Title == last.Read.Title && len(last.Read.Events) < eventsDrawn:
			last.Read.Events = append(last.Read.Events, s.Read.Events...)
		case s.Read != nil && last.Read != nil && s.Read.Title == last.Read.Title:
			last.Read.More++
		case routine(s) && routine(last) && s.Rows[0].State == last.Rows[0].State:
			steps[len(steps)-1] = step{time: s.time, Rows: s.Rows, Repeats: last.Repeats + 1}
		default:
			steps = append(steps, s)
		}
	}
	view.Steps = nil
	for i, s := range steps {
		if s.IDs != "" || i >= len(steps)-stepsTold {
			view.Steps = append(view.Steps, s)
		} else {
			view.Earlier++
		}
	}
}
