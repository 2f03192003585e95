package ci

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
	"example.com/git-escrow/policies/data"
)

// A file is a CI file that is read into jobs.
type file struct {
	knownPath
	name    string // what other workflows call it
	sum     string
	problem error // it can have jobs all the same, which some reader would run
	jobs    []*job
}

// A job is facts.Job with what is needed to link and compare it.
type job struct {
	facts.Job
	path    string            // the file that defines it
	sources []string          // on GitLab, every file that adds to it
	parts   map[string]string // a digest for each of its keys
	steps   []string          // a digest for each of Steps
	events  map[string]event
	problem error // for a job that stands for a whole file: why its text is not known

	commands []script.Command
	calls    []call
	callees  []*job   // on GitLab: its child pipelines, and what is included from elsewhere
	waits    []string // on GitLab: the jobs whose artifacts it gets without naming them
	prefixes []string // folders that it checks the repository out to
	inputs   []input  // inputs that it expands into scripts
	consumes bool     // it takes artifacts or outputs from other jobs
	follows  []string // the names of the workflows whose runs start it

	handover

	starts         []start // what its own triggers give
	gate           test    // its condition; nil if nothing is known of how it starts
	callable       bool    // its callers start it too
	isAction       bool
	skipsWithNeeds bool   // it is skipped if a job that it needs is
	roams          bool   // it may check out another commit than the one that it came from
	fed            []*job // the jobs that it feeds
	entered, reach reach  // before and after its condition
}

// A call is the use of an action or a workflow of the same repository.
type call struct {
	path    string
	line    int
	guarded bool              // its step has a condition
	tainted map[string]string // inputs, and the outsider's text that each is given

	fromBranch bool // it asks for the file as some branch has it
}

type input struct {
	name string
	line int
}

func (j *job) note(kind, detail string, line int) {
	j.Traits = append(j.Traits, facts.Trait{Kind: kind, Detail: detail, Line: line})
}

func (j *job) has(kind string) bool {
	return slices.ContainsFunc(j.Traits, func(t facts.Trait) bool { return t.Kind == kind })
}

// guarded reports whether a condition, an environment or another job can keep an event from starting the job.
func (j *job) guarded() bool { return j.Conditional || j.Environment != "" || len(j.Needs) > 0 }

// grant adds a reason why the job is privileged, and reports whether it is new.
func (j *job) grant(privilege string) bool {
	if slices.Contains(j.Privileges, privilege) {
		return false
	}
	j.Privileges = set(j.Privileges, []string{privilege})
	return true
}

// grantOwn notes the privileges that the job's own text gives it.
func (j *job) grantOwn() {
	writes := slices.ContainsFunc(j.Permissions, func(p facts.Permission) bool {
		return p.Level == "write" && !match.Is(p.Scope, "issues pull-requests checks statuses discussions security-events")
	})
	for privilege, holds := range map[string]bool{
		"publishes": j.has("publishes"), "secret": len(j.Secrets) > 0, "environment": j.Environment != "",
		"write": writes, "outsider": len(j.Outsiders) > 0,
	} {
		if holds {
			j.grant(privilege)
		}
	}
}

// clone returns a job that linking can add to, leaving the cached one as it is.
func (j *job) clone() *job {
	c := *j
	c.Traits = slices.Clip(c.Traits)
	return &c
}

func (f *file) clone() *file {
	c := *f
	c.jobs = nil
	for _, j := range f.jobs {
		c.jobs = append(c.jobs, j.clone())
	}
	return &c
}

// pinOf says what sort of ref selects an action or an image.
func pinOf(ref string) string {
	hash := strings.TrimPrefix(ref, "sha256:")
	switch {
	case (len(hash) == 40 || len(hash) == 64) && strings.Trim(strings.ToLower(hash), "0123456789abcdef") == "":
		return "hash"
	case match.Version(strings.SplitN(ref, "-", 2)[0]):
		return "version"
	}
	return "branch"
}

var actionMirrors = data.Words("publishers", "action-mirror")

func actionUse(uses string, line int) facts.Use {
	name, ref := uses, ""
	if i := strings.LastIndex(uses, "@"); i >= 0 {
		name, ref = uses[:i], uses[i+1:]
	}
	name = strings.ToLower(name)
	owner, _, _ := strings.Cut(name, "/")
	if _, address, full := strings.Cut(name, "://"); full { // Gitea and Forgejo take URLs
		name = address[strings.LastIndex(address, "@")+1:]
		parts := strings.SplitN(name, "/", 3)
		owner = strings.Join(parts[:min(2, len(parts))], "/")
		if host, rest, _ := strings.Cut(owner, "/"); match.Is(host, actionMirrors) {
			owner = rest
		}
	}
	if pinOf(ref) == "hash" {
		ref = strings.ToLower(ref)
	}
	return facts.Use{Name: name, Owner: owner, Ref: ref, Pin: pinOf(ref), Line: line}
}

func imageUse(image string, line int) facts.Use {
	name, ref, pinned := strings.Cut(canonical(image), "@")
	if i := strings.LastIndex(name, ":"); i > strings.LastIndex(name, "/") {
		if !pinned {
			ref = name[i+1:]
		}
		name = name[:i]
	}
	name = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(name), "docker.io/"), "library/")
	owner := name[:max(0, strings.LastIndex(name, "/"))]
	if owner == "" && strings.Contains(name, "$") {
		owner = name
	}
	return facts.Use{Name: name, Owner: owner, Ref: ref, Pin: pinOf(ref), Line: line}
}
