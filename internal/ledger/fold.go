package ledger

import (
	"context"
	"fmt"
	"time"

	"example.com/git-escrow/internal/text"
)

// IdleChains names the chains of a repository whose last attestation was admitted before a moment.
func (r reader) IdleChains(ctx context.Context, repo text.Raw, before time.Time) (names []string, err error) {
	var name string
	err = r.each(ctx, `SELECT newest.chain FROM (SELECT chain, MAX(entry) AS entry FROM attested WHERE repo = $1 GROUP BY chain) AS newest
		JOIN attested ON attested.repo = $1 AND attested.chain = newest.chain AND attested.entry = newest.entry
		JOIN receipts ON id = receipt WHERE admitted < $2 ORDER BY newest.entry`, []any{column(repo), before.UnixMilli()}, []any{&name}, func() error {
		names = append(names, name)
		return nil
	})
	return names, err
}

// FoldChains notes that the attestations of each chain now belong on its archive.
func (tx *Edit) FoldChains(ctx context.Context, repo text.Raw, archives map[string]string) error {
	for chain, archive := range archives {
		if err := tx.exec(ctx, "UPDATE attested SET chain = $3 WHERE repo = $1 AND chain = $2", column(repo), chain, archive); err != nil {
			return err
		}
		if err := tx.exec(ctx, "DELETE FROM chains WHERE repo = $1 AND chain = $2", column(repo), chain); err != nil {
			return err
		}
		// With no tip, the archive is compared with the ledger at the next push.
		if err := tx.exec(ctx, "INSERT INTO chains VALUES ($1, $2, '', 1) ON CONFLICT (repo, chain) DO UPDATE SET tip = '', ours = 1", column(repo), archive); err != nil {
			return err
		}
	}
	_, err := tx.Append(ctx, Entry{Event: Folded, Repo: repo, Reason: fmt.Sprintf("moved %s to the archive", text.Count(len(archives), "chain"))})
	return err
}
