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
	commits, held, denied int
	byRule                map[string]int
}

// Add counts one commit's decision.
func (t *Tally) Add(decision facts.Decision) {
	if t.commits++; t.byRule == nil {
		t.byRule = map[string]int{}
	}
	switch decision.Verdict {
	case facts.Hold:
		t.held++
	case facts.Deny:
		t.denied++
	}
	seen := map[string]bool{}
	for _, finding := range decision.Findings {
		if !seen[finding.Rule] {
			seen[finding.Rule] = true
			t.byRule[finding.Rule]++
		}
	}
}

// Print writes the hold rate, and for each rule the commits that it stopped.
func (t *Tally) Print(out io.Writer) error {
	share := func(n int) float64 { return 100 * float64(n) / float64(max(1, t.commits)) }
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s: %d allowed, %d held (%.1f%%), %d denied (%.1f%%)\n",
		text.Count(t.commits, "commit"), t.commits-t.held-t.denied, t.held, share(t.held), t.denied, share(t.denied))
	for _, rule := range slices.SortedFunc(maps.Keys(t.byRule), func(a, b string) int {
		return cmp.Or(t.byRule[b]-t.byRule[a], cmp.Compare(a, b))
	}) {
		fmt.Fprintf(table, "  %s\t%d\t%.1f%%\n", text.Line(rule), t.byRule[rule], share(t.byRule[rule]))
	}
	return table.Flush()
}
