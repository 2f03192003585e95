package display

import (
	"fmt"
	"strings"
	"time"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
)

// Queue lists actions by task, each with the first reasons why it is where it is.
func (p *Printer) Queue(items []queue.Item) {
	groups := queue.Groups(items)
	for i, group := range groups {
		if i > 0 && (group.TaskInfo != nil || groups[i-1].TaskInfo != nil) {
			p.line(plain, "")
		}
		if t := group.TaskInfo; t != nil {
			p.line(bold, "task %.8s: %s in %s, %s ago, %s", t.ID, t.Command, strings.TrimSuffix(fmt.Sprintf("%s on %s", t.Checkout, t.Branch), " on "), Age(t.StartedAt), t.Outcome)
			if prompt := strings.Join(strings.Fields(t.Prompt), " "); len([]rune(prompt)) > 200 {
				p.line(plain, "asked: %.200s…", prompt)
			} else if prompt != "" {
				p.line(plain, "asked: %s", prompt)
			}
		}
		for _, item := range group.Items {
			p.item(item)
		}
	}
}

func (p *Printer) item(r queue.Item) {
	const most, indent = 3, "          "
	from := r.Actor.Name
	if r.Task != "" {
		from = fmt.Sprintf("task %.8s", r.Task)
	}
	p.line(styleOf(r.State), "%s  %-9s %s (%s, %s ago)", r.Short(), r.State, What(r.Record), from, Age(r.ProposedAt))
	if r.IsOpen() || r.State == ledger.Denied {
		for _, f := range r.Findings[:min(most, len(r.Findings))] {
			p.line(plain, indent+"%s", f)
		}
		if more := len(r.Findings) - most; more > 0 {
			p.line(plain, indent+"and %d more", more)
		}
	}
	if why := r.Error + Reason(r.Record); why != "" {
		p.line(plain, indent+"%s", why)
	} else if r.State == ledger.Held && len(r.Approvers) > 0 {
		p.line(plain, indent+"approved by %s; it waits for the same %s to be made again", strings.Join(r.Approvers, " and "), r.Kind)
	} else if WaitsForOthers(r.Record) {
		p.line(plain, indent+"nothing holds it, but it lands only together with the others")
	}
	if r.Outlook != nil && (r.Outlook.Kind == "stale" || r.Reason == "") {
		p.line(red, indent+"%s: %s", r.Outlook.Kind, r.Outlook.Reason)
	}
	for _, note := range r.Notes {
		p.line(plain, indent+"%s", Note(note))
	}
}

// WaitsForOthers reports whether an action is held only because it is a part of an atomic push or task.
func WaitsForOthers(r *ledger.Record) bool {
	return r.State == ledger.Held && r.Group != "" && len(r.Findings) == 0
}

// Age says how long ago something happened.
func Age(t time.Time) string { return Span(max(time.Second, time.Since(t))) }

// Note says who wrote what.
func Note(n ledger.Note) string {
	if n.With == ledger.Noted {
		return n.By + " wrote: " + n.Text
	}
	return n.By + " " + n.With + " it: " + n.Text
}

// Reason is why an action is in its state, less what one of its notes says.
func Reason(r *ledger.Record) string {
	for _, note := range r.Notes {
		if rest, ends := strings.CutSuffix(r.Reason, note.Text); ends && note.With == "discarded" {
			return strings.TrimSuffix(rest, "; ")
		}
	}
	return r.Reason
}
