package pipeline

import (
	"net/url"
	"strings"

	"example.com/git-escrow/internal/facts"
)

// readExternal stands one job in for the includes from elsewhere. They can alter
// any job, so it counts as called by them all.
func (g *gitlabReader) readExternal() {
	if len(g.external) == 0 {
		return
	}
	j := &job{path: g.external[0].file, parts: map[string]string{}}
	j.ID, j.Line = includesJob, g.external[0].line
	for _, entry := range g.external {
		use := includeUse(entry)
		j.Actions, j.sources = append(j.Actions, use), set(j.sources, []string{entry.file})
		j.parts["include"] = digest(j.parts["include"], entry.sum(nil))
		if use.Owner == "" && containsAny(use.Name, "sast secret-detection scanning dast") {
			j.note("scanner", use.Name, entry.line)
		}
	}
	for _, other := range g.file.jobs {
		other.callees = append(other.callees, j)
	}
	g.file.jobs = append(g.file.jobs, j)
}

func includeUse(entry *node) facts.Use {
	if template := entry.exact("template"); template != nil {
		return facts.Use{Name: strings.ToLower(template.text), Pin: "version", Line: entry.line}
	} else if project := entry.exact("project"); project != nil {
		return actionUse(project.text+"@"+entry.exact("ref").str(), entry.line)
	} else if component := entry.exact("component"); component != nil {
		return actionUse("https://"+component.text, entry.line)
	}
	use := facts.Use{Name: unknownHost, Owner: unknownHost, Pin: "branch", Line: entry.line}
	if u, err := url.Parse(entry.text + entry.exact("remote").str()); err == nil && u.Host != "" {
		use = actionUse("https://"+u.Host+u.EscapedPath(), entry.line)
	}
	if entry.exact("integrity") != nil {
		use.Pin = "hash"
	}
	return use
}

// readChildren notes the pipelines that a job starts from files of this repository.
func (g *gitlabReader) readChildren(j *job, n *node) {
	for _, entry := range n.exact("trigger").exact("include").list() {
		names, local := g.localIncludes(entry)
		if !local && entry.exact("artifact") == nil {
			j.Actions = append(j.Actions, includeUse(entry))
		}
		for _, name := range names {
			if child := g.load(g.snapshot, place{name, "gitlab", kindPipeline}); child != nil && child != g.file {
				j.callees = append(j.callees, child.jobs...)
			}
		}
	}
}
