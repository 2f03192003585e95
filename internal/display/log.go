package display

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// Entry returns a log entry as one safe line.
func Entry(e *ledger.Entry) string {
	words := []string{e.Time.Local().Format(time.DateTime), fmt.Sprintf("%-8.8s", cmp.Or(e.Action, "-")), fmt.Sprintf("%-9s", e.Event)}
	add := func(format string, value string) {
		if value != "" {
			words = append(words, fmt.Sprintf(format, value))
		}
	}
	add("%s", e.Actor)
	add("%s", string(e.Target))
	if e.Repo != e.Target {
		add("in %s", string(e.Repo))
	}
	add("[%s]", strings.Join(slices.DeleteFunc(append([]string{string(e.Verdict)}, e.Rules...), func(s string) bool { return s == "" }), " "))
	add("by %s", e.By)
	add("(%s)", e.Reason)
	return text.Line(strings.Join(words, " "))
}

// An Audit sums up what audit mode has seen. The zero Audit is ready to use.
type Audit struct {
	verdicts map[facts.Verdict]int
	rules    map[string]int
}

// Add counts an entry, if audit mode wrote it.
func (a *Audit) Add(e *ledger.Entry) {
	if e.Event != ledger.Observed {
		return
	}
	if a.verdicts == nil {
		a.verdicts, a.rules = map[facts.Verdict]int{}, map[string]int{}
	}
	a.verdicts[e.Verdict]++
	for _, rule := range e.Rules {
		a.rules[rule]++
	}
}

// String returns the sum as lines, or nothing if no entry counted.
func (a *Audit) String() string {
	if a.verdicts == nil {
		return ""
	}
	held, denied := a.verdicts[facts.Hold], a.verdicts[facts.Deny]
	sum := fmt.Sprintf("\nof %s judged without enforcing, %d would have been held and %d denied\n", text.Count(a.verdicts[facts.Allow]+held+denied, "update"), held, denied)
	for _, rule := range slices.SortedFunc(maps.Keys(a.rules), func(x, y string) int { return cmp.Or(a.rules[y]-a.rules[x], cmp.Compare(x, y)) }) {
		sum += fmt.Sprintf("%6d  %s\n", a.rules[rule], text.Line(rule))
	}
	return sum
}
