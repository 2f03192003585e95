package prompt

import (
	"context"
	"fmt"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
)

// An Answer is something that a person can say to a unit of actions. It takes its key, and then Enter.
type Answer struct {
	Key, Name string
	// Question is what Enter says yes to. If it is empty, the answer does not suit the unit.
	Question func(unit []*ledger.Record) string
	// Releases means that it is offered only for a unit that was judged afresh and shown.
	Releases bool
	// TakesText means that the person may type something before Enter.
	TakesText bool
	// Do carries it out on the unit as it was shown, and says what came of it.
	Do func(ctx context.Context, unit []*ledger.Record, typed string) (string, error)
}

// Approve is the answer that does what "git escrow approve" does.
func Approve(b *boundary.Boundary, issuer func() (approvers.Issuer, error)) Answer {
	return Answer{
		Key: "y", Name: "approve", Question: display.Question, Releases: true,
		Do: func(ctx context.Context, unit []*ledger.Record, _ string) (string, error) {
			by, err := issuer()
			if err == nil {
				unit, err = b.ApproveInTurn(ctx, unit, by)
			}
			if err != nil {
				return "", err
			}
			return outcome(unit[0])
		},
	}
}

// Remember is the answer that does what "git escrow approve --remember" does.
func Remember(b *boundary.Boundary, issuer func() (approvers.Issuer, error), key string, span approvers.Span) Answer {
	return Answer{
		Key: key, Name: map[approvers.Span]string{approvers.ForTask: "remember", approvers.ForCheckout: "always"}[span], Releases: true,
		Question: func(unit []*ledger.Record) string {
			if len(boundary.Scopes(unit)) == 0 {
				return ""
			}
			return display.RememberQuestion(unit, span)
		},
		Do: func(ctx context.Context, unit []*ledger.Record, _ string) (string, error) {
			by, err := issuer()
			if err != nil {
				return "", err
			}
			var said, remembered string
			after, grants, err := b.Remember(ctx, unit, by, span)
			for _, p := range grants {
				remembered += "; " + display.Granted(p, unit)
			}
			if err == nil {
				said, err = outcome(after[0])
			}
			if err != nil {
				return "", fmt.Errorf("%w%s", err, remembered)
			}
			return said + remembered, nil
		},
	}
}

func outcome(r *ledger.Record) (string, error) {
	switch {
	case r.State == ledger.Released:
		return fmt.Sprintf("released %s: %s", r.Short(), display.What(r)), nil
	case r.State == ledger.Admitted, r.State == ledger.Held && (r.Reason == "" || r.LeftToPusher):
		return fmt.Sprintf("approved %s; %s", r.Short(), display.AfterApproval(r)), nil
	}
	return "", fmt.Errorf("%s is %s: %s", r.Short(), r.State, r.Reason)
}

// Discard is the answer that does what "git escrow discard" does.
func Discard(b *boundary.Boundary) Answer {
	return Answer{
		Key: "d", Name: "discard", TakesText: true,
		Question: func(unit []*ledger.Record) string {
			if len(unit) > 1 {
				return fmt.Sprintf("Discard these %d actions? Tell the agent why, if you like:", len(unit))
			}
			return fmt.Sprintf("Discard %s? Tell the agent why, if you like:", unit[0].Short())
		},
		Do: func(ctx context.Context, unit []*ledger.Record, reason string) (string, error) {
			return fmt.Sprintf("discarded %s: %s", unit[0].Short(), display.What(unit[0])), b.DiscardAll(ctx, unit, approvers.LocalPerson(), reason)
		},
	}
}
