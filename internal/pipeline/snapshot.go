package pipeline

import (
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/git"
)

// A snapshot is all the CI of one tree, with its jobs linked to each other and
// to the files that they run.
type snapshot struct {
	files   map[string]*file // by path; on GitLab each included file leads to its pipeline
	jobs    []*job
	runs    map[string][]run // by path
	checks  map[string]bool  // the scanners and tests that some job runs
	known   map[string]bool  // the owners and runner labels that some job uses
	traced  int              // past maxTraced, runs is incomplete
	roots   []string         // the names at the top of the tree that it starts from
	depends map[string]git.Entry

	recorded map[runKey]bool
	callees  map[*job][]callee
}

type runKey struct {
	path string
	run
}

type callee struct {
	call
	job *job
}

// rootNames returns the names at the top of a tree that hold CI.
func (v *view) rootNames() (names []string) {
	entries, err := v.tree.List("")
	v.fail(err)
	for _, entry := range entries {
		name := entry.Name
		if entry.Mode == git.ModeTree {
			name += "/workflows/x.yml"
		}
		isRoot, seen := v.rootKinds[name]
		if !seen {
			isRoot = isAny(classify(name).kind, "workflow action pipeline config")
			if len(v.rootKinds) < maxTraced {
				v.rootKinds[name] = isRoot
			}
		}
		if isRoot {
			names = append(names, entry.Name)
		}
	}
	return names
}

// snapshot returns the CI of a tree. Most commits leave alone all that the last
// one was worked out from, and then it costs a few look-ups.
func (r *Reader) snapshot(tree git.Tree) (*snapshot, error) {
	if r.last != nil && r.lastTree == tree.ID {
		return r.last, nil
	}
	v := r.view(tree)
	roots := v.rootNames()
	i := slices.IndexFunc(r.recent, func(s *snapshot) bool { return slices.Equal(s.roots, roots) && v.looksLike(s.depends) })
	var s *snapshot
	if i >= 0 {
		s = r.recent[i]
		r.recent = slices.Delete(r.recent, i, i+1)
	} else {
		s = v.build(roots)
	}
	if v.err != nil {
		return nil, v.err
	}
	r.recent = slices.Insert(r.recent[:min(len(r.recent), maxSnapshots-1)], 0, s)
	r.last, r.lastTree = s, tree.ID
	return s, nil
}

func newSnapshot() *snapshot {
	return &snapshot{
		files: map[string]*file{}, runs: map[string][]run{}, checks: map[string]bool{}, known: map[string]bool{},
		recorded: map[runKey]bool{}, callees: map[*job][]callee{},
	}
}

func (v *view) build(roots []string) *snapshot {
	s := newSnapshot()
	for _, root := range roots {
		if v.stat(root, true).Mode != git.ModeTree {
			v.load(s, classify(root))
			continue
		}
		v.fail(v.tree.Walk(root, func(name string, _ git.Entry) error {
			v.load(s, classify(name))
			return nil
		}))
	}
	v.link(s)
	s.roots, s.depends = roots, v.seen
	return s
}

// load adds a file's jobs to the snapshot, if it has any, and returns the file.
func (v *view) load(s *snapshot, at place) *file {
	f := s.files[at.path]
	if f != nil {
		return f
	}
	switch at.kind {
	case kindWorkflow, kindAction:
		f = v.workflow(at)
	case kindPipeline:
		f = v.gitlab(s, at)
	case kindConfig:
		v.loadConfig(s, at)
	}
	if f != nil {
		s.files[at.path], s.jobs = f, append(s.jobs, f.jobs...)
	}
	return f
}

// loadConfig stands one job in for the file of a system that has no model here.
func (v *view) loadConfig(s *snapshot, at place) {
	if p := v.program(at.path, configCode)[""]; p != nil {
		j := &job{path: at.path, commands: p.commands}
		j.ID, j.Traits = at.system, slices.Clip(p.traits)
		j.Privileges = cached(v, at.path, "privileges", func(content []byte, _ error) []string { return configPrivileges(at.path, content) })
		s.jobs = append(s.jobs, j)
	}
}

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
	s.spreadUp()
	s.spreadUpstream()
	s.spreadDown()
	s.recorded = nil
}

// called returns the jobs of a local action or workflow.
func (v *view) called(s *snapshot, j *job, c call) []*job {
	t := tracer{view: v, snapshot: s, job: j, visited: map[[3]string]bool{}}
	names, kind := []string{path.Join(c.path, "action.yml"), path.Join(c.path, "action.yaml"), path.Join(c.path, "Dockerfile")}, kindAction
	if hasAnySuffix(c.path, ".yml .yaml") {
		names, kind = []string{c.path}, kindWorkflow
	}
	for _, name := range names {
		for _, found := range t.locate(name, origin{}) {
			if path.Base(name) == "Dockerfile" {
				t.use(found, opaque, "")
			} else if f := v.load(s, place{found, s.files[j.path].system, kind}); f != nil {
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
		if trait.Kind == "scanner" || trait.Kind == "tests" {
			s.checks[trait.Kind+trait.Detail] = true
		}
	}
}

// settle repeats a step over all calls until it changes nothing.
func (s *snapshot) settle(step func(caller *job, c callee) bool) {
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

// spreadUp gives a job the privileges of what it calls.
func (s *snapshot) spreadUp() {
	s.settle(func(caller *job, c callee) (changed bool) {
		for _, privilege := range c.job.Privileges {
			changed = privilege != "outsider" && caller.grant(privilege) || changed
		}
		changed = changed || c.job.consumes && !caller.consumes
		caller.consumes = caller.consumes || c.job.consumes
		return changed
	})
}

// spreadUpstream marks the jobs that a publishing job waits for. A job that
// deploys, or that has privilege and takes others' output, may publish in ways
// that are not known here, and so counts too.
func (s *snapshot) spreadUpstream() {
	byName := map[string][]*job{}
	var queue []*job
	for _, j := range s.jobs {
		if f := s.files[j.path]; f != nil {
			id, name := f.path+"\x00"+strings.ToLower(j.ID), "\x00"+strings.ToLower(f.name)
			byName[id], byName[name] = append(byName[id], j), append(byName[name], j)
			if hasAny(j.Privileges, "publishes environment") || j.consumes && hasAny(j.Privileges, "secret write") {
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
			if queue[i].consumes && hasAny(queue[i].Privileges, "publishes environment") {
				names = append(names, "\x00"+strings.ToLower(name))
			}
		}
		for _, name := range names {
			for _, upstream := range byName[name] {
				if s.traced++; upstream.grant("feeds") {
					queue = append(queue, upstream)
				}
			}
		}
	}
}

// spreadDown gives what is called its callers' privilege, events and untrusted inputs.
func (s *snapshot) spreadDown() {
	s.settle(func(caller *job, c callee) bool {
		count := len(c.job.Outsiders)
		c.job.Outsiders = set(c.job.Outsiders, caller.Outsiders)
		return len(caller.Privileges) > 0 && c.job.grant("called") || len(c.job.Outsiders) > count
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
