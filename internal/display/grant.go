package display

import (
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// RememberQuestion is Question with what grants would add. An empty span means none.
func RememberQuestion(unit []*ledger.Record, span approvers.Span) string {
	names := boundary.Scopes(unit)
	if span == "" || len(names) == 0 {
		return Question(unit)
	}
	return fmt.Sprintf("%s, and let %s pass from now on in this %s?", strings.TrimSuffix(Question(unit), "?"), text.Line(strings.Join(names, " and ")), span)
}

// Grant says what a grant covers, and where.
func Grant(p attest.Pass) string {
	if p.State != "" {
		return text.Line(fmt.Sprintf("%s in task %.8s", p.Target, p.State))
	}
	return text.Line(fmt.Sprintf("%s in %s", p.Target, p.Repo))
}

// Granted tells a person of their new grant for a unit, and of the rules that it does not answer.
func Granted(p attest.Pass, unit []*ledger.Record) string {
	var rules []string
	for _, r := range unit {
		for _, f := range r.Findings {
			if r.Scope.Name == string(p.Target) && !r.Scope.Answers(f) && !slices.Contains(rules, f.Rule) {
				rules = append(rules, f.Rule)
			}
		}
	}
	said := "remembered: " + Grant(p)
	if len(rules) > 0 {
		said += ", but not for what is held under " + text.Line(strings.Join(rules, " or "))
	}
	return fmt.Sprintf("%s; \"git escrow revoke pass %.8s\" ends that", said, p.Nonce)
}
