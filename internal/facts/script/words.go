package script

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/git-escrow/internal/facts/match"
)

func (sh *Shell) assign(a *syntax.Assign, line int) {
	if a.Array != nil {
		for _, element := range a.Array.Elems {
			sh.expand(element.Value, line)
		}
	}
	if value := sh.expand(a.Value, line); a.Name != nil && a.Value != nil {
		sh.Vars[a.Name.Value] = value
		sh.load(a.Name.Value, value.Text)
	}
}

func (sh *Shell) expand(w *syntax.Word, line int) Word {
	if w == nil {
		return Word{}
	}
	return sh.join(w.Parts, line)
}

func (sh *Shell) join(parts []syntax.WordPart, line int) (w Word) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			w.Add(sh.literal(part.Value))
		case *syntax.SglQuoted:
			w.Add(sh.literal(part.Value))
		case *syntax.DblQuoted:
			w.Add(sh.join(part.Parts, line))
		case *syntax.ParamExp:
			w.Add(sh.parameter(part, line))
		case *syntax.CmdSubst:
			dir := sh.Dir
			w.Add(Word{"*", originsOf(sh.statements(part.Stmts, line))})
			sh.Dir = dir
		case *syntax.ProcSubst:
			w.Add(Word{"*", originsOf(sh.statements(part.Stmts, line))})
		default:
			w.Add(Word{Text: "*"})
		}
	}
	return w
}

func (w *Word) Add(more Word) {
	if len(w.Text) < MaxWord {
		w.Text += more.Text
	}
	if len(more.Origins) > 0 {
		w.Origins = originsOf([]Word{*w, more})
	}
}

func originsOf(words []Word) (origins []string) {
	for _, w := range words {
		for _, origin := range w.Origins {
			if len(origins) < MaxOrigins && !slices.Contains(origins, origin) {
				origins = append(origins, origin)
			}
		}
	}
	return origins
}

// literal puts back what is known of the expressions in text.
func (sh *Shell) literal(text string) (w Word) {
	for {
		before, rest, marked := strings.Cut(text, MarkOpen)
		if w.Add(Word{Text: before}); !marked {
			return w
		}
		var number string
		number, text, _ = strings.Cut(rest, MarkClose)
		if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(sh.Marks) {
			w.Add(sh.Marks[i])
		}
	}
}

func (sh *Shell) parameter(p *syntax.ParamExp, line int) Word {
	if p.Param == nil {
		return Word{Text: "*"}
	}
	name := p.Param.Value
	value, found := sh.Vars[name]
	if !found && sh.outer != nil {
		value, found = sh.outer(name)
	}
	if !found {
		value = Word{Text: "*"}
		if match.Is(name, "GITHUB_ENV GITHUB_PATH GITHUB_OUTPUT") {
			value.Text = name
		}
	}
	if !sh.spend(value.Text) {
		value.Text = "*"
	}
	if p.Exp != nil {
		other := sh.expand(p.Exp.Word, line)
		if !found && (p.Exp.Op == syntax.DefaultUnsetOrNull || p.Exp.Op == syntax.DefaultUnset) && other.Text != "" {
			return other
		}
		return Word{"*", originsOf([]Word{value, other})}
	}
	return value
}

// contents stands for what is in a file.
func (sh *Shell) contents(file Word) []Word {
	return []Word{{"*", append([]string{fromFile + file.Text}, slices.Concat(file.Origins, sh.Written[path.Base(file.Text)])...)}}
}

func (sh *Shell) write(file Word, output []Word) {
	origins := originsOf(output)
	for _, line := range output {
		if variable, value, _ := strings.Cut(line.Text, "="); file.Text == "GITHUB_ENV" {
			sh.load(variable, value)
		} else if file.Text == "GITHUB_PATH" {
			sh.load("PATH", line.Text)
		}
	}
	if file.Text == "GITHUB_OUTPUT" {
		sh.setOutputs(output)
	} else if !match.Is(file.Text, "GITHUB_ENV GITHUB_PATH") {
		sh.Written[path.Base(file.Text)] = origins
	} else if i := slices.IndexFunc(origins, Untrusted); i >= 0 {
		sh.note("untrusted-environment", origins[i]+" to "+file.Text)
	}
}

func (sh *Shell) setOutputs(lines []Word) {
	for _, line := range lines {
		name, _, found := strings.Cut(strings.ToLower(line.Text), "=")
		if !found || strings.ContainsAny(name, "* ") {
			name = "*"
		}
		sh.Outputs[name] = originsOf([]Word{{Origins: sh.Outputs[name]}, line})
	}
}
