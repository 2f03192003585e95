package review

import (
	"cmp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// effectsListed is how many jobs, and how many other effects, a page spells out.
const effectsListed = 12

// effects are what a change means to the tools that read its files.
type effects struct {
	Jobs    []jobCard
	Callers []caller
	Entries []entry
	More    int
}

// A jobCard is what a job can do before and after.
type jobCard struct {
	ID      string
	Path    text.Raw
	Commit  string // set if the net change does not have this form
	Status  string // new, removed or changed
	Aspects []aspect
}

type aspect struct {
	Name          string
	Before, After []ability
	Changed       bool
}

type ability struct {
	Text    string
	Differs bool // the job's other form lacks it
}

type caller struct {
	facts.Caller
	File   text.Raw
	Rights string
}

type entry struct {
	facts.Entry
	Path text.Raw
}

// effectsOf takes the net change and what findings name, the latter first.
func effectsOf(in *facts.Input, findings []facts.Finding) (e effects) {
	named, inNet := map[text.Raw]bool{}, map[text.Raw]bool{}
	for _, f := range findings {
		named[f.Path] = true
	}
	for _, first := range []bool{true, false} {
		for i := range in.Changes {
			if c := &in.Changes[i]; c.Net && (c.CI != nil || c.Manifest != nil) && named[c.Path] == first {
				inNet[c.Path] = true
				e.add(c, "")
			}
		}
	}
	for i := range in.Changes {
		if c := &in.Changes[i]; !c.Net && named[c.Path] && !inNet[c.Path] && slices.ContainsFunc(findings, func(f facts.Finding) bool { return f.Commit == c.Commit && f.Path == c.Path }) {
			e.add(c, c.Commit)
		}
	}
	return e
}

func within[T any](e *effects, list []T, item func() T) []T {
	if len(list) == effectsListed {
		e.More++
		return list
	}
	return append(list, item())
}

func (e *effects) add(c *facts.Change, commit string) {
	if c.CI != nil {
		for _, job := range c.CI.Jobs {
			e.Jobs = within(e, e.Jobs, func() jobCard { return cardOf(job, c.Path, commit) })
		}
		for _, by := range c.CI.RunBy {
			if len(by.Privileges) > 0 {
				e.Callers = within(e, e.Callers, func() caller { return caller{by, c.Path, strings.Join(each(by.Privileges, privilege), ", ")} })
			}
		}
	}
	if c.Manifest != nil {
		for _, differs := range c.Manifest.Entries {
			e.Entries = within(e, e.Entries, func() entry { return entry{differs, c.Path} })
		}
	}
}

func cardOf(job facts.JobChange, path text.Raw, commit string) jobCard {
	card := jobCard{ID: job.ID, Path: path, Commit: commit, Status: "changed"}
	if job.Before == nil {
		card.Status = "new"
	} else if job.After == nil {
		card.Status = "removed"
	}
	before, after := abilitiesOf(job.Before), abilitiesOf(job.After)
	for i, name := range [...]string{"Secrets", "Permissions", "Triggers", "Environment", "Runs on", "Code from elsewhere", "Seen to do", "Why privileged"} {
		a := aspect{Name: name, Before: compared(before[i], after[i]), After: compared(after[i], before[i])}
		a.Changed = slices.ContainsFunc(slices.Concat(a.Before, a.After), func(x ability) bool { return x.Differs })
		// The first three always show: that they are empty, or the same, is worth knowing.
		if i < 3 || a.Changed || len(a.After) > 0 && (name == "Environment" || name == "Seen to do") {
			card.Aspects = append(card.Aspects, a)
		}
	}
	return card
}

func abilitiesOf(job *facts.Job) (lists [8][]string) {
	if job == nil {
		return lists
	}
	permissions := each(job.Permissions, func(p facts.Permission) string { return all(p.Scope, "everything") + ": " + p.Level })
	if !job.Limited && len(permissions) == 0 {
		permissions = []string{"the forge's default"}
	}
	return [8][]string{
		each(job.Secrets, func(name string) string { return all(name, "any secret") }),
		permissions,
		each(job.Triggers, func(t facts.Trigger) string { return detailed(t.Event, strings.Join(t.Filters, "; ")) }),
		each([]string{job.Environment}, strings.TrimSpace),
		each(job.Runners, func(r facts.Runner) string { return r.Label }),
		each(slices.Concat(job.Actions, job.Images), func(u facts.Use) string { return strings.TrimSuffix(u.Name+"@"+u.Ref, "@") }),
		each(job.Traits, func(t facts.Trait) string { return detailed(strings.ReplaceAll(t.Kind, "-", " "), t.Detail) }),
		each(job.Privileges, privilege),
	}
}

func all(name, meaning string) string {
	if name == "*" {
		return meaning
	}
	return name
}

func detailed(name, detail string) string { return strings.TrimSuffix(name+" ("+detail+")", " ()") }

func privilege(name string) string {
	return cmp.Or(map[string]string{
		"feeds": "feeds a release", "secret": "holds a secret", "environment": "has an environment", "write": "has a write token",
		"outsider": "runs for outsiders", "called": "is called by a privileged job",
	}[name], name)
}

// each describes items, leaving out repeats and what has no description.
func each[T any](items []T, describe func(T) string) (words []string) {
	seen := map[string]bool{"": true}
	for _, item := range items {
		if word := describe(item); !seen[word] {
			words, seen[word] = append(words, word), true
		}
	}
	return words
}

func compared(these, others []string) (abilities []ability) {
	shared := map[string]bool{}
	for _, word := range others {
		shared[word] = true
	}
	for _, word := range these {
		abilities = append(abilities, ability{word, !shared[word]})
	}
	return abilities
}
