package ci

import (
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/script"
)

// A pair is one job before and after. Either can be nil.
type pair struct{ old, new *job }

// pairJobs matches jobs by id, and then a renamed job by its steps.
func pairJobs(olds, news []*job) (pairs []pair) {
	left := map[string]*job{}
	for _, j := range olds {
		left[strings.ToLower(j.ID)] = j
	}
	for _, j := range news {
		id := strings.ToLower(j.ID)
		pairs = append(pairs, pair{left[id], j})
		delete(left, id)
	}
	gone := slices.DeleteFunc(slices.Clone(olds), func(j *job) bool { return left[strings.ToLower(j.ID)] != j })
	for i, p := range pairs {
		if p.old != nil || len(gone) > maxChoices {
			continue
		}
		if k := slices.IndexFunc(gone, p.new.resembles); k >= 0 {
			pairs[i].old = gone[k]
			gone = slices.Delete(gone, k, k+1)
		}
	}
	for _, j := range gone {
		pairs = append(pairs, pair{old: j})
	}
	return pairs
}

// resembles reports whether two jobs share most of their steps.
func (j *job) resembles(other *job) bool {
	if len(j.steps) == 0 {
		return len(other.steps) == 0 && j.parts["uses"] != "" && j.parts["uses"] == other.parts["uses"]
	}
	shared := len(j.steps) + len(other.steps) - len(set(j.steps, other.steps))
	return 2*shared > max(len(j.steps), len(other.steps))
}

func (p pair) differences() (names []string) {
	for _, name := range set(slices.Collect(maps.Keys(p.old.parts)), slices.Collect(maps.Keys(p.new.parts))) {
		if p.old.parts[name] != p.new.parts[name] {
			names = append(names, name)
		}
	}
	for name, same := range map[string]bool{
		"id":         strings.EqualFold(p.old.ID, p.new.ID),
		"file":       p.old.path == p.new.path,
		"secrets":    slices.Equal(p.old.Secrets, p.new.Secrets),
		"privileges": slices.Equal(p.old.Privileges, p.new.Privileges),
		"traits":     slices.Equal(slices.Sorted(slices.Values(traitKeys(p.old.Traits))), slices.Sorted(slices.Values(traitKeys(p.new.Traits)))),
		"pins":       !repinned(p.old, p.new),
		"reach":      !p.widens(),
	} {
		if !same {
			names = append(names, name)
		}
	}
	return set(names)
}

// repinned reports whether the nth use of some action or image asks for another ref than it did.
func repinned(old, now *job) bool {
	refs := map[string][]string{}
	for _, use := range slices.Concat(old.Actions, old.Images) {
		refs[use.Name] = append(refs[use.Name], use.Ref)
	}
	for _, use := range slices.Concat(now.Actions, now.Images) {
		if was := refs[use.Name]; len(was) > 0 {
			if refs[use.Name] = was[1:]; was[0] != use.Ref {
				return true
			}
		}
	}
	return false
}

func traitKeys(traits []facts.Trait) (keys []string) {
	for _, t := range traits {
		keys = append(keys, t.Kind+t.Detail)
	}
	return keys
}

// matched says of each key whether others has one left for it.
func matched(keys, others []string) []bool {
	left := map[string]int{}
	for _, key := range others {
		left[key]++
	}
	found := make([]bool, len(keys))
	for i, key := range keys {
		left[key]--
		found[i] = left[key] >= 0
	}
	return found
}

// mapped returns a changed copy of a list, and never nil.
func mapped[T any](list []T, change func(i int, item *T)) []T {
	list = append([]T{}, list...)
	for i := range list {
		change(i, &list[i])
	}
	return list
}

// exportTraits returns traits as facts, marking those that the other form has too.
func (c *comparison) exportTraits(traits, others []facts.Trait) []facts.Trait {
	found := matched(traitKeys(traits), traitKeys(others))
	return mapped(traits, func(i int, t *facts.Trait) {
		t.Matched, t.Known = found[i], c.old.known["trait "+t.Kind+t.Detail]
		t.Detail, _, _ = strings.Cut(t.Detail, script.Private)
	})
}

// jobChange returns the facts of a pair, and whether anything differs.
func (c *comparison) jobChange(p pair, path string) (facts.JobChange, bool) {
	change := facts.JobChange{}
	if p.old != nil && p.new != nil {
		if change.Differs = p.differences(); len(change.Differs) == 0 {
			return change, false
		}
	}
	change.Reach = p.reach().export()
	if p.old != nil {
		change.Before = c.export(p.old, p.new)
		change.ID = change.Before.ID
		for i, trait := range p.old.Traits {
			if trait.Kind == "scanner" || trait.Kind == "tests" {
				change.Before.Traits[i].Matched = c.new.known["trait "+trait.Kind+trait.Detail]
			}
		}
	}
	if p.new == nil {
		return change, true
	}
	change.After = c.export(p.new, p.old)
	change.ID, change.Line = change.After.ID, p.new.Line
	if i := slices.IndexFunc(change.After.Steps, func(s facts.Step) bool { return !s.Matched }); i >= 0 && p.old != nil {
		change.Line = change.After.Steps[i].Line
	}
	for i, trigger := range p.new.Triggers {
		was, had := event{}, false
		if p.old != nil {
			was, had = p.old.events[trigger.Event]
		}
		change.After.Triggers[i].Wider = !had || p.new.events[trigger.Event].wider(was, trigger.Event)
	}
	if len(p.new.sources) > 1 || p.new.path != path {
		dropLines(&change, p.new.path == path)
	}
	return change, true
}

// dropLines is for a job that is put together from several files, so that a line may be any one's.
func dropLines(change *facts.JobChange, definedHere bool) {
	j := change.After
	if !definedHere {
		j.Line = 0
	}
	change.Line = j.Line
	j.Runners = mapped(j.Runners, func(_ int, r *facts.Runner) { r.Line = j.Line })
	j.Images = mapped(j.Images, func(_ int, u *facts.Use) { u.Line = j.Line })
	j.Actions = mapped(j.Actions, func(_ int, u *facts.Use) { u.Line = j.Line })
	j.Steps = mapped(j.Steps, func(_ int, s *facts.Step) { s.Line = j.Line })
	j.Traits = mapped(j.Traits, func(_ int, t *facts.Trait) { t.Line = j.Line })
}

// export returns a job as facts, marking what its other form shares with it.
func (c *comparison) export(j, other *job) *facts.Job {
	if other == nil {
		other = &job{}
	}
	c.quoted = append(append(c.quoted, j.path), j.sources...)
	out := j.Job
	out.Triggers = slices.Clone(j.Triggers)
	out.Runners = mapped(j.Runners, func(_ int, r *facts.Runner) { r.Known = c.old.known["runner "+r.Label] })
	out.Images = mapped(j.Images, func(_ int, u *facts.Use) { u.Known = c.old.known["image "+u.Owner] })
	out.Actions = mapped(j.Actions, func(_ int, u *facts.Use) { u.Known = c.old.known["action "+u.Owner] })
	kept := matched(j.steps, other.steps)
	out.Steps = mapped(j.Steps, func(i int, s *facts.Step) { s.Matched = kept[i] })
	out.Traits = c.exportTraits(j.Traits, other.Traits)
	return &out
}

// set returns the distinct strings in order, and never nil.
func set(lists ...[]string) []string {
	all := append([]string{}, slices.Concat(lists...)...)
	slices.Sort(all)
	return slices.Compact(all)
}
