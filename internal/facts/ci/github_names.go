package ci

import (
	"regexp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
)

var matrixValue = regexp.MustCompile(`(?i)^matrix(\.[\w-]+)+$`)

// readName notes a job whose name can be that of escrow's check, since a forge
// knows a required check by its name alone. A called job's name has its caller's in front.
func (r *jobReader) readName() {
	name := r.node.get("name")
	if name.empty() || !slices.ContainsFunc(r.Triggers, func(t facts.Trigger) bool { return t.Event != "workflow_call" }) {
		return
	}
	t, fromMatrix := parseTemplate(strings.TrimSpace(name.text)), "(?:"
	matrix := r.node.get("strategy")
	if matrix.isMap() {
		matrix = matrix.get("matrix")
	}
	for _, value := range matrix.texts() {
		if strings.Contains(value, "${{") {
			fromMatrix = "(?:.*"
			break
		} else if value = strings.ToLower(strings.TrimSpace(value)); strings.Contains(facts.MergeCheck, value) {
			fromMatrix += "|" + regexp.QuoteMeta(value)
		}
	}
	form := regexp.QuoteMeta(t.texts[0])
	for i, e := range t.expressions {
		literals, plain := e.literals()
		if plain && !slices.ContainsFunc(e.values(), func(name string) bool { return !matrixValue.MatchString(name) }) {
			form += fromMatrix
			for _, literal := range literals {
				form += "|" + regexp.QuoteMeta(strings.TrimSpace(literal))
			}
			form += ")"
		} else {
			form += ".*"
		}
		form += regexp.QuoteMeta(t.texts[i+1])
	}
	if fits, err := regexp.MatchString("(?i)^ *"+strings.ReplaceAll(form, " ", " ?")+" *$", facts.MergeCheck); fits || err != nil {
		r.note("poses-as-check", "", name.line)
	}
}
