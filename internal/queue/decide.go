package queue

import (
	"context"
	"slices"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// Waits reports whether a person's approval is what an action waits for.
func Waits(r *ledger.Record) bool {
	return r.IsOpen() && r.State != ledger.Admitted && r.Error == "" && r.Verdict != facts.Deny
}

// Decisions splits a task's records into the things that a person decides: a unit is
// one, and so is one change that waits as both a push and files. Each stands where its first record stood.
func Decisions(b *boundary.Boundary, records []*ledger.Record) (decisions [][]*ledger.Record) {
	var open []int // only these can gain a record
	for _, r := range records {
		joins := func(other *ledger.Record) bool {
			return r.IsOpen() && r.Group != "" && r.Group == other.Group || b.SameChange(r, other)
		}
		if at := slices.IndexFunc(open, func(i int) bool { return slices.ContainsFunc(decisions[i], joins) }); at >= 0 {
			decisions[open[at]] = append(decisions[open[at]], r)
			continue
		}
		if r.IsOpen() && (r.Group != "" || len(r.Changes) > 0) {
			open = append(open, len(decisions))
		}
		decisions = append(decisions, []*ledger.Record{r})
	}
	return decisions
}

// DecidedWith returns an action with the others of the same decision.
func DecidedWith(ctx context.Context, b *boundary.Boundary, r *ledger.Record) ([]*ledger.Record, error) {
	if r.Task == "" || !r.IsOpen() {
		return b.Unit(ctx, r)
	}
	open, err := b.Ledger().Records(ctx, ledger.Filter{Task: r.Task, States: ledger.Open})
	b.InOrder(open)
	for _, decision := range Decisions(b, open) {
		if slices.ContainsFunc(decision, func(member *ledger.Record) bool { return member.ID == r.ID }) {
			return decision, err
		}
	}
	return []*ledger.Record{r}, err
}

// Next returns the held action to put before a person after those that they have just seen: the
// oldest of the same task, else the oldest of all, to which their approval would add something. It may be nil.
func Next(ctx context.Context, b *boundary.Boundary, person string, seen []*ledger.Record) (*ledger.Record, error) {
	for _, task := range slices.Compact([]string{seen[0].Task, ""}) {
		for page := (ledger.Filter{Task: task, States: []ledger.State{ledger.Held}, Limit: 50}); ; page.Offset += page.Limit {
			held, err := b.Ledger().Records(ctx, page)
			if err != nil {
				return nil, err
			}
			for _, r := range held {
				if slices.ContainsFunc(seen, func(other *ledger.Record) bool { return other.ID == r.ID }) {
					continue
				} else if can, err := CanAdd(ctx, b, person, r); can || err != nil {
					return r, err
				}
			}
			if len(held) < page.Limit {
				break
			}
		}
	}
	return nil, nil
}

// CanAdd reports whether a person's approval would add something to an action.
func CanAdd(ctx context.Context, b *boundary.Boundary, person string, r *ledger.Record) (bool, error) {
	approved, err := b.Approvers().Recount(ctx, r)
	if err != nil || !Waits(r) || len(r.Approvers) > 0 && r.State == ledger.Held || slices.Contains(approved, person) {
		return false, err
	}
	if r.Task != "" && r.Group == r.Task { // an atomic task is decided when it has ended
		if t, err := b.Ledger().Task(ctx, r.Task); err != nil || t.EndedAt.IsZero() {
			return false, err
		}
	}
	return b.Approvers().Counts(person, r), nil
}
