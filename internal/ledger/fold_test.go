package ledger

import (
	"errors"
	"slices"
	"testing"
	"time"
)

func idleChainsFold(t *testing.T, opts Options) {
	l, ctx, now := connect(t, opts), t.Context(), time.Now()
	for i, chain := range []string{"idle", "busy", "busy"} {
		id := string(rune('a' + i))
		check(t, l.Update(ctx, func(tx *Tx) error {
			_, err := tx.Append(ctx, Entry{Event: Noted})
			receipt := Receipt{ID: id, Time: now.Add(time.Duration(i) * time.Hour), Bundle: []byte(id)}
			return errors.Join(err, tx.AddReceipt(ctx, receipt), tx.AddAttested(ctx, "repo", chain, id), tx.SawChain(ctx, "repo", chain, SeenChain{Ours: true}))
		}))
	}
	if idle, err := l.IdleChains(ctx, "repo", now.Add(90*time.Minute)); err != nil || !slices.Equal(idle, []string{"idle"}) {
		t.Fatalf("idle are %q: %v", idle, err)
	}
	check(t, l.Edit(ctx, func(tx *Edit) error { return tx.FoldChains(ctx, "repo", map[string]string{"idle": "archive"}) }))
	chains, err := l.Chains(ctx, "repo")
	check(t, err)
	if bundles, err := l.Bundles(ctx, "repo", "archive"); err != nil || len(bundles) != 1 || len(chains) != 2 || !chains["archive"].Ours {
		t.Errorf("the archive has %q, and the chains are %v: %v", bundles, chains, err)
	}
}
