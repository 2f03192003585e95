package ci

import (
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

const stepKeys = `id if name uses run working-directory shell with env continue-on-error timeout-minutes
	parallel background wait wait-all cancel`

func (r *jobReader) readSteps(steps *node) {
	for _, step := range steps.list() {
		if !r.spend(1 + len(r.Runners)) {
			return
		}
		firstTrait, firstCall := len(r.Traits), len(r.calls)
		r.readStep(step)
		condition, guards := r.readCondition(step, firstTrait)
		if guards {
			markGuarded(r.Traits[firstTrait:], r.calls[firstCall:])
		}
		r.steps[len(r.steps)-1] += condition
		r.readSteps(step.get("parallel"))
		if step.get("parallel") != nil {
			r.steps[len(r.steps)-1] += "end"
		}
	}
	r.parts["steps"] = digest(r.steps...)
}

// markGuarded lowers the traits of a step that has a condition, since an outsider may be unable to start it.
func markGuarded(traits []facts.Trait, calls []call) {
	for i, trait := range traits {
		switch trait.Kind {
		case "untrusted-script":
			traits[i].Kind = "untrusted-code"
		case "runs-head":
			traits[i].Kind = "checks-out-head"
		}
	}
	for i := range calls {
		calls[i].guarded = true
	}
}

func (r *jobReader) readStep(step *node) {
	r.readEnv(step.get("env"))
	first := len(r.commands)
	name := r.readUses(step)
	sums := []string{name, step.text}
	for _, f := range step.fields {
		if !match.Is(f.key, stepKeys) {
			r.note("unknown-key", f.key, f.line)
		}
		switch f.key {
		case "name", "timeout-minutes", "uses", "if":
		case "parallel":
			sums = append(sums, f.key)
		case "run":
			sums = append(sums, r.scriptSum(step))
		case "with":
			sums = append(sums, settingsOf(f.value)...)
		default:
			sums = append(sums, digest(f.key, f.value.sum(canonical)))
		}
	}
	if run := step.get("run"); run != nil {
		r.readScript(step, run)
		r.noteExpansions(step, run)
	}
	if shell := step.get("shell"); strings.Contains(shell.str(), "{0}") {
		r.readScript(step, shell)
	}
	knowsHead := slices.ContainsFunc(r.originsIn(step, step.get("run").str()), namesHead)
	for _, c := range r.commands[first:] {
		r.observe(step, c, knowsHead)
		if name == "" {
			name = script.ProgramName(c.Words[0])
		}
	}
	r.Steps, r.steps = append(r.Steps, facts.Step{Name: name, Line: step.line}), append(r.steps, digest(set(sums)...))
}

// settingsOf returns a digest for each input of a step, whose names ignore case.
func settingsOf(with *node) []string {
	sums := []string{digest("with", canonical(with.text))}
	for _, f := range with.fields {
		sums = append(sums, digest("with", strings.ToLower(f.key), f.value.sum(canonical)))
	}
	return sums
}

// setting returns how a step runs scripts, by its own key or the defaults.
func (r *jobReader) setting(step *node, key string) string {
	for _, n := range []*node{step.get(key), r.node.get("defaults", "run", key), r.workflow.get("defaults", "run", key)} {
		if !n.empty() && r.spend(n.weight) {
			return n.text
		}
	}
	return ""
}

// scriptSum is a digest of a step's script, without comments if a POSIX shell runs it.
func (r *jobReader) scriptSum(step *node) string {
	run, shell := step.get("run"), r.setting(step, "shell")
	unix := !slices.ContainsFunc(r.Runners, func(m facts.Runner) bool { return !match.Prefix(m.Label, "ubuntu macos") })
	if posix := match.Is(shell, "bash sh") || shell == "" && unix; !posix || run.text == "" || strings.Contains(run.text, script.MarkOpen) {
		return digest("run", run.sum(func(s string) string { return strings.TrimSpace(canonical(s)) }))
	}
	t := parseTemplate(run.text)
	sums := []string{script.Sum(t.marked(0))}
	for _, e := range t.expressions { // even one in a comment can become code
		sums = append(sums, e.String())
	}
	return digest(sums...)
}

// marked returns the text with each expression replaced by a mark, numbered from first.
func (t template) marked(first int) string {
	var code strings.Builder
	for i := range t.expressions {
		code.WriteString(t.texts[i] + script.MarkOpen + strconv.Itoa(first+i) + script.MarkClose)
	}
	return code.String() + t.texts[len(t.expressions)]
}

// variable returns the value that the step's, the job's or the workflow's env gives a name.
func (r *jobReader) variable(step *node, name string) *node {
	for _, scope := range []*node{step, r.node, r.workflow} {
		if value := scope.get("env", name); value != nil && r.spend(value.weight) {
			return value
		}
	}
	return nil
}

// origins returns the contexts whose values an expression can give, also by way of env.
func (r *jobReader) origins(step *node, e expression) []string {
	names := e.values()
	for i := 0; i < len(names) && i < script.MaxOrigins; i++ {
		if name, ok := strings.CutPrefix(names[i], "env."); ok {
			names = append(names, values(r.variable(step, name).str())...)
		}
	}
	return names
}

func (r *jobReader) originsIn(step *node, s string) (names []string) {
	for _, e := range parseTemplate(s).expressions {
		names = append(names, r.origins(step, e)...)
	}
	return names
}

// wordFor returns what is known of an expression's value.
func (r *jobReader) wordFor(step *node, e expression) script.Word {
	w := script.Word{Text: "*", Origins: r.origins(step, e)}
	name := e.String()
	if variable, ok := strings.CutPrefix(name, "env."); ok {
		if value := r.variable(step, variable).str(); value != "" && !strings.Contains(value, "${{") {
			w.Text = value
		}
	} else if name == "github.action_path" {
		w.Text = "*/" + r.home
	}
	return w
}

// wordOf is wordFor for text with expressions in it.
func (r *jobReader) wordOf(step *node, s string) (w script.Word) {
	t := parseTemplate(s)
	for i, e := range t.expressions {
		w.Add(script.Word{Text: t.texts[i]})
		w.Add(r.wordFor(step, e))
	}
	w.Add(script.Word{Text: t.texts[len(t.expressions)]})
	return w
}

func (r *jobReader) readScript(step, code *node) {
	sh := script.NewShell(func(name string) (script.Word, bool) {
		switch name {
		case "GITHUB_ACTION_PATH":
			return script.Word{Text: "*/" + r.home}, true
		case "GITHUB_HEAD_REF":
			return script.Word{Text: "*", Origins: []string{"github.head_ref"}}, true
		}
		value := r.variable(step, name)
		return r.wordOf(step, value.str()), value != nil
	})
	if r.written == nil {
		r.written = sh.Written
	}
	sh.Written, sh.Dir = r.written, r.wordOf(step, r.setting(step, "working-directory")).Text
	t := parseTemplate(code.text)
	for _, e := range t.expressions {
		sh.Marks = append(sh.Marks, r.wordFor(step, e))
	}
	line := code.line
	if strings.Contains(code.text, "\n") { // a block starts below its key
		line++
	}
	sh.Run(t.marked(0), line)
	for _, e := range t.expressions { // a matrix can hold whole commands
		for _, option := range r.options(e) {
			if strings.ContainsAny(option, " /") && r.spend(len(option)) {
				sh.Run(option, line)
			}
		}
	}
	r.noteOutputs(step, sh.Outputs)
	r.commands, r.Traits = append(r.commands, sh.Commands...), append(r.Traits, sh.Traits...)
}

// noteExpansions notes what the runner pastes into code before the code is parsed.
func (r *jobReader) noteExpansions(step, code *node) {
	names := r.originsIn(step, code.text)
	r.noteAllSecrets(names, code.line)
	for _, name := range set(names) {
		if script.Untrusted(name) {
			r.note("untrusted-script", name, code.line)
		} else if match.Prefix(name, "steps. needs. matrix.") {
			r.pasted = append(r.pasted, input{name, code.line})
		} else if name, ok := strings.CutPrefix(name, "inputs."); ok {
			r.inputs = append(r.inputs, input{name, code.line})
		}
	}
}

// observe notes what a command means, given the steps before it.
func (r *jobReader) observe(step *node, c script.Command, knowsHead bool) {
	if r.head && c.Builds() {
		r.note("runs-head", script.ProgramName(c.Words[0]), c.Line)
		r.head = false
	}
	checkout := len(c.Words) > 1 && c.Words[0] == "git" && match.Is(c.Words[1], "checkout switch merge reset")
	if c.FetchesHead() || checkout && knowsHead {
		r.head = true
		r.note("checks-out-head", "", c.Line)
	}
	if name := script.ProgramName(c.Words[0]); match.Is(name, agentPrograms) {
		r.noteAgent(step, name)
	}
}

// namesHead reports whether a context selects the code of a pull request.
func namesHead(name string) bool {
	return name == "github.head_ref" || strings.HasPrefix(name, "github.event.") &&
		match.Suffix(name, ".head.sha .head.ref .head.repo.full_name .merge_commit_sha .head_sha .head_branch .head_commit.id .head_repository.full_name")
}

func (r *jobReader) noteAgent(step *node, agent string) {
	if !r.spend(step.weight) {
		return
	}
	reads := len(r.Outsiders) > 0 // such agents fetch the event's text themselves
	for _, text := range step.texts() {
		reads = reads || slices.ContainsFunc(r.originsIn(step, text), script.Untrusted)
	}
	if reads {
		r.note("agent-reads-outsider", agent, step.line)
	}
}

// runs notes that the job runs or obeys a file.
func (j *job) runs(name string, line int) {
	j.commands = append(j.commands, script.Command{Words: []string{script.RunsFile, name}, Line: line})
}

// loads notes what a variable of the job makes its programs run.
func (j *job) loads(variable, value string, line int) {
	for _, c := range script.Loaded(variable, value) {
		c.Line = line
		j.commands = append(j.commands, c)
	}
}
