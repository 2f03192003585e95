package display

import (
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// Explain tells an action's proposer what became of it: the state, then each
// rule and place, then the next step. Place names the real target, such as
// "origin". The lines are safe to print. The first starts with "escrow: ".
func Explain(r *ledger.Record, place string) []string {
	id, place := r.Short(), text.Line(place)
	var head, next string
	switch r.State {
	case ledger.Released:
		return []string{fmt.Sprintf("escrow: released as %s", id)}
	case ledger.Admitted:
		return []string{fmt.Sprintf("escrow: admitted as %s; it is on its way to %s", id, place)}
	case ledger.Held:
		head = fmt.Sprintf("held as %s; nothing has reached %s yet", id, place)
		next = "it lands by itself once a person runs: git escrow approve " + id
		if r.Kind == facts.KindFiles && r.Reason != "" {
			next = "" // approval alone would fail, and the reason gives the ways on
		}
	case ledger.Denied:
		head = fmt.Sprintf("denied as %s; nothing has reached %s", id, place)
		next = "a denial cannot be approved: take out what is named above, and try again"
	case ledger.Failed:
		head = fmt.Sprintf("failed as %s; it has not reached %s", id, place)
		next = "it is kept; once the cause is gone, try again, or a person runs: git escrow approve " + id
	case ledger.Unknown:
		head = fmt.Sprintf("sent as %s; whether it reached %s is not known", id, place)
		next = "it is not sent again until that is known, or a person runs: git escrow approve " + id
	default:
		head = fmt.Sprintf("%s is %s; it has not reached %s", id, r.State, place)
	}
	lines := []string{"escrow: " + head}
	if r.State == ledger.Held || r.State == ledger.Denied {
		found, advice := explainFindings(r)
		if lines = append(lines, found...); r.State == ledger.Denied && len(advice) > 0 {
			next = "a denial cannot be approved"
		}
		lines = append(lines, advice...)
	}
	for _, why := range []string{r.Error, r.Reason} {
		if why != "" {
			lines = append(lines, "  "+text.Line(why))
		}
	}
	if next != "" {
		lines = append(lines, next)
	}
	return lines
}

// ExplainDeferral tells a pusher of the findings that its branch takes along, if there are any.
func ExplainDeferral(r *ledger.Record) []string {
	if !r.Deferred || r.State != ledger.Admitted && r.State != ledger.Released {
		return nil
	}
	found, _ := explainFindings(r)
	branch := text.Line(strings.TrimPrefix(string(r.Target), "refs/heads/"))
	return append([]string{fmt.Sprintf("escrow: %s goes through as %s; a merge or a tag of it needs approval for:", branch, r.Short())}, found...)
}

// explainFindings lists the findings that decide, and what they advise.
func explainFindings(r *ledger.Record) (lines, advice []string) {
	const most = 10
	for _, f := range r.Findings {
		if r.Verdict == facts.Deny && f.Verdict != facts.Deny {
			continue
		}
		if lines = append(lines, "  "+f.String()); f.Next != "" && len(advice) < 3 && !slices.Contains(advice, text.Line(f.Next)) {
			advice = append(advice, text.Line(f.Next))
		}
	}
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("  and %d more, which \"git escrow show %s\" lists", len(lines)-most, r.Short()))
	}
	return lines, advice
}

// AfterApproval says what becomes of an approved action that only its proposer can carry out.
func AfterApproval(r *ledger.Record) string {
	if r.Kind == facts.KindRequest {
		return "it goes out now if its client waits, or else at the client's next try"
	}
	return "the same push now goes through, once"
}

// Question asks a person to approve a unit.
func Question(unit []*ledger.Record) string {
	switch {
	case len(unit) > 1:
		var ids []string
		for _, r := range unit {
			if ids = append(ids, r.Short()); r.State == ledger.Unknown {
				ids[len(ids)-1] += " which may have arrived already"
			}
		}
		return fmt.Sprintf("Approve these %d actions together (%s)?", len(unit), strings.Join(ids, ", "))
	case unit[0].State == ledger.Unknown:
		return fmt.Sprintf("%s may have arrived already. Send it again?", unit[0].Short())
	}
	return fmt.Sprintf("Approve %s: %s?", unit[0].Short(), What(unit[0]))
}
