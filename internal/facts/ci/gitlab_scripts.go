package ci

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

// A gitlabScripts reads all the code of one job: its scripts, and the steps of its "run".
type gitlabScripts struct {
	*gitlabReader
	job       *job
	sh        *script.Shell
	variables *node
}

// A scope is what ${{ }} can name in a step: inputs, and the folder of the function that it is in.
type scope map[string]string

var stepExpression = match.Regexp(`\$\{\{\s*(.*?)\s*\}\}`)

// fill puts in what is known, and makes a shell variable of the rest.
func (s *gitlabScripts) fill(text string, known scope) string {
	return stepExpression().ReplaceAllStringFunc(text, func(block string) string {
		name := strings.Trim(block, "${} \t")
		value, found := known[name]
		if s.budget -= len(value) / bytesPerNode; found && s.budget >= 0 {
			return value
		} else if variable := name[strings.LastIndex(name, ".")+1:]; match.Prefix(name, "env. vars. job.") && !strings.ContainsAny(variable, " ()[]-\"'") {
			return "${" + variable + "}"
		}
		return "${_}"
	})
}

func (g *gitlabReader) readScripts(j *job, n, variables *node) {
	s, known := gitlabScripts{gitlabReader: g, job: j, variables: variables}, scope{"work_dir": "."}
	s.sh = script.NewShell(s.variable)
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
	j.commands, j.Traits, j.parts["steps"] = s.sh.Commands, append(j.Traits, s.sh.Traits...), digest(j.steps...)
	for _, f := range variables.entries() {
		value, _ := variableText(variables, f.key)
		j.loads(f.key, strings.ReplaceAll(value, "$CI_PROJECT_DIR", "*"), f.line)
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
func (s *gitlabScripts) variable(name string) (script.Word, bool) {
	if value, found := variableText(s.variables, name); found && !strings.Contains(value, "$") {
		return script.Word{Text: value}, true
	} else if secretLike(name) && !found {
		s.job.Secrets = append(s.job.Secrets, name)
		return script.Word{Text: "*", Origins: []string{"secrets." + name}}, true
	}
	return script.Word{}, false
}

func (s *gitlabScripts) script(key string, lines *node, known scope) {
	for _, line := range lines.scalars() {
		first, name := len(s.sh.Commands), ""
		if s.sh.Run(s.fill(line.text, known), line.line); len(s.sh.Commands) > first {
			name = script.ProgramName(s.sh.Commands[first].Words[0])
		}
		for _, other := range cmp.Or(line.filled, &filling{}).others {
			s.sh.Run(s.fill(other, known), line.line)
		}
		if sum := script.Sum(line.text); sum != script.Sum("") {
			s.job.Steps, s.job.steps = append(s.job.Steps, facts.Step{Name: name, Line: line.line}), append(s.job.steps, key+sum)
		}
	}
}

// exec follows a command that no shell splits.
func (s *gitlabScripts) exec(args []*node, known scope) {
	var words []script.Word
	for _, arg := range args {
		words, s.sh.Line = append(words, script.Word{Text: s.secretsIn(s.fill(arg.text, known))}), arg.line
	}
	s.sh.Call(words, nil)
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
		case name == "" || match.Prefix(name, "builtin:// dist://"):
		case match.Prefix(name, "./ ../"):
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
			s.sh.Vars[f.key] = script.Word{Text: value}
		}
	}
}

// function reads a function of this repository as a part of the job.
func (s *gitlabScripts) function(dir string, given scope, depth int) {
	if depth > maxExtends {
		s.noteProblem(dir, fmt.Errorf("functions call each other in a circle, or more than %d deep", maxExtends))
		return
	}
	names := []string{path.Join(dir, "func.yml"), path.Join(dir, "step.yml")}
	if match.Suffix(dir, ".yml .yaml") {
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
			outer := s.sh.Dir
			s.sh.Dir = strings.TrimPrefix(s.fill(document.get("exec", "work_dir").str(), known), "*/")
			s.exec(document.get("exec", "command").scalars(), known)
			s.sh.Dir = outer
			s.steps(cmp.Or(document.exact("run"), document.exact("steps")), known, depth+1)
		}
	}
}
