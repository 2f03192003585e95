package overlay

import (
	"context"
	"slices"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// LatestFiles returns the latest changes to a checkout among records, or nil.
// Of a whole task's records, only those count that wait or were denied.
func LatestFiles(records []*ledger.Record, wholeTask bool) (latest *ledger.Record) {
	for _, r := range records {
		if ProposedFiles(r) && (!wholeTask || r.IsOpen() || r.State == ledger.Denied) && (latest == nil || r.ProposedAt.After(latest.ProposedAt)) {
			latest = r
		}
	}
	return latest
}

// ToJoin returns the branches on which a waiting record can land only after an Amendment with Join.
func ToJoin(ctx context.Context, b *boundary.Boundary, r *ledger.Record) (branches []string) {
	if d, err := DoorOf(b); err == nil && ProposedFiles(r) && (r.State == ledger.Held || r.State == ledger.Failed) {
		branches, _ = d.Diverged(ctx, r) // the approval names an error
	}
	return branches
}

// WithMerges returns a unit as "approve --yes" approves it. The person knows their own
// edits since they looked, so merging those needs no second look. Examine is the boundary's, or a service's.
func WithMerges(ctx context.Context, shown []*ledger.Record, examine func(context.Context, string) ([]*ledger.Record, error)) ([]*ledger.Record, error) {
	i := slices.IndexFunc(shown, ProposedFiles)
	if i < 0 || shown[i].State != ledger.Held {
		return shown, nil
	}
	examined, err := examine(ctx, shown[i].ID)
	for _, r := range examined {
		if r.ID == shown[i].ID && !NeedsSecondLook(shown[i], r) {
			shown[i] = r
		}
	}
	return shown, err
}

// NeedsSecondLook reports whether a later judgement has found more than was shown.
// Conflicts do not count: one that does not merge stops the approval by itself.
func NeedsSecondLook(shown, later *ledger.Record) bool {
	return slices.ContainsFunc(later.Findings, func(f facts.Finding) bool {
		return f.Rule != "edit-conflict" && !slices.ContainsFunc(shown.Findings, func(seen facts.Finding) bool { return seen.Key() == f.Key() })
	})
}

// PatchOf returns the change that a record's patch holds, whichever door it came through.
func PatchOf(ctx context.Context, b *boundary.Boundary, r *ledger.Record) (*boundary.Preview, error) {
	if !Proposed(r) {
		return b.Preview(ctx, r)
	}
	d, err := DoorOf(b)
	if err != nil {
		return nil, err
	}
	return d.Edits(ctx, r)
}
