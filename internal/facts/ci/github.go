package ci

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

const (
	jobKeys = `name needs if runs-on permissions environment concurrency outputs env defaults steps timeout-minutes strategy
		continue-on-error container services uses with secrets snapshot`
	maxChoices = 256 // GitHub's limit on a matrix
)

var errNoMapping = errors.New("it is not a mapping of keys to values")

// github parses the workflows and actions of GitHub, Gitea and Forgejo.
type github struct{}

// load returns a copy of the cached file, since linking adds to its jobs.
func (github) load(v *view, _ *snapshot, at knownPath) *file {
	f := cached(v, at.path, at, func(content []byte, problem error) *file {
		if problem != nil {
			return &file{knownPath: at, problem: problem}
		}
		return parseWorkflow(at, content, v.limits.CINodes)
	})
	if f == nil {
		return nil
	}
	return f.clone()
}

func (github) describe(c *comparison, ci *facts.CI, at knownPath) {
	old, now := c.bothFiles(ci, at)
	if old.sum == now.sum && old.path == now.path && old.problem == nil && now.problem == nil {
		ci.Edit = "none"
		return
	}
	if other := c.moved(at.path); other != "" && old.path == "" {
		old = c.old.files[other]
	} else if other != "" {
		return // the facts are given for the new path
	}
	if now.problem != nil && len(now.jobs) == 0 {
		return // nothing is known, so no job is known to be gone
	}
	for _, p := range pairJobs(old.jobs, now.jobs) {
		if change, differs := c.jobChange(p, at.path); differs {
			ci.Jobs = append(ci.Jobs, change)
		}
	}
}

// moved returns the other path of a workflow that the change renames.
func (c *comparison) moved(name string) string {
	if c.moves != nil {
		return c.moves[name]
	}
	c.moves = map[string]string{}
	gone := map[string]string{} // paths, by the ids of their jobs
	ids := func(f *file) (all string) {
		for _, j := range f.jobs {
			all = digest(all, strings.ToLower(j.ID))
		}
		return digest(f.system, all)
	}
	for _, adding := range []bool{false, true} {
		for _, change := range c.changes {
			path := string(change.Path)
			old, now := c.old.files[path], c.new.files[path]
			if !adding && now == nil && old != nil && old.kind == kindWorkflow && old.problem == nil {
				gone[ids(old)] = path
			} else if adding && old == nil && now != nil && now.kind == kindWorkflow && gone[ids(now)] != "" {
				c.moves[path], c.moves[gone[ids(now)]] = gone[ids(now)], path
				delete(gone, ids(now))
			}
		}
	}
	return c.moves[name]
}

// parseDocument returns a file's one mapping, or nil if the file is empty.
func parseDocument(at knownPath, content []byte, limit int) (*node, error) {
	d := plainYAML
	if at.system == "github" {
		d = githubYAML
	}
	documents, err := parseYAML(at.path, content, d, limit)
	switch {
	case len(documents) == 0:
		return nil, err
	case !documents[0].isMap():
		return nil, errNoMapping
	case len(documents) > 1:
		err = fmt.Errorf("line %d: a second document starts", documents[1].line)
	}
	return documents[0], err
}

// parseWorkflow reads a workflow of GitHub, Gitea or Forgejo, or an action's metadata.
func parseWorkflow(at knownPath, content []byte, limit int) *file {
	root, err := parseDocument(at, content, limit)
	f := &file{knownPath: at, name: root.get("name").str(), sum: root.sum(canonical), problem: err}
	if at.kind == kindAction {
		if errors.Is(err, errNoMapping) { // other tools have files of that name
			f.problem = nil
		}
		f.jobs = readAction(at, root, &f.problem, limit)
		return f
	}
	jobs, readers, budget := root.get("jobs"), map[string]*jobReader{}, 4*limit
	if !jobs.empty() && !jobs.isMap() {
		f.problem = fmt.Errorf("line %d: jobs is not a mapping", jobs.line)
	}
	for _, entry := range jobs.entries() {
		r := &jobReader{job: &job{path: at.path, parts: map[string]string{}}, workflow: root, node: entry.value, budget: &budget}
		if id := strings.ToLower(entry.key); readers[id] != nil || !entry.value.isMap() {
			f.problem = fmt.Errorf("line %d: the job %q is repeated or is not a mapping", entry.line, entry.key)
		} else {
			readers[id] = r
		}
		if !r.spend(root.weight - jobs.weight) {
			break
		}
		r.ID, r.Line = entry.key, entry.line
		r.read()
		f.jobs = append(f.jobs, r.job)
	}
	for _, id := range slices.Sorted(maps.Keys(readers)) {
		readers[id].notePassedOn(readers)
	}
	if budget < 0 {
		f.problem = tooManyNodes(limit)
	}
	return f
}

// readAction makes one job of an action.
func readAction(at knownPath, root *node, problem *error, limit int) []*job {
	runs := root.get("runs")
	if !runs.isMap() {
		return nil
	}
	budget := 4 * limit
	r := jobReader{job: &job{path: at.path, parts: map[string]string{}}, node: runs, home: path.Dir(at.path), budget: &budget}
	r.ID, r.Line = "action", runs.line
	r.gate, r.callable, r.isAction = unknown, true, true
	for _, f := range runs.fields {
		if f.key != "steps" {
			r.parts[f.key] = f.value.sum(canonical)
		}
		if image, remote := strings.CutPrefix(f.value.text, "docker://"); remote {
			r.Images = append(r.Images, imageUse(image, f.line))
		} else if match.Is(f.key, "main pre post image") {
			r.runs(path.Join(r.home, f.value.text), f.line)
		}
	}
	r.parts["outputs"] = settingsSum(root.get("outputs"))
	r.parts["inputs"] = settingsSum(root.get("inputs"))
	r.scan(root.get("inputs"))
	r.scan(runs)
	r.Secrets = set(r.Secrets)
	r.readSteps(runs.get("steps"))
	if r.notePassedOn(nil); budget < 0 {
		*problem = tooManyNodes(limit)
	}
	return []*job{r.job}
}

// A jobReader reads one job.
type jobReader struct {
	*job
	workflow, node *node
	home           string              // an action's folder
	budget         *int                // what is left of the file's nodes: jobs repeat the workflow's, and steps the job's
	head           bool                // a step has checked out an outsider's code
	persists       bool                // a checkout has left its token on disk
	written        map[string][]string // as in shell, from step to step
	outputs        map[string][]string // the origins of its steps' outputs
	pasted         []input             // the outputs and matrix values that are expanded into its scripts
}

func (r *jobReader) spend(nodes int) bool {
	*r.budget -= nodes
	return *r.budget >= 0
}

func (r *jobReader) read() {
	r.readTriggers()
	r.readStarts()
	r.readPermissions()
	r.readMachines()
	r.readName()
	for _, f := range r.workflow.entries() {
		if !match.Is(f.key, "name run-name on permissions concurrency jobs") {
			r.parts["workflow's "+f.key] = f.value.sum(canonical)
		}
	}
	for _, f := range r.node.entries() {
		if !match.Is(f.key, jobKeys) {
			r.note("unknown-key", f.key, f.line)
		}
		if !match.Is(f.key, "name timeout-minutes concurrency permissions steps") {
			r.parts[f.key] = shortForm(f).sum(canonical)
		}
	}
	environment := r.node.get("environment")
	if r.Environment = canonical(environment.str()); environment.isMap() {
		r.Environment = canonical(environment.get("name").str())
	}
	r.Needs = set(strings.Fields(strings.ToLower(strings.Join(r.node.get("needs").texts(), " "))))
	r.parts["needs"] = strings.Join(r.Needs, " ")
	if r.node.get("secrets").str() == "inherit" {
		r.Secrets = append(r.Secrets, "*")
	}
	r.scan(r.workflow.get("env"))
	r.scan(r.node)
	r.readEnv(r.workflow.get("env"))
	r.readEnv(r.node.get("env"))
	r.parts["uses"] = r.readUses(r.node)
	r.readSteps(r.node.get("steps"))
	r.parts["if"], r.Conditional = r.readCondition(r.node, 0)
	r.Open = r.Open && !r.guarded()
	r.Secrets = set(r.Secrets)
}

// shortForm returns a job's setting without the list or map that may wrap a single name.
func shortForm(f field) *node {
	n := f.value
	if inner := n.entries(); len(inner) == 1 && match.Is(f.key+"."+inner[0].key, "environment.name container.image runs-on.labels") {
		n = inner[0].value
	}
	if f.key == "runs-on" && n != nil && len(n.items) == 1 {
		return n.items[0]
	}
	return n
}

func (r *jobReader) readPermissions() {
	block := r.node.get("permissions")
	if block.empty() {
		block = r.workflow.get("permissions")
	}
	r.Limited = !block.empty()
	grant := func(scope, level string, line int) {
		switch level = strings.ToLower(level); level {
		case "none":
			return
		case "read", "read-all":
			level = "read"
		default: // what is not understood may grant anything
			level = "write"
		}
		r.Permissions = append(r.Permissions, facts.Permission{Scope: strings.ToLower(scope), Level: level, Line: line})
	}
	if r.Limited && !block.isMap() {
		grant("*", block.text, block.line)
	}
	for _, f := range block.entries() {
		grant(f.key, f.value.text, f.line)
	}
	r.parts["permissions"] = block.sum(strings.ToLower)
}

// scan notes the secrets and outputs that the expressions at or below n use.
func (r *jobReader) scan(n *node) {
	for _, scalar := range append(n.scalars(), n.keys()...) {
		for _, e := range parseTemplate(scalar.text).expressions {
			if e.tree == nil {
				r.note("unparsed-expression", "", scalar.line)
			}
			for _, ref := range e.references() {
				if secret := script.SecretName(ref.name); secret != "" {
					r.Secrets = append(r.Secrets, secret)
				}
				r.consumes = r.consumes || match.Glob("needs.*.outputs*", ref.name)
			}
		}
	}
}

func (r *jobReader) readEnv(env *node) {
	for _, f := range env.entries() {
		if name := strings.ToUpper(f.key); !match.Is(f.value.text, "false 0") &&
			match.Is(name, "ACTIONS_ALLOW_UNSECURE_COMMANDS ACTIONS_STEP_DEBUG ACTIONS_RUNNER_DEBUG") {
			r.note("unsafe-setting", name, f.line)
		}
		r.noteAllSecrets(values(f.value.text), f.line)
		r.loads(f.key, r.wordOf(nil, f.value.text).Text, f.line)
	}
}

func (r *jobReader) noteAllSecrets(names []string, line int) {
	if match.AnyIs(names, "secrets secrets.*") {
		r.note("all-secrets", "", line)
	}
}

// readCondition reads what can keep a job or a step from running or failing. Its
// traits start at index first. It returns the condition's one spelling, and
// whether the condition is a real one.
func (r *jobReader) readCondition(n *node, first int) (spelling string, guards bool) {
	written := n.get("if")
	c := parseCondition(written)
	if mayFail := parseCondition(n.get("continue-on-error")); c.never || mayFail.always {
		script.MarkOptional(r.Traits[first:])
	}
	if written.empty() {
		return "", false
	}
	if c.always && c.String() != "true" {
		r.note("constant-guard", "", written.line)
	}
	if actor := trustedActor(c.tree); actor != "" {
		r.note("actor-guard", actor, written.line)
	}
	return c.String(), !c.always && !match.Is(c.String(), "always() success() true")
}
