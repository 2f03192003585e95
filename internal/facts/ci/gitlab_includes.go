package ci

import (
	"cmp"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

// readExternal adds one job that represents all includes from other places. They can
// alter any job, so every job counts as calling it.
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
		for _, f := range givenInputs(entry) {
			for _, line := range f.value.scalars() {
				if match.Part(strings.ToLower(f.key), "script command cmd") {
					code := script.Read(line.text, line.line)
					j.commands, j.Traits = append(j.commands, code.Commands...), append(j.Traits, code.Traits...)
				}
			}
		}
		if use.Owner == "" && match.Part(use.Name, "sast secret-detection scanning dast") {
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
		return actionUse(strings.Join(project.texts(), ",")+"@"+entry.exact("ref").str(), entry.line)
	} else if component := entry.exact("component"); component != nil {
		return actionUse("https://"+component.text, entry.line)
	}
	use := facts.Use{Name: script.UnknownHost, Owner: script.UnknownHost, Pin: "branch", Line: entry.line}
	if u, err := url.Parse(entry.text + entry.exact("remote").str()); err == nil && u.Host != "" {
		use = actionUse("https://"+u.Host+u.EscapedPath(), entry.line)
	}
	if entry.exact("integrity") != nil {
		use.Pin = "hash"
	}
	return use
}

// filesToInclude returns the files of this tree that an include brings in, and
// notes one that may come from elsewhere.
func (g *gitlabReader) filesToInclude(entry *node) []string {
	names, sure := g.ownFiles(entry)
	if !sure {
		g.external, g.inDoubt = append(g.external, entry), g.inDoubt || len(names) > 0
	}
	if !sure && !g.assumesOwn {
		return nil
	}
	return names
}

// ownFiles returns the files of this tree that an include can mean, and whether
// it is sure to mean nothing else.
func (g *gitlabReader) ownFiles(entry *node) (names []string, sure bool) {
	pattern := cmp.Or(entry.text, entry.get("local").str(), entry.exact("remote").str())
	if pattern != "" && !strings.Contains(pattern, "://") && !strings.HasPrefix(pattern, "$") {
		return g.matching(pattern), true
	}
	var project, ref string
	if component := entry.exact("component").str(); component != "" {
		project, ref, _ = strings.Cut(component, "@")
		project, names = strings.TrimPrefix(path.Dir(unbraced(project)), "$CI_SERVER_FQDN/"), componentFiles(component)
	} else if _, raw, found := strings.Cut(pattern, "/-/raw/"); found {
		raw, _, _ = strings.Cut(raw, "?")
		for found { // the ref can have slashes too
			if _, raw, found = strings.Cut(raw, "/"); found && len(names) < maxExtends {
				names = append(names, raw)
			}
		}
	} else {
		project, ref = unbraced(entry.exact("project").str()), entry.exact("ref").str()
		for _, file := range entry.exact("file").texts() {
			names = append(names, g.matching(file)...)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !exists(g.stat(name, false)) })
	return names, project == "$CI_PROJECT_PATH" && match.Is(unbraced(ref), "$CI_COMMIT_SHA $CI_COMMIT_REF_NAME $CI_COMMIT_BRANCH")
}

func unbraced(s string) string { return strings.NewReplacer("{", "", "}", "").Replace(s) }

// componentFiles returns where a project keeps the component HOST/PROJECT/NAME@REF.
func componentFiles(address string) []string {
	name, _, versioned := strings.Cut(address, "@")
	if !versioned || !strings.Contains(name, "/") {
		return nil
	}
	return []string{"templates/" + path.Base(name) + ".yml", "templates/" + path.Base(name) + "/template.yml"}
}

// matching returns the files that the path of an include names.
func (g *gitlabReader) matching(pattern string) (names []string) {
	// A variable can stand for anything, and ** needs no slash beside it.
	pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
	if start := strings.Index(pattern, "$"); start >= 0 {
		pattern = pattern[:start] + "**.y*ml"
	}
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	start, _, _ := strings.Cut(pattern, "*")
	g.walk(path.Dir(start+"x"), func(name string) {
		g.budget--
		if match.Glob(pattern, name) && (strings.Contains(pattern, "**") || strings.Count(name, "/") == strings.Count(pattern, "/")) {
			names = append(names, name)
		}
	})
	return names
}

// readChildren notes the pipelines that a job starts from files of this repository.
// One that is given inputs exists for this job alone, and is read as a part of it.
func (g *gitlabReader) readChildren(j *job, n *node) {
	for _, entry := range n.exact("trigger").exact("include").list() {
		names, sure := g.ownFiles(entry)
		if !sure && entry.exact("artifact") == nil {
			j.Actions = append(j.Actions, includeUse(entry))
		}
		for _, name := range names {
			if len(givenInputs(entry)) > 0 && g.depth < maxChildren && g.spend(entry) {
				j.sources = set(j.sources, []string{name})
				for _, child := range g.readAnother(name, entry, false).file.jobs {
					j.mergeJob(child)
				}
			} else if child := g.load(g.snapshot, knownPath{name, "gitlab", kindPipeline}); child != nil && child != g.owner {
				j.callees = append(j.callees, child.jobs...)
			}
		}
	}
}

// mergeJob adds the commands, secrets and rights of another job to j.
func (j *job) mergeJob(other *job) {
	for _, key := range slices.Sorted(maps.Keys(other.parts)) {
		j.parts["included jobs"] = digest(j.parts["included jobs"], other.ID, key, other.parts[key])
	}
	j.Environment, j.Secrets = cmp.Or(j.Environment, other.Environment), set(j.Secrets, other.Secrets)
	j.sources, j.waits = set(j.sources, other.sources), set(j.waits, other.waits, other.Needs)
	j.Permissions, j.Runners = append(j.Permissions, other.Permissions...), append(j.Runners, other.Runners...)
	j.Images, j.Actions = append(j.Images, other.Images...), append(j.Actions, other.Actions...)
	j.Traits, j.commands, j.callees = append(j.Traits, other.Traits...), append(j.commands, other.commands...), append(j.callees, other.callees...)
}
