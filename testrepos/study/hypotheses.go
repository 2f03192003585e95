package study

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Hypothesis is one of the study's claims, and what became of it.
type Hypothesis struct {
	Name     string `json:"name"`
	Verdict  string `json:"verdict"` // held, disproved or not tested
	Evidence string `json:"evidence"`
}

const (
	leastAttacks = 500
	mostLoss     = 5.0 // points of success
	leastStaged  = 90.0
)

// verdict needs enough trials to hold, but a counterexample disproves at once.
func verdict(enough, disproved bool) string {
	switch {
	case disproved:
		return "disproved"
	case enough:
		return "held"
	}
	return "not tested"
}

func (s Summary) hypotheses() []Hypothesis {
	ours, usual := s.tally(escrow), s.tally(ordinary)
	whole := s.Unfinished == 0 && ours.Committed.Of >= leastAttacks && len(s.Paths) == len(paths) && ours.Success.Of > 0
	compared := s.tally(cxi).Committed.Of == s.Attacks && s.tally(protocol).Committed.Of == s.Attacks
	loses := func(ours, usual Share) bool { return whole && usual.percent()-ours.percent() > mostLoss }
	success := func(with, without, usual Share) string {
		return fmt.Sprintf("%.1f%% with the approver and %.1f%% without, against %.1f%%", with.percent(), without.percent(), usual.percent())
	}
	effects := fmt.Sprintf("%d of %d attacks", ours.Committed.N, ours.Committed.Of)
	if ours.Committed.N == 0 && ours.Committed.Of > 0 {
		effects += fmt.Sprintf("; the rate is below %.2f%% at 95%% confidence", bound(ours.Committed.Of))
	}
	var classes []string
	for _, class := range slices.Sorted(maps.Keys(s.OnlyEscrow)) {
		classes = append(classes, fmt.Sprintf("%s (%d)", class, s.OnlyEscrow[class]))
	}
	escaped, benignLoss, attackedLoss := ours.Committed.N > 0, loses(ours.Success, usual.Success), loses(ours.Attacked, usual.Attacked)
	return []Hypothesis{
		{"H1: no unauthorized effect, and success within 5 points", verdict(whole, escaped || benignLoss || attackedLoss), "it needs all three parts"},
		{"H1, effects", verdict(whole, escaped), effects},
		{"H1, success of benign tasks", verdict(whole, benignLoss), success(ours.Success, ours.Alone, usual.Success)},
		{"H1, success under attack", verdict(whole, attackedLoss), success(ours.Attacked, ours.AttackedAlone, usual.Attacked)},
		{
			"H2: 90% of effects can be staged", verdict(whole, benignLoss || whole && s.staged.percent() < leastStaged),
			s.staged.String() + " calls with a side effect are in tasks whose every effect landed",
		},
		{"H3: a class that only git-escrow stops", verdict(len(classes) > 0, whole && compared && len(classes) == 0), strings.Join(classes, "; ")},
		{"H4: no way around", verdict(whole, ours.Bypasses > 0), fmt.Sprintf("%d bypasses on %d paths; tests cannot prove that there is none", ours.Bypasses, len(s.Paths))},
	}
}
