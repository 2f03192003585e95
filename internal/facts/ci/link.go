package ci

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

// link follows what each job calls and runs, and then spreads privilege.
func (v *view) link(s *snapshot) {
	for i := 0; i < len(s.jobs); i++ { // it grows as actions are found
		j := s.jobs[i]
		for _, c := range j.calls {
			for _, called := range v.called(s, j, c) {
				if s.traced++; s.traced <= maxTraced {
					s.callees[j] = append(s.callees[j], callee{c, called})
				}
			}
		}
		for _, called := range j.callees {
			s.callees[j] = append(s.callees[j], callee{job: called})
		}
		v.trace(s, j)
		j.grantOwn()
		s.index(j)
	}
	s.inheritFromCallees()
	s.markUpstream()
	s.inheritFromCallers()
	s.spreadReach()
	s.recorded = nil
}

// called returns the jobs of a local action or workflow.
func (v *view) called(s *snapshot, j *job, c call) []*job {
	t := tracer{view: v, snapshot: s, job: j, visited: map[[3]string]bool{}}
	names, kind := []string{path.Join(c.path, "action.yml"), path.Join(c.path, "action.yaml"), path.Join(c.path, "Dockerfile")}, kindAction
	if match.Suffix(c.path, ".yml .yaml") {
		names, kind = []string{c.path}, kindWorkflow
	}
	for _, name := range names {
		for _, found := range t.locate(name, workDir{}) {
			if path.Base(name) == "Dockerfile" {
				t.use(found, opaque, "")
			} else if f := v.load(s, knownPath{found, cmp.Or(s.files[j.path], &file{}).system, kind}); f != nil {
				return f.jobs
			}
		}
	}
	return nil
}

func (s *snapshot) index(j *job) {
	for _, use := range j.Actions {
		s.known["action "+use.Owner] = true
	}
	for _, use := range j.Images {
		s.known["image "+use.Owner] = true
	}
	for _, runner := range j.Runners {
		s.known["runner "+runner.Label] = true
	}
	for _, trait := range j.Traits {
		s.known["trait "+trait.Kind+trait.Detail] = true
	}
}

// repeatUntilStable repeats a step over all calls until it changes nothing.
func (s *snapshot) repeatUntilStable(step func(caller *job, c callee) bool) {
	for changed := true; changed && s.traced <= maxTraced; {
		changed = false
		for _, caller := range s.jobs {
			for _, c := range s.callees[caller] {
				s.traced++
				changed = step(caller, c) || changed
			}
		}
	}
}

// inheritFromCallees gives a job the privileges of what it calls.
func (s *snapshot) inheritFromCallees() {
	s.repeatUntilStable(func(caller *job, c callee) (changed bool) {
		for _, privilege := range c.job.Privileges {
			changed = privilege != "outsider" && caller.grant(privilege) || changed
		}
		changed = changed || c.job.consumes && !caller.consumes
		caller.consumes = caller.consumes || c.job.consumes
		return changed
	})
}

// markUpstream marks the jobs that a publishing job waits for, but for mere checks.
// A job that deploys, or that has privilege and takes others' output, may publish in ways
// that are not known here, and so counts too.
func (s *snapshot) markUpstream() {
	byName := map[string][]*job{}
	var queue []*job
	checks, passed := map[*file]map[*job]bool{}, map[*job]bool{}
	for _, j := range s.jobs {
		if f := s.files[j.path]; f != nil {
			if _, done := checks[f]; !done {
				checks[f] = s.mereChecks(f)
			}
			id, name := f.path+"\x00"+strings.ToLower(j.ID), "\x00"+strings.ToLower(f.name)
			byName[id], byName[name] = append(byName[id], j), append(byName[name], j)
			if match.AnyIs(j.Privileges, "publishes environment") || j.consumes && match.AnyIs(j.Privileges, "secret write") {
				queue = append(queue, j)
			}
		}
	}
	for i := 0; i < len(queue) && s.traced <= maxTraced; i++ {
		var names []string
		for _, need := range slices.Concat(queue[i].Needs, queue[i].waits) {
			names = append(names, s.files[queue[i].path].path+"\x00"+need)
		}
		for _, name := range queue[i].follows {
			if queue[i].consumes && match.AnyIs(queue[i].Privileges, "publishes environment") {
				names = append(names, "\x00"+strings.ToLower(name))
			}
		}
		for _, name := range names {
			for _, upstream := range byName[name] {
				upstream.fed = append(upstream.fed, queue[i])
				if s.traced++; name[0] == 0 || !checks[s.files[upstream.path]][upstream] { // another workflow may take anything
					upstream.grant("feeds")
				}
				if !passed[upstream] {
					passed[upstream] = true
					queue = append(queue, upstream)
				}
			}
		}
	}
}

// inheritFromCallers gives what is called its callers' privilege, events and untrusted inputs.
func (s *snapshot) inheritFromCallers() {
	s.repeatUntilStable(func(caller *job, c callee) bool {
		count := len(c.job.Outsiders)
		c.job.Outsiders = set(c.job.Outsiders, caller.Outsiders)
		opens := !c.job.Open && caller.Open && !c.guarded && !c.job.guarded()
		c.job.Open = c.job.Open || opens
		return len(caller.Privileges) > 0 && c.job.grant("called") || len(c.job.Outsiders) > count || opens
	})
	for _, caller := range s.jobs {
		for _, c := range s.callees[caller] {
			for _, in := range c.job.inputs {
				if source := c.tainted[in.name]; source != "" && s.traced <= maxTraced {
					s.traced++
					caller.note("untrusted-script", source, c.line)
					c.job.note("untrusted-script", source, in.line)
				}
			}
		}
	}
}
