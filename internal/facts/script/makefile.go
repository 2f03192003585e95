package script

import (
	"maps"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

// A Program is a file that jobs run, in parts that can be run apart: make's
// targets and variables, or npm's scripts. The part "" is whatever always counts.
type Program map[string]*Part

// A Part is what one of them does.
type Part struct {
	Effects
	Sum  string   // a digest of its text
	Next []string // the other parts that it needs
}

// DefaultGoal is the part that make runs when it is given no target.
const DefaultGoal = "default goal"

// A makeReader splits a makefile into targets and variables. It evaluates no
// condition, so every branch counts.
type makeReader struct {
	Program
	vars    map[string]string
	recipes map[string][]makeLine // by part
	budget  int                   // bytes left for expanding variables
}

type makeLine struct {
	text   string
	number int
}

// ReadMakefile returns a part for each target and each variable.
func ReadMakefile(code string) Program {
	m := makeReader{Program: Program{}, vars: map[string]string{"MAKE": "make"}, recipes: map[string][]makeLine{}, budget: 4 << 20}
	var rule []string
	lines := joinContinued(code)
	for i := 0; i < len(lines); i++ {
		line := lines[i]
		text, _, _ := strings.Cut(line.text, "#")
		if strings.ContainsAny(text, `\$;`) { // then a # may start no comment
			text = line.text
		}
		fields := strings.Fields(text)
		switch {
		case strings.HasPrefix(line.text, "\t") && rule != nil:
			m.addRecipe(rule, line)
		case len(fields) == 0:
		case fields[0] == "define" && len(fields) > 1:
			var body strings.Builder
			for i++; i < len(lines) && strings.TrimSpace(lines[i].text) != "endef"; i++ {
				body.WriteString(lines[i].text + "\n")
			}
			m.assign(fields[1:2], line.text, body.String())
		case match.Is(fields[0], "ifeq ifneq ifdef ifndef else endif"):
			// Moving a condition changes which lines it covers.
			m.add("", line.text+lines[min(i+1, len(lines)-1)].text)
			m.always("variable " + fields[len(fields)-1])
		case match.Is(fields[0], "include -include sinclude"):
			m.add("", line.text)
			for _, name := range strings.Fields(m.expand(text, 0))[1:] {
				m.part("include").Next = append(m.part("include").Next, name)
				m.always("target " + name) // make brings its own files up to date first
			}
		case len(fields) == 1 && match.Prefix(fields[0], "export .EXPORT_ALL_VARIABLES:") && !strings.Contains(text, "="):
			m.add("", text)
			m.always("variable *")
		default:
			rule = m.statement(line, text)
		}
	}
	if m.readRecipes(); m.budget < 0 { // too tangled to tell its parts apart
		m.part("").Sum = Digest(code)
	}
	return m.Program
}

func joinContinued(code string) (lines []makeLine) {
	var pending strings.Builder
	start := 1
	for i, text := range strings.Split(code+"\n", "\n") {
		body, continued := strings.CutSuffix(text, `\`)
		if pending.WriteString(body); continued {
			pending.WriteString(continuation(pending.String()))
			continue
		}
		lines, start = append(lines, makeLine{pending.String(), start}), i+2
		pending.Reset()
	}
	return lines
}

// continuation returns what a backslash and a line end become. In a recipe the shell gets them.
func continuation(line string) string {
	if strings.HasPrefix(line, "\t") || strings.Contains(line[:min(len(line), MaxWord)], ";") {
		return "\\\n"
	}
	return " "
}

// always makes a part count whatever the goal.
func (m *makeReader) always(name string) { m.part("").Next = append(m.part("").Next, name) }

// runsWhenRead reports whether text can act while the makefile is being read.
func runsWhenRead(text string) bool {
	return match.Part(strings.ReplaceAll(text, "{", "("), "$(shell $(eval $(file $(call $(guile")
}

func (m *makeReader) part(name string) *Part {
	if m.Program[name] == nil {
		m.Program[name] = &Part{}
	}
	return m.Program[name]
}

// add makes text count towards a part, along with the variables that it names.
func (m *makeReader) add(name, text string) {
	p := m.part(name)
	if m.budget -= len(text); m.budget < 0 {
		return
	}
	p.Sum = Digest(p.Sum, strings.TrimSpace(text))
	for _, after := range strings.Split(strings.ReplaceAll(text, "$(call ", "$("), "$")[1:] {
		after = strings.TrimLeft(after, "({")
		if end := strings.IndexAny(after, ")}:, \"/"); end > 0 {
			p.Next = append(p.Next, "variable "+after[:end])
		} else if end < 0 && after != "" { // a one-letter name, or one that another variable completes
			p.Next = append(p.Next, "variable "+after[:1], "variable "+after+"*")
		}
		if code, runs := strings.CutPrefix(after, "shell "); runs {
			code, _, _ = strings.Cut(code, ")")
			m.recipes[name] = append(m.recipes[name], makeLine{text: code})
		}
	}
}

// statement reads an assignment or a rule, and returns the rule's targets.
func (m *makeReader) statement(line makeLine, text string) (rule []string) {
	i := separator(text)
	if i < 0 {
		m.add("", line.text)
		return nil
	}
	if rest := strings.TrimLeft(text[i:], ":"); strings.HasPrefix(rest, "=") {
		m.assign(strings.Fields(strings.TrimRight(text[:i], "+?! \t")), text[:len(text)-len(rest)], strings.TrimSpace(rest[1:]))
		return nil
	}
	needs, recipe, _ := strings.Cut(strings.TrimLeft(text[i:], ":"), ";")
	if runsWhenRead(text[:i]+needs) || strings.Contains(needs, "!=") { // expanded even if it is never made
		m.add("", text)
	}
	for _, target := range strings.Fields(m.expand(text[:i], 0)) {
		name := "target " + strings.ReplaceAll(target, "%", "*")
		if target == ".PHONY" {
			continue
		} else if target == strings.ToUpper(target) && strings.HasPrefix(target, ".") || match.Is(target, "Makefile makefile GNUmakefile") {
			name = ""
		} else if m.Program[DefaultGoal] == nil {
			m.Program[DefaultGoal] = &Part{Sum: name, Next: []string{name}}
		}
		if m.add(name, text); m.budget < 0 {
			return nil
		}
		for _, need := range strings.Fields(m.expand(needs, 0)) {
			m.part(name).Next = append(m.part(name).Next, "target "+need)
		}
		rule = append(rule, name)
	}
	m.addRecipe(rule, makeLine{recipe, line.number})
	return append([]string{}, rule...)
}

// assign reads a variable. Its name is the last of words, after such as export.
func (m *makeReader) assign(words []string, head, value string) {
	name := strings.Join(words[max(0, len(words)-1):], "")
	m.vars[name] = value
	m.add("variable "+name, strings.Join(strings.Fields(head), " ")+"="+value)
	// These act on every recipe, or run a command.
	if len(words) != 1 || strings.HasPrefix(name, ".") || match.Part(head, "$ !") || runsWhenRead(value) ||
		match.Is(name, "SHELL PATH HOME MAKE MAKEFLAGS MAKEFILES VPATH") {
		m.always("variable " + name)
	}
}

// separator finds the first colon or equals sign outside brackets.
func separator(text string) int {
	depth := 0
	for i, r := range text {
		switch {
		case r == '(' || r == '{':
			depth++
		case r == ')' || r == '}':
			depth--
		case depth == 0 && (r == ':' || r == '='):
			return i
		}
	}
	return -1
}

func (m *makeReader) addRecipe(rule []string, line makeLine) {
	line.text = strings.TrimLeft(line.text, "\t @+")
	if line.text == "" || strings.HasPrefix(line.text, "#") && !strings.ContainsAny(line.text, "$\n") {
		return
	}
	for _, name := range rule {
		if m.add(name, line.text); m.budget < 0 {
			return
		}
		m.recipes[name] = append(m.recipes[name], makeLine{strings.TrimLeft(line.text, "-@"), line.number})
	}
}

func (m *makeReader) readRecipes() {
	for _, name := range slices.Sorted(maps.Keys(m.recipes)) {
		sh := NewShell(nil)
		for _, line := range m.recipes[name] {
			sh.Dir = ""
			sh.Run(strings.ReplaceAll(m.expand(line.text, 0), "\x00", "$"), line.number)
		}
		m.part(name).Effects = sh.Effects
	}
}

// expand puts in the variables that are known, and a * for the rest. It gives
// a dollar sign that is meant for the shell as a NUL.
func (m *makeReader) expand(text string, depth int) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		if out.WriteString(before); !found || after == "" {
			return out.String()
		}
		end := 1
		if after[0] == '(' || after[0] == '{' {
			end = closing(after)
		}
		value, known := m.vars[strings.Trim(after[:end], "(){}")]
		switch m.budget -= len(value); {
		case after[0] == '$':
			out.WriteString("\x00")
		case known && depth < 2*maxNesting && m.budget > 0:
			out.WriteString(m.expand(value, depth+1))
		case strings.HasPrefix(after[1:], "addprefix ") && strings.Contains(after[:end], ",") && depth < 2*maxNesting:
			prefix, _, _ := strings.Cut(after[len("(addprefix "):end], ",")
			out.WriteString(strings.TrimSpace(m.expand(prefix, depth+1)) + "*")
		default:
			out.WriteString("*")
		}
		text = after[end:]
	}
}

// closing returns the length of the bracketed text that s starts with.
func closing(s string) int {
	depth := 0
	for i, r := range s {
		switch r {
		case '(', '{':
			depth++
		case ')', '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return len(s)
}
