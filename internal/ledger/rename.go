package ledger

import (
	"context"

	"example.com/git-escrow/internal/text"
)

// RenameRepo files under a new name what has landed in a repository: its
// attestations, its chains, and who left which commits and refs. Actions, passes
// and the log keep the name that they were signed under.
func (tx *Edit) RenameRepo(ctx context.Context, from, to text.Raw) error {
	for _, statement := range []string{
		"UPDATE attested SET repo = $2 WHERE repo = $1",
		"DELETE FROM chains WHERE repo = $2 AND chain IN (SELECT chain FROM chains WHERE repo = $1)",
		"UPDATE chains SET repo = $2 WHERE repo = $1",
		"DELETE FROM authors WHERE repo = $2 AND commit_id IN (SELECT commit_id FROM authors WHERE repo = $1)",
		"UPDATE authors SET repo = $2 WHERE repo = $1",
	} {
		if err := tx.exec(ctx, statement, column(from), column(to)); err != nil {
			return err
		}
	}
	old, next := column(from+"\n"), column(to+"\n")
	if err := tx.exec(ctx, "DELETE FROM shelves WHERE shelf = $1 AND substr(name, 1, $2) = $3 AND $4 || substr(name, $2 + 1) IN (SELECT name FROM shelves WHERE shelf = $1)",
		refBucket, len(next), next, old); err != nil {
		return err
	}
	return tx.exec(ctx, "UPDATE shelves SET name = $4 || substr(name, $2 + 1) WHERE shelf = $1 AND substr(name, 1, $2) = $3", refBucket, len(old), old, next)
}
