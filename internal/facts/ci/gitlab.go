package ci

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/internal/facts"
)

const (
	maxIncludes = 150 // GitLab's own limits
	maxExtends  = 11
	maxChildren = 5 // two levels of child pipelines, each of which may be read both ways
)

// A gitlabReader puts a pipeline together from its files.
type gitlabReader struct {
	*view
	snapshot *snapshot
	file     *file
	owner    *file // the pipeline that an edit of any file read here is a change to
	top      *node // all files, merged
	included map[string]bool
	external []*node // includes from elsewhere
	settings []string
	budget   int
	depth    int // of readAnother

	inDoubt    bool // an include from a project names a file that this tree has
	assumesOwn bool // such files are included
}

type gitlabDocuments struct {
	documents []*node
	problem   error
}

// gitlab parses GitLab's pipelines.
type gitlab struct{}

// load reads the pipeline that starts at a file. In s, each file that it includes maps to that pipeline.
func (gitlab) load(v *view, s *snapshot, at knownPath) *file {
	if !exists(v.stat(at.path, true)) {
		return nil
	}
	f := &file{knownPath: at}
	s.files[at.path] = f
	g := gitlabReader{view: v, snapshot: s, file: f, owner: f, budget: 4 * v.limits.CINodes}
	if g.read(nil); g.budget < 0 {
		f.jobs, f.problem = nil, tooManyNodes(v.limits.CINodes)
	}
	return f
}

// describe lists the changed jobs of the pipeline that this file contributes to.
// A job can also differ though none of its files changed, as when an include is dropped.
// Such a job is listed for every changed file that both trees include.
func (gitlab) describe(c *comparison, ci *facts.CI, at knownPath) {
	old, now := c.bothFiles(ci, at)
	if c.changed == nil {
		c.changed, c.pairs = map[string]bool{}, map[[2]*file][]pair{}
		for _, change := range c.changes {
			c.changed[string(change.Path)] = true
		}
	}
	inBoth := old.path != "" && now.path != ""
	if old.path == "" && c.old.files[now.path] != nil { // newly included
		old = c.old.files[now.path]
	} else if now.path == "" && c.new.files[old.path] != nil {
		now = c.new.files[old.path]
	}
	if now.problem != nil && len(now.jobs) == 0 {
		ci.Unreadable = explain(now.problem)
		return
	}
	key := [2]*file{old, now}
	if c.pairs[key] == nil {
		c.pairs[key] = pairJobs(old.jobs, now.jobs)
	}
	for _, p := range c.pairs[key] {
		var sources []string
		for _, j := range []*job{p.old, p.new} {
			if j != nil {
				sources = append(sources, j.sources...)
			}
		}
		if slices.Contains(sources, at.path) || inBoth && !slices.ContainsFunc(sources, func(s string) bool { return c.changed[s] }) {
			if change, differs := c.jobChange(p, at.path); differs {
				ci.Jobs = append(ci.Jobs, change)
			}
		}
	}
	if len(ci.Jobs) == 0 && ci.Unreadable == "" {
		ci.Edit = "none"
	}
}

// read reads the jobs of g.file. Entry is the include that gives it inputs, if any.
//
// A project can include its own files by its name, which is not known here. Then
// the pipeline is read both ways, so that neither can hide what the other does.
func (g *gitlabReader) read(entry *node) {
	g.included = map[string]bool{}
	g.include(g.file.path, entry)
	if g.readJobs(); g.assumesOwn {
		return
	} else if g.inDoubt {
		other := g.readAnother(g.file.path, entry, true)
		for _, j := range other.file.jobs {
			if i := slices.IndexFunc(g.file.jobs, func(same *job) bool { return same.ID == j.ID }); i < 0 {
				g.file.jobs = append(g.file.jobs, j)
			} else if len(pair{g.file.jobs[i], j}.differences()) > 0 {
				g.file.jobs[i].mergeJob(j)
				g.file.jobs[i].starts = union(g.file.jobs[i].starts, j.starts)
			}
		}
		g.external = other.external
	}
	g.readExternal()
}

// readAnother reads a pipeline whose jobs become a part of this one.
func (g *gitlabReader) readAnother(name string, entry *node, assumesOwn bool) *gitlabReader {
	other := &gitlabReader{
		view: g.view, snapshot: g.snapshot, file: &file{knownPath: knownPath{name, "gitlab", kindPipeline}}, owner: g.owner,
		assumesOwn: assumesOwn, depth: g.depth + 1, budget: g.budget - 1,
	}
	other.read(entry)
	g.budget = other.budget
	g.noteProblem(name, other.file.problem)
	return other
}

func (g *gitlabReader) noteProblem(name string, problem error) {
	if problem != nil && name != g.file.path {
		problem = fmt.Errorf("%s: %w", name, problem)
	}
	if g.file.problem == nil {
		g.file.problem = problem
	}
}

func (g *gitlabReader) spend(n *node) bool {
	g.budget -= 1 + n.size()
	return g.budget >= 0
}

// documents returns the YAML of a file that the pipeline is made of.
func (g *gitlabReader) documents(name string) []*node {
	if g.snapshot.files[name] == nil {
		g.snapshot.files[name] = g.owner
	}
	parsed := cached(g.view, name, rubyYAML, func(content []byte, problem error) (parsed gitlabDocuments) {
		if parsed.problem = problem; problem == nil {
			parsed.documents, parsed.problem = parseYAML(name, content, rubyYAML, g.limits.CINodes)
		}
		return parsed
	})
	if g.noteProblem(name, parsed.problem); parsed.problem != nil && name != g.owner.path {
		g.loadUnreadable(g.snapshot, name)
	}
	return parsed.documents
}

// include merges a file over what it includes, and over all that came before.
// A file can be included again with other inputs.
func (g *gitlabReader) include(name string, from *node) {
	key := name + "\x00" + (&node{fields: givenInputs(from)}).sum(nil)
	if g.included[key] {
		return
	} else if g.included[key] = true; len(g.included) > maxIncludes+1 {
		g.noteProblem(g.file.path, fmt.Errorf("it includes more than %d files", maxIncludes))
		return
	}
	documents := g.documents(name)
	if len(documents) > 1 && documents[0].get("spec") != nil {
		inputs := g.inputs(documents[0].get("spec"), from)
		documents = append([]*node{g.interpolated(documents[1], inputs)}, documents[2:]...)
	}
	if len(documents) > 1 || len(documents) == 1 && !documents[0].isMap() {
		g.noteProblem(name, errors.New("it is not one mapping of keys to values"))
	}
	if len(documents) == 0 || !documents[0].isMap() || !g.spend(documents[0]) {
		return
	}
	for _, entry := range documents[0].get("include").list() {
		if !g.spend(entry) {
			return
		}
		names := g.filesToInclude(entry)
		if rules := entry.get("rules"); rules != nil && len(names) > 0 {
			g.settings = append(g.settings, digest(append(names, rules.sum(nil), rules.inputSum())...))
		}
		for _, name := range names {
			g.include(name, entry)
		}
	}
	g.top = merge(g.top, documents[0])
}

// merge lays one mapping over another, key by key. Anything else is replaced whole.
func merge(under, over *node) *node {
	if !under.isMap() || !over.isMap() {
		return over
	}
	fields, index := slices.Clone(under.fields), map[string]int{}
	for i, f := range under.fields {
		index[f.key] = i
	}
	for _, f := range over.fields {
		if i, found := index[f.key]; found {
			fields[i] = field{f.key, f.line, merge(under.fields[i].value, f.value)}
		} else {
			fields = append(fields, f)
		}
	}
	return over.with(fields)
}

// extended returns a job with the templates that it extends below it.
func (g *gitlabReader) extended(name string, depth int) *node {
	n := g.top.exact(name)
	if g.budget--; n == nil || !g.spend(n) {
		return nil // it may be in a file from elsewhere
	} else if depth > maxExtends {
		g.noteProblem(n.file, fmt.Errorf("line %d: extends goes in a circle, or more than %d deep", n.line, maxExtends))
		return nil
	}
	var under *node
	for _, parent := range n.exact("extends").texts() {
		if template := g.extended(parent, depth+1); template.isMap() {
			under = merge(under, template)
		}
	}
	return merge(under, n)
}

// dereferenced returns n with each !reference replaced by what it names.
func (g *gitlabReader) dereferenced(n *node, depth int) *node {
	if n == nil || n.kind == yaml.ScalarNode || g.budget < 0 {
		return n
	}
	if n.tag == "!reference" && len(n.items) > 0 {
		target := g.extended(n.items[0].text, 0)
		for _, key := range n.items[1:] {
			target = target.exact(key.text)
		}
		if depth > maxExtends {
			g.noteProblem(n.file, fmt.Errorf("line %d: !reference goes in a circle, or more than %d deep", n.line, maxExtends))
		} else if target != nil {
			return g.dereferenced(target, depth+1)
		}
		return n
	}
	out := n.with(mapped(n.fields, func(_ int, f *field) { f.value = g.dereferenced(f.value, depth) }))
	for _, item := range n.items {
		item = g.dereferenced(item, depth)
		out.items, out.weight = append(out.items, item), out.weight+item.weight
	}
	return out
}
