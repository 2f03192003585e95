package boundary

import (
	"context"
	"encoding/json"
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
func (b *Boundary) Replay(ctx context.Context, differs func(e *ledger.Entry, why error)) (int, error) {
	const cached = 1024
	restored := map[string]*policies.Policy{}
	done := map[string]bool{}
	n := 0
	err := b.ledger.Entries(ctx, ledger.Span{}, func(e *ledger.Entry) error {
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
		done[decision], n = true, n+1
		if why := b.replayEntry(ctx, e, restored); why != nil {
			differs(e, why)
		}
		return ctx.Err()
	})
	return n, err
}

func (b *Boundary) replayEntry(ctx context.Context, e *ledger.Entry, restored map[string]*policies.Policy) error {
	if restored[e.Policy] == nil {
		snapshot, err := b.ledger.Blob(ctx, e.Policy)
		if err == nil {
			restored[e.Policy], err = policies.Restore(snapshot)
		}
		if err != nil {
			return err
		}
	}
	in, err := b.input(ctx, e.Input)
	if err != nil {
		return err
	}
	decision, err := restored[e.Policy].Evaluate(ctx, in)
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

// Input returns the document that an action was last judged on.
func (b *Boundary) Input(ctx context.Context, r *ledger.Record) (*facts.Input, error) {
	return b.input(ctx, r.Input)
}

func (b *Boundary) input(ctx context.Context, digest string) (*facts.Input, error) {
	encoded, err := b.ledger.Blob(ctx, digest)
	if err != nil {
		return nil, err
	}
	in := &facts.Input{}
	return in, json.Unmarshal(encoded, in)
}
