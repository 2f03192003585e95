package search

import (
	"cmp"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// An Audit sums up what audit mode has seen. The zero Audit is ready to use.
type Audit struct {
	Verdicts map[facts.Verdict]int
	rows     map[Row]Row // by rule and repository alone
}

// A Row counts the updates of one repository in which a rule fired, by what would have become of them.
type Row struct {
	Rule   string   `json:"rule"`
	Repo   text.Raw `json:"repo"`
	Held   int      `json:"held"`
	Denied int      `json:"denied"`
}

// Add counts an entry, if audit mode wrote it.
func (a *Audit) Add(e *ledger.Entry) {
	if e.Event != ledger.Observed {
		return
	}
	if a.rows == nil {
		a.Verdicts, a.rows = map[facts.Verdict]int{}, map[Row]Row{}
	}
	a.Verdicts[e.Verdict]++
	for _, rule := range e.Rules {
		key := Row{Rule: rule, Repo: e.Repo}
		row := cmp.Or(a.rows[key], key)
		if e.Verdict == facts.Deny {
			row.Denied++
		} else {
			row.Held++
		}
		a.rows[key] = row
	}
}

// Rows returns the counts, the largest first.
func (a *Audit) Rows() []Row {
	rows := make([]Row, 0, len(a.rows))
	for _, row := range a.rows {
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(x, y Row) int {
		return cmp.Or(y.Held+y.Denied-x.Held-x.Denied, cmp.Compare(x.Rule, y.Rule), cmp.Compare(x.Repo, y.Repo))
	})
	return rows
}
