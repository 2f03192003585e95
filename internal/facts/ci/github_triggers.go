package ci

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
)

const (
	// Outsiders can cause these events, and the jobs get the repository's token and secrets.
	outsiderEvents = `pull_request_target workflow_run issues issue_comment discussion discussion_comment
		pull_request_review pull_request_review_comment commit_comment pull_request_comment fork watch gollum`
	filterKeys = "branches tags paths types workflows branches-ignore tags-ignore paths-ignore"
)

// An event is one entry of a workflow's "on".
type event struct {
	filters  map[string][]string
	settings string // a digest of its inputs and the like
}

func (r *jobReader) readTriggers() {
	on := r.workflow.get("on")
	entries := on.entries()
	if !on.isMap() {
		for _, name := range on.scalars() {
			entries = append(entries, field{key: name.text, line: name.line})
		}
	}
	r.events = map[string]event{}
	var sums []string
	for _, entry := range entries {
		name := strings.ToLower(entry.key)
		e, trigger := event{filters: map[string][]string{}}, facts.Trigger{Event: name, Line: entry.line}
		var settings []string
		for _, f := range entry.value.entries() {
			if match.Is(f.key, filterKeys) {
				e.filters[f.key] = f.value.texts()
				trigger.Filters = append(trigger.Filters, f.key+": "+strings.Join(f.value.texts(), ", "))
			} else {
				settings = append(settings, f.key+settingsSum(f.value))
			}
		}
		e.settings, trigger.Filters = digest(set(settings)...), set(trigger.Filters)
		r.events[name], r.Triggers = e, append(r.Triggers, trigger)
		sums = append(sums, digest(append([]string{name, e.settings}, trigger.Filters...)...))
		if match.Is(name, outsiderEvents) {
			r.Outsiders = set(r.Outsiders, []string{name})
			// Only members label, and whose runs a workflow_run follows is not known here.
			types := e.filters["types"]
			r.Open = r.Open || name != "workflow_run" && (len(types) == 0 || !within(types, []string{"labeled", "unlabeled", "assigned"}))
		}
	}
	r.parts["triggers"], r.follows = digest(set(sums)...), r.events["workflow_run"].filters["workflows"]
}

// settingsSum is a digest of inputs, outputs or secrets, without their descriptions.
func settingsSum(n *node) string {
	var sums []string
	for _, entry := range n.entries() {
		sums = append(sums, digest(strings.ToLower(entry.key), entry.value.text))
		for _, f := range entry.value.entries() {
			if f.key != "description" {
				sums = append(sums, digest(strings.ToLower(entry.key), f.key, f.value.sum(canonical)))
			}
		}
	}
	return digest(set(sums)...)
}

// wider reports whether e may fire, or take input, where old did not.
func (e event) wider(old event, name string) bool {
	for key, was := range old.filters {
		now, kept := e.filters[key]
		kind := strings.TrimSuffix(key, "-ignore")
		switch {
		case !kept && name == "push" && kind != "paths" && e.limitsRefs() && !e.names(kind):
			// With a filter for tags alone, no branch starts it, and the reverse.
		case !kept, kind == key && !within(now, was), kind != key && !within(was, now):
			return true
		}
	}
	for _, kind := range []string{"branches", "tags"} {
		if name == "push" && old.limitsRefs() && !old.names(kind) && e.names(kind) {
			return true
		}
	}
	// With no types, a pull request fires on three of them, and other events on all.
	_, hadTypes := old.filters["types"]
	if !hadTypes && match.Is(name, "pull_request pull_request_target") && !within(e.filters["types"], []string{"opened", "synchronize", "reopened"}) {
		return true
	}
	return e.settings != old.settings
}

func (e event) names(kind string) bool {
	_, listed := e.filters[kind]
	_, ignored := e.filters[kind+"-ignore"]
	return listed || ignored
}

func (e event) limitsRefs() bool { return e.names("branches") || e.names("tags") }

// within reports whether some patterns match nothing that others do not.
func within(some, others []string) bool {
	negates := func(pattern string) bool { return strings.HasPrefix(pattern, "!") }
	if slices.ContainsFunc(others, negates) { // then order matters
		return slices.Equal(some, others)
	}
	known := set(others)
	return !slices.ContainsFunc(some, func(pattern string) bool {
		_, found := slices.BinarySearch(known, pattern)
		return !found && !negates(pattern)
	})
}
