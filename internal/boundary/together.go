package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// A task that commits a risky change and pushes it has that change held twice: as
// the push, and as its files. They are two units, and one thing to decide.

// SameChange reports whether a push and a task's files wait for the same guarded change.
func (b *Boundary) SameChange(x, y *ledger.Record) bool {
	if b.properties(x).Local {
		x, y = y, x
	}
	return x.Task != "" && x.Task == y.Task && x.IsOpen() && y.IsOpen() && b.properties(x).MovesRefs && b.properties(y).Local &&
		slices.ContainsFunc(x.Changes, func(key string) bool { return slices.Contains(y.Changes, key) })
}

// InOrder sorts one task's actions as they should land: as they were made, with
// changes to this machine last. An atomic task has the order of its release.
func (b *Boundary) InOrder(records []*ledger.Record) {
	if slices.ContainsFunc(records, ofTask) {
		b.inReleaseOrder(records)
		return
	}
	late := func(r *ledger.Record) int { return map[bool]int{true: 1}[b.properties(r).Local] }
	slices.SortStableFunc(records, func(x, y *ledger.Record) int { return late(x) - late(y) })
}

// Units splits records into what is admitted as one.
func Units(records []*ledger.Record) (units [][]*ledger.Record) {
	for _, r := range records {
		at := slices.IndexFunc(units, func(unit []*ledger.Record) bool { return r.Group != "" && unit[0].Group == r.Group })
		if at < 0 {
			at, units = len(units), append(units, nil)
		}
		units[at] = append(units[at], r)
	}
	return units
}

// WentWrong reports whether an action that was just approved has neither landed nor goes on waiting.
func WentWrong(r *ledger.Record) bool {
	return !slices.Contains([]ledger.State{ledger.Released, ledger.Held, ledger.Admitted}, r.State)
}

// ApproveInTurn approves whole units as they were shown, and returns what became of them.
// It stops at one that goes wrong, since those after it may build on it.
func (b *Boundary) ApproveInTurn(ctx context.Context, shown []*ledger.Record, by approvers.Issuer) (outcome []*ledger.Record, err error) {
	units := Units(shown)
	for i, unit := range units {
		if slices.ContainsFunc(outcome, func(r *ledger.Record) bool { return r.ID == unit[0].ID }) {
			continue // a push has taken these files along
		}
		unit, err = b.Approve(ctx, unit, by)
		for _, r := range unit {
			if outcome = append(outcome, r); i < len(units)-1 && WentWrong(r) {
				err = fmt.Errorf("%s is %s, so those after it were not approved: %s", r.Short(), r.State, r.Reason)
			}
		}
		if err != nil && i > 0 {
			return outcome, fmt.Errorf("the first %d of these %d went through, and then: %w", i, len(units), err)
		} else if err != nil {
			return outcome, err
		}
	}
	return outcome, nil
}

// reconsiderFiles judges a task's held files again after a push of theirs has landed, if they
// hold nothing that the push did not show, so that nobody approves one edit twice. It returns those that left.
func (b *Boundary) reconsiderFiles(ctx context.Context, task string, pushed []*facts.Input) (released []*ledger.Record) {
	if task == "" {
		return nil
	}
	// Whatever goes wrong here, the files stay held, and approving them says why.
	held, _ := b.ledger.Records(ctx, ledger.Filter{Task: task, States: []ledger.State{ledger.Held}})
	for _, r := range held {
		if !b.properties(r).Local || r.Group != "" || r.Verdict != facts.Hold {
			continue
		}
		if in, err := b.ledger.Input(ctx, r.Input); err != nil || !slices.ContainsFunc(pushed, in.ShownBy) {
			continue
		}
		if unit, err := b.reconsider(ctx, r); err == nil && len(unit) == 1 && unit[0].State == ledger.Released {
			released = append(released, unit[0])
		}
	}
	return released
}

// Forecast returns ErrStale or ErrConflict if a waiting action is known not to fit its target any more, and else nil.
func (b *Boundary) Forecast(ctx context.Context, r *ledger.Record, online bool) error {
	if door, ok := b.doors[r.Door].(Forecaster); ok && r.State == ledger.Held {
		if err := door.Forecast(ctx, r, online); errors.Is(err, ErrStale) || errors.Is(err, ErrConflict) {
			return err
		}
	}
	return nil
}

// CanLeaveOut reports whether LeaveOut is for this kind of action.
func (b *Boundary) CanLeaveOut(r *ledger.Record) bool {
	_, can := b.doors[r.Door].(Trimmer)
	return can
}

// LeaveOut has an action proposed anew without some parts, at a person's wish. That is no
// approval: the rest is judged afresh, and lands only if nothing holds it.
func (b *Boundary) LeaveOut(ctx context.Context, r *ledger.Record, parts Parts, by string) (*ledger.Record, error) {
	door, can := b.doors[r.Door].(Trimmer)
	if !can {
		return nil, fmt.Errorf("%s can only be approved or discarded whole", r.Short())
	}
	rest, err := door.LeaveOut(ctx, r, parts)
	if err != nil {
		return nil, err
	}
	// The agent should know, and the rest stands whether or not it can be told.
	_ = b.Note(ctx, r.ID, by, fmt.Sprintf("left out %q; the rest is %s", slices.Concat(parts.Paths, parts.Commits), rest.Short()))
	return rest, nil
}
