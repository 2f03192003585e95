package pipeline

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxIncludes = 150 // GitLab's own limits
	maxExtends  = 11
)

// A gitlabReader puts a pipeline together from its files.
type gitlabReader struct {
	*view
	snapshot *snapshot
	file     *file
	top      *node // all files, merged
	included map[string]bool
	external []*node // includes from elsewhere
	settings []string
	budget   int
}

type gitlabDocuments struct {
	documents []*node
	problem   error
}

// gitlab reads the pipeline that starts at a file, and leads each file that it includes to it.
func (v *view) gitlab(s *snapshot, at place) *file {
	if !exists(v.stat(at.path, true)) {
		return nil
	}
	f := &file{place: at}
	s.files[at.path] = f
	g := gitlabReader{view: v, snapshot: s, file: f, included: map[string]bool{}, budget: 4 * v.limits.CINodes}
	g.include(at.path)
	if g.readJobs(); g.budget < 0 {
		f.jobs, f.problem = nil, tooManyNodes(v.limits.CINodes)
	}
	return f
}

func (g *gitlabReader) complain(name string, problem error) {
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

// include merges a file over what it includes, and over all that came before.
func (g *gitlabReader) include(name string) {
	if g.included[name] {
		return
	} else if g.included[name] = true; len(g.included) > maxIncludes+1 {
		g.complain(g.file.path, fmt.Errorf("it includes more than %d files", maxIncludes))
		return
	}
	if g.snapshot.files[name] == nil {
		g.snapshot.files[name] = g.file
	}
	parsed := cached(g.view, name, rubyYAML, func(content []byte, problem error) (parsed gitlabDocuments) {
		if parsed.problem = problem; problem == nil {
			parsed.documents, parsed.problem = parseYAML(name, content, rubyYAML, g.limits.CINodes)
		}
		return parsed
	})
	g.complain(name, parsed.problem)
	documents := parsed.documents
	if len(documents) > 1 && documents[0].get("spec") != nil {
		g.settings, documents = append(g.settings, documents[0].sum(nil)), documents[1:]
	}
	if len(documents) > 1 || len(documents) == 1 && !documents[0].isMap() {
		g.complain(name, errors.New("it is not one mapping of keys to values"))
	}
	if len(documents) == 0 || !documents[0].isMap() || !g.spend(documents[0]) {
		return
	}
	for _, entry := range documents[0].get("include").list() {
		if !g.spend(entry) {
			return
		}
		names, local := g.localIncludes(entry)
		if !local {
			g.external = append(g.external, entry)
		} else if entry.get("rules") != nil || entry.get("inputs") != nil {
			g.settings = append(g.settings, entry.sum(nil))
		}
		for _, name := range names {
			g.include(name)
		}
	}
	g.top = merge(g.top, documents[0])
}

// localIncludes returns the files that an include names, if it is of this repository.
func (g *gitlabReader) localIncludes(entry *node) (names []string, local bool) {
	pattern := entry.text
	if entry.isMap() {
		pattern = entry.get("local").str()
	}
	if pattern == "" || strings.Contains(pattern, "://") || strings.HasPrefix(pattern, "$") {
		return nil, false
	}
	// A variable can stand for anything, and ** needs no slash beside it.
	pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
	if start := strings.Index(pattern, "$"); start >= 0 {
		pattern = pattern[:start] + "**.y*ml"
	}
	if !strings.Contains(pattern, "*") {
		return []string{pattern}, true
	}
	start, _, _ := strings.Cut(pattern, "*")
	g.walk(path.Dir(start+"x"), func(name string) {
		g.budget--
		if matches(pattern, name) && (strings.Contains(pattern, "**") || strings.Count(name, "/") == strings.Count(pattern, "/")) {
			names = append(names, name)
		}
	})
	return names, true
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
		g.complain(n.file, fmt.Errorf("line %d: extends goes in a circle, or more than %d deep", n.line, maxExtends))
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
			g.complain(n.file, fmt.Errorf("line %d: !reference goes in a circle, or more than %d deep", n.line, maxExtends))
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
