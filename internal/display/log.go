package display

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/ledger/search"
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

// Audit returns what audit mode has seen as lines, or nothing if it has seen nothing.
func Audit(a *search.Audit) string {
	if len(a.Verdicts) == 0 {
		return ""
	}
	var out strings.Builder
	held, denied := a.Verdicts[facts.Hold], a.Verdicts[facts.Deny]
	fmt.Fprintf(&out, "of %s judged without enforcing, %d would have been held and %d denied\n", text.Count(a.Verdicts[facts.Allow]+held+denied, "update"), held, denied)
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HELD\tDENIED\tRULE\tREPOSITORY")
	for _, row := range a.Rows() {
		fmt.Fprintf(table, "%d\t%d\t%s\t%s\n", row.Held, row.Denied, text.Line(row.Rule), text.Line(row.Repo))
	}
	_ = table.Flush() // a Builder takes everything
	return out.String()
}
