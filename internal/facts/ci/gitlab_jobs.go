package ci

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

const (
	gitlabGlobals  = "default include stages variables workflow spec image services cache before_script after_script"
	gitlabDefaults = "after_script artifacts before_script cache hooks id_tokens image interruptible retry services tags timeout"
	gitlabKeys     = gitlabDefaults + ` allow_failure coverage dast_configuration dependencies environment except extends identity inherit inputs
		manual_confirmation needs only pages parallel publish release resource_group rules run script secrets stage start_in trigger variables when`

	// includesJob stands for whatever comes from files in other places.
	includesJob = "include"
)

func (g *gitlabReader) readJobs() {
	var nodes []*node
	for _, f := range g.top.entries() {
		if match.Is(f.key, gitlabGlobals) || strings.HasPrefix(f.key, ".") || !f.value.isMap() {
			continue
		}
		n := g.dereferenced(g.withDefaults(g.extended(f.key, 0)), 0)
		if !g.spend(n) || !g.spend(g.top.exact("variables")) || !g.spend(g.top.exact("workflow")) {
			return
		}
		j := &job{path: f.value.file, parts: map[string]string{}}
		j.ID, j.Line = f.key, f.line
		g.readJob(j, n)
		g.file.jobs, nodes = append(g.file.jobs, j), append(nodes, n)
	}
	g.linkStages(nodes)
	for i, n := range nodes {
		g.readChildren(g.file.jobs[i], n)
	}
}

// withDefaults gives a job the defaults that it inherits and does not replace.
func (g *gitlabReader) withDefaults(n *node) *node {
	if n == nil {
		return nil
	}
	fields, inherit := slices.Clone(n.fields), n.exact("inherit").exact("default")
	for key := range strings.FieldsSeq(gitlabDefaults) {
		value := cmp.Or(g.top.exact("default").exact(key), g.top.exact(key))
		if wanted := inherit == nil || inherit.text == "true" || slices.Contains(inherit.texts(), key); wanted && value != nil && n.exact(key) == nil {
			fields = append(fields, field{key, value.line, value})
		}
	}
	return n.with(fields)
}

func (g *gitlabReader) readJob(j *job, n *node) {
	variables := cmp.Or(merge(g.top.exact("variables"), n.exact("variables")), g.top.exact("variables"))
	for _, f := range n.entries() {
		if !match.Is(f.key, gitlabKeys) {
			j.note("unknown-key", f.key, f.line)
		}
		if !match.Is(f.key, "timeout interruptible retry coverage extends script before_script after_script") {
			j.parts[f.key] = f.value.sum(nil)
		}
	}
	for _, parent := range n.exact("extends").texts() {
		if g.top.exact(parent) == nil { // from elsewhere, so that its name is all there is
			j.parts["extends"] += parent + " "
		}
	}
	workflow := g.dereferenced(g.top.exact("workflow"), 0)
	j.parts["variables"], j.parts["workflow's rules"] = variables.sum(nil), workflow.exact("rules").sum(nil)
	j.parts["include"] = digest(g.settings...)
	j.parts["inputs"] = digest(j.parts["inputs"], n.inputSum(), variables.inputSum(), workflow.inputSum())
	for _, scalar := range slices.Concat(n.scalars(), variables.scalars(), workflow.scalars()) {
		if !slices.Contains(j.sources, scalar.file) {
			j.sources = append(j.sources, scalar.file)
		}
	}
	j.sources = set(j.sources, []string{j.path})
	j.Triggers, j.events = []facts.Trigger{{Event: "pipeline", Line: j.Line}}, map[string]event{"pipeline": {}}
	j.Conditional = n.exact("rules") != nil || n.exact("only") != nil || n.exact("except") != nil || n.exact("when").str() == "manual"
	g.readStarts(j, n, variables, workflow)
	readGitlabRights(j, n)
	readGitlabMachines(j, n, variables)
	g.readScripts(j, n, variables)
	if rules := n.exact("rules").list(); n.exact("allow_failure").str() == "true" || match.Is(n.exact("when").str(), "manual never") ||
		len(rules) > 0 && len(rules[0].entries()) == 1 && rules[0].exact("when").str() == "never" {
		script.MarkOptional(j.Traits)
	}
}

func readGitlabRights(j *job, n *node) {
	environment := n.exact("environment")
	if j.Environment = environment.str(); environment.isMap() {
		j.Environment = environment.exact("name").str()
	}
	for _, f := range n.exact("secrets").entries() {
		j.Secrets = append(j.Secrets, f.key)
	}
	for _, key := range []string{"id_tokens", "identity"} {
		if tokens := n.exact(key); !tokens.empty() {
			j.Permissions = []facts.Permission{{Scope: "id-token", Level: "write", Line: tokens.line}}
		}
	}
	if n.exact("release") != nil {
		j.note("publishes", "release", j.Line)
	} else if j.ID == "pages" || !n.exact("pages").empty() && n.exact("pages").text != "false" {
		j.note("publishes", "pages", j.Line)
	}
	for _, cache := range n.exact("cache").list() {
		if len(cache.entries()) > 0 && cache.exact("policy").str() != "push" {
			j.note("restores-cache", "cache", cache.line)
		}
	}
	for _, need := range n.exact("needs").list() {
		if need.exact("project") != nil || need.exact("pipeline") != nil {
			j.note("foreign-artifact", "needs", need.line)
		}
	}
}

func readGitlabMachines(j *job, n, variables *node) {
	for _, tag := range n.exact("tags").scalars() {
		label := strings.ToLower(tag.text)
		j.Runners = append(j.Runners, facts.Runner{Label: label, Hosted: match.Prefix(label, "saas- gitlab-org"), Line: tag.line})
	}
	for _, image := range slices.Concat(n.exact("image").list(), n.exact("services").list()) {
		if image.isMap() {
			image = image.exact("name")
		}
		if !image.empty() {
			j.Images = append(j.Images, imageUse(expandVariables(image.text, variables), image.line))
		}
	}
}

func variableText(variables *node, name string) (string, bool) {
	value := variables.exact(name)
	if value.isMap() {
		value = value.exact("value")
	}
	return value.str(), value != nil
}

// expandVariables puts in the variables that the pipeline sets.
func expandVariables(s string, variables *node) string {
	return os.Expand(s[:min(len(s), script.MaxWord)], func(name string) string {
		if value, found := variableText(variables, name); found && len(value) < script.MaxWord {
			return value
		}
		return "${" + name + "}"
	})
}

func variableNames(s string) (names []string) {
	os.Expand(s, func(name string) string {
		names = append(names, name)
		return ""
	})
	return names
}

// secretLike reports whether a variable that the pipeline does not set is named
// like a secret. GitLab gives a job the project's variables without being asked.
func secretLike(name string) bool {
	if name != strings.ToUpper(name) || match.Is(name, "CI_JOB_TOKEN CI_REGISTRY_PASSWORD CI_DEPENDENCY_PROXY_PASSWORD") {
		return false
	}
	return match.AnyIs(strings.Split(name, "_"), "TOKEN PASSWORD PASSWD PASS PASSPHRASE SECRET KEY APIKEY CREDENTIALS PAT WEBHOOK KUBECONFIG") &&
		!match.Part(name, "PUBLIC CACHE")
}

// linkStages gives each job what it waits for. Without needs, that is every job
// of an earlier stage, and only those that leave artifacts can reach into it.
func (g *gitlabReader) linkStages(nodes []*node) {
	stages := []string{"build", "test", "deploy"}
	if listed := g.dereferenced(g.top.exact("stages"), 0).texts(); len(listed) > 0 {
		stages = listed
	}
	stages = slices.Concat([]string{".pre"}, stages, []string{".post"})
	order := make([]int, len(nodes))
	for i, n := range nodes {
		if order[i] = slices.Index(stages, n.exact("stage").str()); n.exact("stage") == nil {
			order[i] = slices.Index(stages, "test")
		}
	}
	for i, n := range nodes {
		j := g.file.jobs[i]
		for _, need := range slices.Concat(n.exact("needs").list(), n.exact("dependencies").list()) {
			j.Needs = append(j.Needs, strings.ToLower(need.text+need.exact("job").str()))
		}
		if j.Needs = set(j.Needs); n.exact("needs") != nil || n.exact("dependencies") != nil {
			continue
		}
		for k, earlier := range nodes {
			artifacts := earlier.exact("artifacts")
			leaves := artifacts.exact("paths") != nil || artifacts.exact("untracked") != nil || artifacts.exact("reports").exact("dotenv") != nil
			if g.budget--; g.budget > 0 && order[k] < order[i] && leaves {
				j.waits = append(j.waits, strings.ToLower(g.file.jobs[k].ID))
			}
		}
		if g.budget < 0 {
			return
		}
	}
}
