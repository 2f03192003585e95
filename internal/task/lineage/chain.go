package lineage

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// A chain shows this many steps of each kind, and counts the rest.
const mostDrawn = 8

var steps = []struct{ kind, verb, note string }{
	{facts.EventFetch, "fetched", "untrusted text"},
	{facts.EventRead, "read", "holds a secret"},
	{facts.EventLost, "read?", "holds a secret; escrow was killed while it watched"},
	{facts.EventInherit, "read", "which had read a secret"},
	{facts.EventReply, "received", "the reply holds a secret"},
	{facts.EventWrite, "wrote", ""},
}

// Chain draws what a task read, what it wrote and what now wants to leave, as
// lines that are safe to print. A task with no events has no chain.
func Chain(events []facts.Event, leaving string) []string {
	if len(events) == 0 {
		return nil
	}
	var lines []string
	add := func(verb, what string) {
		corner := "├─"
		if len(lines) == 0 {
			corner = "┌─"
		}
		lines = append(lines, fmt.Sprintf("%s %-8s  %s", corner, verb, what))
	}
	for _, step := range steps {
		ofKind := slices.DeleteFunc(slices.Clone(events), func(e facts.Event) bool { return e.Kind != step.kind })
		for _, e := range ofKind[:min(len(ofKind), mostDrawn)] {
			if step.note == "" {
				add(step.verb, text.Line(e.Source))
			} else {
				add(step.verb, fmt.Sprintf("%s (%s)", text.Line(e.Source), step.note))
			}
		}
		if len(ofKind) > mostDrawn {
			add(step.verb, fmt.Sprintf("and at least %d more", len(ofKind)-mostDrawn))
		}
	}
	return append(lines,
		"└▶ "+text.Line(leaving),
		"Labels follow the task, not each value: this shows what could be in it, not what is.")
}

// findWrites records the files that this run changed. They are for the person
// who reads the chain, and decide nothing, so an unreadable folder is passed over.
func (t *Tracker) findWrites(ctx context.Context) {
	if t.changes == "" || !t.labelled(facts.LabelSecret) {
		return
	}
	var written []string
	_ = walk(ctx, OnDisk(t.changes), "", nil, func(name string, entry fs.DirEntry) {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.ModTime().After(t.started) {
			written = append(written, name)
		}
	})
	slices.Sort(written)
	for _, name := range written {
		if t.known.Redact(name) == name {
			t.record(facts.EventWrite, name, "")
		}
	}
}
