package approvers

import (
	"fmt"
	"slices"
	"strings"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// A service has no clone in which to check a review, and facts that are left out
// would hide any rule's finding. So a review there counts as one of every rule.

// MayState says why an approver cannot state what has landed, or returns nil.
func (l *List) MayState(name string, action ledger.Action) error {
	if len(l.entries) > 0 && !slices.ContainsFunc(l.entries, func(a approver) bool { return a.Name == name && len(a.Rules) == 0 && a.reaches(action) }) {
		return fmt.Errorf("a review through a service takes an approver of every rule, so this is %w", ErrOutOfScope)
	}
	return nil
}

// EnoughToState returns a shortfall unless good passes make up the highest quorum.
func (l *List) EnoughToState(passes []attest.Pass, action ledger.Action) error {
	var names []string
	for _, p := range passes {
		if p.IsPersons() && l.MayState(p.Issuer, action) == nil {
			names = append(names, p.Issuer)
		}
	}
	if people, need := distinctPeople(names), l.Quorum(facts.AnyRule); len(people) < need {
		return &Shortfall{Reason: fmt.Sprintf("a review through a service takes the highest quorum, %d, and this one has %s", need, strings.Join(people, " and "))}
	}
	return nil
}
