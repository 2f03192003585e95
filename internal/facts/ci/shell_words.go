package ci

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (sh *shell) assign(a *syntax.Assign, line int) {
	if a.Array != nil {
		for _, element := range a.Array.Elems {
			sh.expand(element.Value, line)
		}
	}
	if value := sh.expand(a.Value, line); a.Name != nil && a.Value != nil {
		sh.vars[a.Name.Value] = value
	}
}

func (sh *shell) expand(w *syntax.Word, line int) word {
	if w == nil {
		return word{}
	}
	return sh.join(w.Parts, line)
}

func (sh *shell) join(parts []syntax.WordPart, line int) (w word) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			w.add(sh.literal(part.Value))
		case *syntax.SglQuoted:
			w.add(sh.literal(part.Value))
		case *syntax.DblQuoted:
			w.add(sh.join(part.Parts, line))
		case *syntax.ParamExp:
			w.add(sh.parameter(part, line))
		case *syntax.CmdSubst:
			dir := sh.dir
			w.add(word{"*", originsOf(sh.statements(part.Stmts, line))})
			sh.dir = dir
		case *syntax.ProcSubst:
			w.add(word{"*", originsOf(sh.statements(part.Stmts, line))})
		default:
			w.add(word{text: "*"})
		}
	}
	return w
}

func (w *word) add(more word) {
	if len(w.text) < maxWord {
		w.text += more.text
	}
	if len(more.origins) > 0 {
		w.origins = originsOf([]word{*w, more})
	}
}

func originsOf(words []word) (origins []string) {
	for _, w := range words {
		for _, origin := range w.origins {
			if len(origins) < maxOrigins && !slices.Contains(origins, origin) {
				origins = append(origins, origin)
			}
		}
	}
	return origins
}

// literal puts back what is known of the expressions in text.
func (sh *shell) literal(text string) (w word) {
	for {
		before, rest, marked := strings.Cut(text, markOpen)
		if w.add(word{text: before}); !marked {
			return w
		}
		var number string
		number, text, _ = strings.Cut(rest, markClose)
		if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(sh.marks) {
			w.add(sh.marks[i])
		}
	}
}

func (sh *shell) parameter(p *syntax.ParamExp, line int) word {
	if p.Param == nil {
		return word{text: "*"}
	}
	name := p.Param.Value
	value, found := sh.vars[name]
	if !found && sh.outer != nil {
		value, found = sh.outer(name)
	}
	if !found {
		value = word{text: "*"}
		if isAny(name, "GITHUB_ENV GITHUB_PATH") {
			value.text = name
		}
	}
	if !sh.spend(value.text) {
		value.text = "*"
	}
	if p.Exp != nil {
		other := sh.expand(p.Exp.Word, line)
		if !found && (p.Exp.Op == syntax.DefaultUnsetOrNull || p.Exp.Op == syntax.DefaultUnset) && other.text != "" {
			return other
		}
		return word{"*", originsOf([]word{value, other})}
	}
	return value
}

// contents stands for what is in a file.
func (sh *shell) contents(file word) []word {
	return []word{{"*", append([]string{fromFile + file.text}, slices.Concat(file.origins, sh.written[path.Base(file.text)])...)}}
}

func (sh *shell) write(file word, output []word) {
	origins := originsOf(output)
	if !isAny(file.text, "GITHUB_ENV GITHUB_PATH") {
		sh.written[path.Base(file.text)] = origins
	} else if i := slices.IndexFunc(origins, untrusted); i >= 0 {
		sh.note("untrusted-environment", origins[i]+" to "+file.text)
	}
}
