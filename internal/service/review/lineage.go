package review

import (
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

const eventsDrawn = 6

// A lineageView is what came into a task and what it wrote, on the way to an action.
type lineageView struct{ In, Wrote []*eventGroup }

// An eventGroup is the events of one kind.
type eventGroup struct {
	Title, Label string
	Events       []facts.Event
	More         int
}

// lineageOf returns nil for an action whose task has no events.
func lineageOf(r *ledger.Record) *lineageView {
	if len(r.Lineage) == 0 {
		return nil
	}
	draw := func(kind, title, label string) []*eventGroup {
		events := slices.DeleteFunc(slices.Clone(r.Lineage), func(e facts.Event) bool { return e.Kind != kind })
		if drawn := min(eventsDrawn, len(events)); drawn > 0 {
			return []*eventGroup{{title, label, events[:drawn], len(events) - drawn}}
		}
		return nil
	}
	return &lineageView{
		In: slices.Concat(
			draw(facts.EventFetch, "Fetched untrusted text", facts.LabelUntrusted),
			draw(facts.EventRead, "Read a secret", facts.LabelSecret),
			draw(facts.EventLost, "May have read a secret", facts.LabelSecret),
			draw(facts.EventInherit, "Read the work of a task with a secret", facts.LabelSecret),
			draw(facts.EventReply, "Was sent a secret", facts.LabelSecret)),
		Wrote: draw(facts.EventWrite, "Wrote", ""),
	}
}
