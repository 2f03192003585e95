package ci

import (
	"cmp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
)

const (
	heads = "refs/heads/"
	// maxStarts bounds a job's starts. With more, it counts as starting anywhere.
	maxStarts = 64
)

// A start is a way for a job to run as a branch has it, with no merge and no tag.
// Starts err on one side only: there may be more of them than really happen.
type start struct {
	event string // empty for any
	ref   string // in full; a * at the end stands for any rest
}

var anywhere = []start{{"", "*"}}

// A test is a condition. It returns those of the starts in which it may have the wanted value.
type test func(starts []start, want bool) []start

func unknown(starts []start, _ bool) []start { return starts }

func always(value bool) test {
	return func(starts []start, want bool) []start {
		if want != value {
			return nil
		}
		return starts
	}
}

func not(t test) test { return func(starts []start, want bool) []start { return t(starts, !want) } }

func and(a, b test) test {
	return func(starts []start, want bool) []start {
		if want {
			return b(a(starts, true), true)
		}
		return union(a(starts, false), b(starts, false))
	}
}

func or(a, b test) test { return not(and(not(a), not(b))) }

func eventIs(name string) test {
	return func(starts []start, want bool) []start {
		return slices.DeleteFunc(slices.Clone(starts), func(s start) bool {
			return s.event != "" && (want && !strings.EqualFold(s.event, name) || !want && s.event == name)
		})
	}
}

// refIs tests the ref against a pattern of the form that a start has.
func refIs(pattern string) test {
	return func(starts []start, want bool) (kept []start) {
		for _, s := range starts {
			ours, theirs := strings.ToLower(s.ref), strings.ToLower(pattern) // GitHub compares so
			switch {
			case !want && !covers(pattern, s.ref), want && covers(theirs, ours):
				kept = append(kept, s)
			case want && covers(ours, theirs):
				kept = append(kept, start{s.event, pattern})
			}
		}
		return kept
	}
}

// covers reports whether a pattern matches all that another does.
func covers(pattern, other string) bool {
	prefix, open := strings.CutSuffix(pattern, "*")
	return pattern == other || open && strings.HasPrefix(other, prefix)
}

func union(lists ...[]start) []start {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b start) int { return cmp.Or(cmp.Compare(a.event, b.event), cmp.Compare(a.ref, b.ref)) })
	if all = slices.Compact(all); len(all) > maxStarts || slices.Contains(all, anywhere[0]) {
		return anywhere
	}
	return all
}

// grow adds to a list of starts, and reports whether any was new.
func grow(starts *[]start, more []start) bool {
	was := *starts
	*starts = union(was, more)
	return !slices.Equal(was, *starts)
}

// branchesOf returns the branches that starts are on. A pull request can come from any.
func branchesOf(starts []start) (names []string) {
	for _, s := range starts {
		name, isBranch := strings.CutPrefix(s.ref, heads)
		if strings.HasPrefix(s.ref, "refs/tags/") {
			continue
		} else if !isBranch || name == "*" {
			return []string{"*"}
		}
		names = append(names, name)
	}
	return set(names)
}

// A reach says where a job runs, and where what it does meets a privilege.
type reach struct{ runs, privileged []start }

func (r *reach) add(other reach) bool {
	runs, privileged := grow(&r.runs, other.runs), grow(&r.privileged, other.privileged)
	return runs || privileged
}

func (r reach) export() *facts.Reach {
	return &facts.Reach{Runs: branchesOf(r.runs), Privileged: branchesOf(r.privileged)}
}

// ofFiles is the reach of the files that a job runs, which it may take from another commit than its own text.
func (j *job) ofFiles() reach {
	switch {
	case !j.roams:
		return j.reach
	case len(j.Privileges) == 0:
		return reach{runs: anywhere}
	}
	return reach{anywhere, anywhere}
}

// reach is that of a job's new form. An action is a file that its old callers run too.
func (p pair) reach() (r reach) {
	if p.new != nil {
		r = p.new.reach
		if len(p.new.Privileges) == 0 { // it may use what its old form named, without naming it
			r.privileged = r.runs
		}
	}
	if p.old != nil && p.old.isAction {
		r.add(p.old.reach)
	}
	return r
}

// widens reports whether a privileged job now runs on a branch that it did not.
func (p pair) widens() bool {
	was := branchesOf(p.old.reach.runs)
	return len(p.new.Privileges) > 0 && slices.ContainsFunc(branchesOf(p.new.reach.runs), func(name string) bool {
		return !slices.ContainsFunc(was, func(old string) bool { return covers(old, name) })
	})
}

// spreadReach works out each job's reach from its triggers, its condition, what it
// waits for and what calls it. Privilege must have been spread already.
func (s *snapshot) spreadReach() {
	called, byID := map[*job]bool{}, map[[2]string]*job{}
	for _, j := range s.jobs {
		for _, c := range s.callees[j] {
			called[c.job] = true
		}
		byID[[2]string{j.path, strings.ToLower(j.ID)}] = j
	}
	for _, j := range s.jobs {
		if j.gate == nil || j.callable && !called[j] { // nothing is known of what starts it
			if j.gate, j.starts = unknown, anywhere; len(j.Privileges) > 0 {
				j.entered.privileged = anywhere
			}
		}
		j.entered.runs = j.starts
	}
	for changed := true; changed; {
		changed = false
		for _, j := range s.jobs {
			if s.traced += 1 + (len(j.Needs)+len(s.callees[j])+len(j.fed)+len(j.parts["if"])*len(j.entered.runs))/64; s.traced > maxTraced {
				for _, j := range s.jobs {
					j.reach = reach{anywhere, anywhere}
				}
				return
			}
			changed = j.reach.add(j.ownReach(byID)) || changed
			for _, c := range s.callees[j] {
				given := j.reach
				if c.job.isAction {
					given = j.ofFiles()
				}
				if c.fromBranch {
					given = reach{anywhere, anywhere}
				}
				changed = c.job.entered.add(given) || changed
				if c.job.roams && c.job.isAction && !j.roams { // they share a workspace
					j.roams, changed = true, true
				}
			}
		}
	}
}

func (j *job) ownReach(byID map[[2]string]*job) reach {
	r := reach{j.gate(j.entered.runs, true), j.gate(j.entered.privileged, true)}
	for _, need := range j.Needs {
		if earlier := byID[[2]string{j.path, need}]; j.skipsWithNeeds && earlier != nil {
			r = reach{alongWith(r.runs, earlier.reach.runs), alongWith(r.privileged, earlier.reach.runs)}
		}
	}
	if slices.ContainsFunc(j.Privileges, func(p string) bool { return !match.Is(p, "feeds called") }) {
		r.privileged = r.runs
	}
	for _, later := range j.fed {
		if len(later.follows) > 0 || later.roams { // it takes the output of a run on any branch
			r.privileged = r.runs
		} else {
			r.privileged = union(r.privileged, alongWith(r.runs, later.reach.privileged))
		}
	}
	return r
}

// alongWith returns the starts that two jobs have in common.
func alongWith(starts, others []start) (both []start) {
	for _, other := range others {
		t := refIs(other.ref)
		if other.event != "" {
			t = and(t, eventIs(other.event))
		}
		both = append(both, t(starts, true)...)
	}
	return union(both)
}
