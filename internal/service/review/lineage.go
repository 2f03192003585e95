package review

import (
	"maps"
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

// readings says how each kind of event that brings something into a task is told.
var readings = map[string]eventGroup{
	facts.EventFetch:   {Title: "Fetched untrusted text", Label: facts.LabelUntrusted},
	facts.EventRead:    {Title: "Read a secret", Label: facts.LabelSecret},
	facts.EventLost:    {Title: "May have read a secret", Label: facts.LabelSecret},
	facts.EventInherit: {Title: "Read the work of a task with a secret", Label: facts.LabelSecret},
	facts.EventReply:   {Title: "Was sent a secret", Label: facts.LabelSecret},
}

// lineageOf returns nil for an action whose task has no events.
func lineageOf(r *ledger.Record) *lineageView {
	if len(r.Lineage) == 0 {
		return nil
	}
	draw := func(groups []*eventGroup, kind string, group eventGroup) []*eventGroup {
		events := slices.DeleteFunc(slices.Clone(r.Lineage), func(e facts.Event) bool { return e.Kind != kind })
		if drawn := min(eventsDrawn, len(events)); drawn > 0 {
			group.Events, group.More = events[:drawn], len(events)-drawn
			return append(groups, &group)
		}
		return groups
	}
	view := &lineageView{Wrote: draw(nil, facts.EventWrite, eventGroup{Title: "Wrote"})}
	for _, kind := range slices.Sorted(maps.Keys(readings)) {
		view.In = draw(view.In, kind, readings[kind])
	}
	return view
}
