package boundary

import "context"

// DropInputs drops the bulky inputs that are older than ledger.keep_inputs, if
// that is set, and returns how many. With dry it only counts them.
func (b *Boundary) DropInputs(ctx context.Context, dry bool) (int, error) {
	keep := b.Settings().Ledger.KeepInputs.Duration
	if keep <= 0 {
		return 0, nil
	}
	return b.ledger.DropInputs(ctx, b.ledger.Now().Add(-keep), dry)
}
