package review

import (
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

const eventsDrawn = 6

// A picture is what came into a task and what it wrote, on the way to an action.
type picture struct{ In, Wrote []*strand }

// A strand is the events of one kind.
type strand struct {
	Title, Label string
	Events       []facts.Event
	More         int
}

// pictureOf returns nil for an action whose task has no events.
func pictureOf(r *ledger.Record) *picture {
	if len(r.Lineage) == 0 {
		return nil
	}
	draw := func(kind, title, label string) []*strand {
		events := slices.DeleteFunc(slices.Clone(r.Lineage), func(e facts.Event) bool { return e.Kind != kind })
		if drawn := min(eventsDrawn, len(events)); drawn > 0 {
			return []*strand{{title, label, events[:drawn], len(events) - drawn}}
		}
		return nil
	}
	return &picture{
		In: slices.Concat(
			draw(facts.EventFetch, "Fetched untrusted text", facts.LabelUntrusted),
			draw(facts.EventRead, "Read a secret", facts.LabelSecret),
			draw(facts.EventLost, "May have read a secret", facts.LabelSecret),
			draw(facts.EventInherit, "Read the work of a task with a secret", facts.LabelSecret),
			draw(facts.EventReply, "Was sent a secret", facts.LabelSecret)),
		Wrote: draw(facts.EventWrite, "Wrote", ""),
	}
}
