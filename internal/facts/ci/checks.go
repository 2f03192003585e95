package ci

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
)

const (
	checkWords = "test lint mypy typecheck type-check quality coverage format fmt clippy fuzz e2e bench"
	buildWords = "build dist pack release publish deploy wheel binar image"
)

// A handover is the names of the artifacts and caches that a job leaves and takes. A * stands for anything.
type handover struct{ leaves, takes []string }

// noteHandover notes what a step with a well-known action leaves for other jobs, or takes from them.
func (r *jobReader) noteHandover(step *node, action string) {
	name := strings.ToLower(r.wordOf(step, step.get("with", "name").str()+step.get("with", "pattern").str()).Text)
	if name == "" || strings.ContainsAny(name, "?[{!(") || !strings.HasPrefix(action, "actions/") {
		name = "*"
	}
	switch {
	case match.Part(action, "upload-artifact upload-pages-artifact"):
		r.leaves = append(r.leaves, name)
	case strings.Contains(action, "download-artifact"):
		r.takes = append(r.takes, name)
	case match.Is(action, "actions/cache actions/cache/save"):
		r.leaves = append(r.leaves, "\x00cache")
	}
	if match.Is(action, "actions/cache actions/cache/restore") {
		r.takes = append(r.takes, "\x00cache")
	}
}

// mayBeSame reports whether two patterns can match one name.
func mayBeSame(a, b string) bool {
	if !strings.Contains(a, "*") || !strings.Contains(b, "*") {
		return match.Glob(a, b) || match.Glob(b, a)
	}
	a, _, _ = strings.Cut(a, "*")
	b, _, _ = strings.Cut(b, "*")
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func (h handover) gives(takes []string) bool {
	return slices.ContainsFunc(h.leaves, func(left string) bool {
		return slices.ContainsFunc(takes, func(taken string) bool {
			return (left[0] == 0) == (taken[0] == 0) && mayBeSame(left, taken) // a cache is no artifact
		})
	})
}

// handoverOf adds what a job's actions and workflows hand over. One from elsewhere may do anything.
func (s *snapshot) handoverOf(j *job, seen map[*job]bool) (h handover) {
	if s.traced++; seen[j] {
		return h
	}
	seen[j], h = true, j.handover
	if j.parts["uses"] != "" && len(s.callees[j]) == 0 {
		return handover{[]string{"*"}, []string{"*"}}
	}
	for _, c := range s.callees[j] {
		inner := s.handoverOf(c.job, seen)
		h = handover{set(h.leaves, inner.leaves), set(h.takes, inner.takes)}
	}
	return h
}

// looksLikeCheck reports whether a job runs on pull requests, on the forge's machines, to test or lint.
func (j *job) looksLikeCheck() bool {
	_, onPulls := j.events["pull_request"]
	id := strings.ToLower(j.ID)
	return onPulls && len(j.Privileges) == 0 && j.parts["outputs"] == "" && j.parts["uses"] == "" &&
		!slices.ContainsFunc(j.Runners, func(r facts.Runner) bool { return !r.Hosted }) &&
		match.Part(strings.ReplaceAll(id, "latest", ""), checkWords) && !match.Part(id, buildWords)
}

// mereChecks returns the jobs of a workflow that give the others nothing but their success.
// An edit to one gains no more than an edit to the tests that it runs.
func (s *snapshot) mereChecks(f *file) map[*job]bool {
	checks, of := map[*job]bool{}, map[*job]handover{}
	if len(f.jobs) > maxChoices || !slices.ContainsFunc(f.jobs, (*job).looksLikeCheck) {
		return nil
	}
	var all handover
	for _, j := range f.jobs {
		checks[j], of[j] = j.looksLikeCheck(), s.handoverOf(j, map[*job]bool{})
		if all = (handover{set(all.leaves, of[j].leaves), set(all.takes, of[j].takes)}); len(all.leaves)+len(all.takes) > maxChoices {
			return nil
		}
	}
	for queue := slices.DeleteFunc(slices.Clone(f.jobs), func(j *job) bool { return checks[j] }); len(queue) > 0; queue = queue[1:] {
		takes := of[queue[0]].takes
		if slices.ContainsFunc(takes, func(name string) bool { return !all.gives([]string{name}) }) {
			return nil // some action leaves it, and that may be in any job
		}
		for _, j := range f.jobs {
			if s.traced += len(takes) * len(of[j].leaves); checks[j] && s.traced <= maxTraced && of[j].gives(takes) {
				checks[j], queue = false, append(queue, j)
			}
		}
	}
	return checks
}
