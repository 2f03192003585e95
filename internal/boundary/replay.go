package boundary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/policies"
)

// Replay evaluates each recorded input with its recorded policy, and calls
// differs for each entry whose verdict or rules come out otherwise. It returns
// how many decisions it replayed.
func Replay(ctx context.Context, l *ledger.View, differs func(e *ledger.Entry, why error)) (int, error) {
	n, _, err := ReplayWith(ctx, l, nil, differs)
	return n, err
}

// ReplayWith is Replay with another operator's policy, unless that is nil. Each repository's own files stay as recorded.
// It also counts the decisions whose input was dropped.
func ReplayWith(ctx context.Context, l *ledger.View, trial *policies.Policy, differs func(e *ledger.Entry, why error)) (n, dropped int, err error) {
	const cached = 1024
	restored := map[string]*policies.Policy{}
	done := map[string]bool{}
	err = l.Entries(ctx, ledger.Span{}, func(e *ledger.Entry) error {
		decision := fmt.Sprint(e.Action, e.Input, e.Policy, e.Verdict, e.Rules)
		if e.Input == "" || done[decision] {
			return nil
		}
		if len(done) > cached {
			clear(done)
		}
		if len(restored) > 16 {
			clear(restored)
		}
		done[decision] = true
		if why := replayEntry(ctx, l, e, trial, restored); errors.Is(why, ledger.ErrDropped) {
			dropped++
		} else if n++; why != nil {
			differs(e, why)
		}
		return ctx.Err()
	})
	return n, dropped, err
}

func replayEntry(ctx context.Context, l *ledger.View, e *ledger.Entry, trial *policies.Policy, restored map[string]*policies.Policy) error {
	if restored[e.Policy] == nil {
		snapshot, err := l.Blob(ctx, e.Policy)
		if err == nil {
			restored[e.Policy], err = policies.Restore(snapshot)
		}
		if err != nil {
			return err
		}
	}
	in, err := l.Input(ctx, e.Input)
	if err != nil {
		return err
	}
	policy := restored[e.Policy]
	if trial != nil {
		policy, in.Repository = trial.For(policy), cmp.Or(in.Repository, e.Repo)
	}
	decision, err := policy.Evaluate(ctx, in)
	rules := ledger.RulesOf(decision.Findings)
	switch {
	case e.Verdict == facts.Deny && len(e.Rules) == 0:
		return nil // an error in evaluation, which may have been a time-out
	case err != nil:
		return errors.Join(fmt.Errorf("it was %s, and now the policy fails", e.Verdict), err)
	case decision.Verdict != e.Verdict || !slices.Equal(rules, e.Rules):
		return fmt.Errorf("it was %s %v, and now is %s %v", e.Verdict, e.Rules, decision.Verdict, rules)
	}
	return nil
}
