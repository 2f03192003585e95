package check

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// A Tally counts the verdicts of a history. The zero Tally is ready to use.
type Tally struct {
	commits, held, denied, atPush int
	byRule, pushByRule            map[string]int
}

// Add counts one commit's decision.
func (t *Tally) Add(decision facts.Decision) {
	if t.commits++; t.byRule == nil {
		t.byRule, t.pushByRule = map[string]int{}, map[string]int{}
	}
	switch decision.Verdict {
	case facts.Hold:
		t.held++
	case facts.Deny:
		t.denied++
	}
	early := map[string]bool{} // by rule
	for _, finding := range decision.Findings {
		early[finding.Rule] = early[finding.Rule] || finding.When != facts.AtMerge || finding.Verdict == facts.Deny
	}
	stopped := 0
	for rule, atPush := range early {
		if t.byRule[rule]++; atPush {
			t.pushByRule[rule]++
			stopped = 1
		}
	}
	t.atPush += stopped
}

// Print writes the hold rate, the rate where merges are guarded, and for each rule the commits that it stopped.
func (t *Tally) Print(out io.Writer) error {
	share := func(n int) float64 { return 100 * float64(n) / float64(max(1, t.commits)) }
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s: %d allowed, %d held (%.1f%%), %d denied (%.1f%%)\n",
		text.Count(t.commits, "commit"), t.commits-t.held-t.denied, t.held, share(t.held), t.denied, share(t.denied))
	if stopped := t.held + t.denied; stopped > 0 {
		fmt.Fprintf(table, "%d (%.1f%%) cannot wait for their merge, and %d (%.1f%%) can\n", t.atPush, share(t.atPush), stopped-t.atPush, share(stopped-t.atPush))
	}
	for _, rule := range slices.SortedFunc(maps.Keys(t.byRule), func(a, b string) int {
		return cmp.Or(t.byRule[b]-t.byRule[a], cmp.Compare(a, b))
	}) {
		fmt.Fprintf(table, "  %s\t%d\t%.1f%%\t%d at the push\n", text.Line(rule), t.byRule[rule], share(t.byRule[rule]), t.pushByRule[rule])
	}
	return table.Flush()
}
