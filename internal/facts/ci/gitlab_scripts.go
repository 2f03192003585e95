package ci

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts"
)

// A gitlabScripts reads all the code of one job: its scripts, and the steps of its "run".
type gitlabScripts struct {
	*gitlabReader
	job       *job
	sh        *shell
	variables *node
}

// A scope is what ${{ }} can name in a step: inputs, and the folder of the function that it is in.
type scope map[string]string

var stepExpression = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{\{\s*(.*?)\s*\}\}`) })

// fill puts in what is known, and makes a shell variable of the rest.
func (s *gitlabScripts) fill(text string, known scope) string {
	return stepExpression().ReplaceAllStringFunc(text, func(block string) string {
		name := strings.Trim(block, "${} \t")
		value, found := known[name]
		if s.budget -= len(value) / bytesPerNode; found && s.budget >= 0 {
			return value
		} else if variable := name[strings.LastIndex(name, ".")+1:]; hasAnyPrefix(name, "env. vars. job.") && !strings.ContainsAny(variable, " ()[]-\"'") {
			return "${" + variable + "}"
		}
		return "${_}"
	})
}

func (g *gitlabReader) readScripts(j *job, n, variables *node) {
	s, known := gitlabScripts{gitlabReader: g, job: j, variables: variables}, scope{"work_dir": "."}
	s.sh = newShell(s.variable)
	for _, f := range n.exact("inputs").entries() {
		known["job.inputs."+f.key] = strings.Join(f.value.exact("default").texts(), " ")
	}
	for _, image := range slices.Concat(n.exact("image").list(), n.exact("services").list()) {
		s.exec(slices.Concat(image.exact("entrypoint").scalars(), image.exact("command").scalars()), known)
	}
	for _, key := range []string{"hooks", "before_script", "script", "after_script"} {
		s.script(key, n.exact(key), known)
	}
	s.steps(n.exact("run"), known, 0)
	j.commands, j.Traits, j.parts["steps"] = s.sh.commands, append(j.Traits, s.sh.traits...), digest(j.steps...)
	for _, f := range variables.entries() {
		value, _ := variableText(variables, f.key)
		if f.key == "CI_DEBUG_TRACE" && value != "false" {
			j.note("unsafe-setting", f.key, f.line)
		}
		for _, name := range variableNames(value) {
			if secretLike(name) && (name == f.key || variables.exact(name) == nil) {
				j.Secrets = append(j.Secrets, name)
			}
		}
	}
	j.Secrets = set(j.Secrets)
}

// variable returns what is known of a variable, and notes one that is a secret.
func (s *gitlabScripts) variable(name string) (word, bool) {
	if value, found := variableText(s.variables, name); found && !strings.Contains(value, "$") {
		return word{text: value}, true
	} else if secretLike(name) && !found {
		s.job.Secrets = append(s.job.Secrets, name)
		return word{"*", []string{"secrets." + name}}, true
	}
	return word{}, false
}

func (s *gitlabScripts) script(key string, lines *node, known scope) {
	for _, line := range lines.scalars() {
		first, name := len(s.sh.commands), ""
		if s.sh.run(s.fill(line.text, known), line.line); len(s.sh.commands) > first {
			name = programName(s.sh.commands[first].words[0])
		}
		for _, other := range cmp.Or(line.filled, &filling{}).others {
			s.sh.run(s.fill(other, known), line.line)
		}
		if sum := shellSum(line.text); sum != shellSum("") {
			s.job.Steps, s.job.steps = append(s.job.Steps, facts.Step{Name: name, Line: line.line}), append(s.job.steps, key+sum)
		}
	}
}

// exec follows a command that no shell splits.
func (s *gitlabScripts) exec(args []*node, known scope) {
	var words []word
	for _, arg := range args {
		words, s.sh.line = append(words, word{text: s.secretsIn(s.fill(arg.text, known))}), arg.line
	}
	s.sh.call(words, nil)
}

// secretsIn notes the secrets that text names, and returns it.
func (s *gitlabScripts) secretsIn(text string) string {
	for _, name := range variableNames(text) {
		s.variable(name)
	}
	return text
}

// steps reads the steps of a job or of a function.
func (s *gitlabScripts) steps(list *node, known scope, depth int) {
	for _, step := range list.list() {
		if !s.spend(step) {
			return
		}
		s.env(step, known)
		s.script("run", step.exact("script"), known)
		given := scope{}
		for _, f := range step.exact("inputs").entries() {
			given["inputs."+f.key] = s.secretsIn(s.fill(strings.Join(f.value.texts(), " "), known))
		}
		ref := cmp.Or(step.exact("func"), step.exact("step"), step.exact("action"))
		name := s.fill(ref.str(), known)
		if git := ref.exact("git"); git != nil {
			name = git.exact("url").str() + "@" + git.exact("rev").str()
		} else if oci := ref.exact("oci"); oci != nil {
			name = oci.exact("registry").str() + "/" + oci.exact("repository").str() + ":" + oci.exact("tag").str()
		}
		switch {
		case name == "" || hasAnyPrefix(name, "builtin:// dist://"):
		case hasAnyPrefix(name, "./ ../"):
			s.function(path.Join(strings.TrimPrefix(known["func_dir"], "*/"), name), given, depth)
		case strings.HasPrefix(name, "*/"):
			s.function(path.Clean(name[2:]), given, depth)
		case !strings.Contains(name, "@") || strings.Contains(name, "@sha256:"):
			s.job.Images = append(s.job.Images, imageUse(name, ref.line))
		case ref == step.exact("action") || strings.Contains(name, "://"):
			s.job.Actions = append(s.job.Actions, actionUse(name, ref.line))
		default:
			s.job.Actions = append(s.job.Actions, actionUse("https://"+name, ref.line))
		}
	}
}

func (s *gitlabScripts) env(n *node, known scope) {
	for _, f := range n.exact("env").entries() {
		if value := s.secretsIn(s.fill(f.value.text, known)); !strings.Contains(value, "$") {
			s.sh.vars[f.key] = word{text: value}
		}
	}
}

// function reads a function of this repository as a part of the job.
func (s *gitlabScripts) function(dir string, given scope, depth int) {
	if depth > maxExtends {
		s.complain(dir, fmt.Errorf("functions call each other in a circle, or more than %d deep", maxExtends))
		return
	}
	names := []string{path.Join(dir, "func.yml"), path.Join(dir, "step.yml")}
	if hasAnySuffix(dir, ".yml .yaml") {
		names, dir = []string{dir}, path.Dir(dir)
	}
	s.job.sources = set(s.job.sources, names)
	for _, name := range names {
		known := scope{"func_dir": "*/" + dir, "step_dir": "*/" + dir, "work_dir": "."}
		for _, document := range s.documents(name) {
			if !s.spend(document) {
				return
			}
			for _, f := range document.get("spec", "inputs").entries() {
				known["inputs."+f.key] = strings.Join(f.value.exact("default").texts(), " ")
			}
			maps.Copy(known, given)
			s.job.parts["functions"] = digest(s.job.parts["functions"], name, document.sum(nil))
			s.env(document, known)
			outer := s.sh.dir
			s.sh.dir = strings.TrimPrefix(s.fill(document.get("exec", "work_dir").str(), known), "*/")
			s.exec(document.get("exec", "command").scalars(), known)
			s.sh.dir = outer
			s.steps(cmp.Or(document.exact("run"), document.exact("steps")), known, depth+1)
		}
	}
}
