package ledger

import (
	"context"
	"slices"

	"example.com/git-escrow/internal/text"
)

// A Landing is a push that has reached a real remote.
type Landing struct {
	Repo, Ref text.Raw
	Actor     string
	Old, New  string
	Commits   []string // those that the remote lacked
	Chain     string   // the ref that its attestation belongs on
	Receipt   string
}

const refBucket = "refs"

// A refState is where the last release left a ref.
type refState struct {
	Tip     string `json:"tip"`
	Actor   string `json:"actor"`
	Creator string `json:"creator"` // empty unless escrow saw the ref's whole life
}

// AddLanding notes who brought which commits, and the attestation's place in
// its chain. Call it after the Save that marks the action as released.
func (tx *Tx) AddLanding(ctx context.Context, l Landing) error {
	key := string(l.Repo + "\n" + l.Ref)
	var last refState
	if _, err := tx.Get(ctx, refBucket, key, &last); err != nil {
		return err
	}
	next := refState{Tip: l.New, Actor: l.Actor}
	switch l.Old {
	case "":
		next.Creator = l.Actor
	case last.Tip:
		next.Creator = last.Creator
	}
	if err := tx.Put(ctx, refBucket, key, next); err != nil {
		return err
	}
	for batch := range slices.Chunk(l.Commits, batchSize) {
		c, rows := &conditions{args: []any{column(l.Repo), column(l.Actor)}}, ""
		for _, commit := range batch {
			rows += ", ($1, " + c.arg(commit) + ", $2)"
		}
		if err := tx.exec(ctx, "INSERT INTO authors VALUES"+rows[1:]+" ON CONFLICT DO NOTHING", c.args...); err != nil {
			return err
		}
	}
	return tx.AddAttested(ctx, l.Repo, l.Chain, l.Receipt)
}

// AddAttested notes the chain that a receipt's attestation belongs on. Call it
// after the log entry that goes with it.
func (tx *Tx) AddAttested(ctx context.Context, repo text.Raw, chain, receipt string) error {
	return tx.exec(ctx, "INSERT INTO attested VALUES ($1, $2, $3, $4)", column(repo), chain, tx.tree.size-1, receipt)
}

// batchSize is how many values one statement takes.
const batchSize = 100

// Owns reports whether the actor left the ref at old and released every dropped
// commit, and, for a deletion, created the ref.
func (r reader) Owns(ctx context.Context, a Action, old string, dropped []string, deletion bool) (bool, error) {
	var last refState
	found, err := r.Get(ctx, refBucket, string(a.Repo+"\n"+a.Target), &last)
	if !found || last.Tip != old || last.Actor != a.Actor.Name || deletion && last.Creator != a.Actor.Name {
		return false, err
	}
	for batch := range slices.Chunk(dropped, batchSize) {
		where, n := &conditions{}, 0
		where.add("repo = ?", column(a.Repo))
		where.add("actor = ?", column(a.Actor.Name))
		among(where, "commit_id", batch)
		if _, err := r.one(ctx, &n, "SELECT COUNT(*) FROM authors"+where.String(), where.args...); err != nil || n < len(batch) {
			return false, err
		}
	}
	return true, nil
}

// Bundles returns the attestations of what has landed in a repository, oldest
// first. An empty repo or chain means all of them.
func (r reader) Bundles(ctx context.Context, repo text.Raw, chain string) ([][]byte, error) {
	where := &conditions{}
	where.equal("repo", string(repo))
	where.equal("chain", chain)
	var all [][]byte
	var bundle []byte
	err := r.each(ctx, "SELECT bundle FROM attested JOIN receipts ON id = receipt"+where.String()+" ORDER BY entry", where.args, []any{&bundle}, func() error {
		all = append(all, bundle)
		return nil
	})
	return all, err
}

// A SeenChain is a chain as it was when it was last found in order.
type SeenChain struct {
	Tip  string // empty if it must be looked at again
	Ours bool   // whether the ledger has attestations that belong on it
}

// Chains returns what is known of a repository's chains, by ref.
func (r reader) Chains(ctx context.Context, repo text.Raw) (map[string]SeenChain, error) {
	chains := map[string]SeenChain{}
	var name, tip string
	var ours int
	err := r.each(ctx, "SELECT chain, tip, ours FROM chains WHERE repo = $1", []any{column(repo)}, []any{&name, &tip, &ours}, func() error {
		chains[uncolumn(name)] = SeenChain{Tip: tip, Ours: ours != 0}
		return nil
	})
	return chains, err
}

// SawChain notes a chain's tip. A chain that was ours stays ours.
func (tx *Tx) SawChain(ctx context.Context, repo text.Raw, name string, seen SeenChain) error {
	ours := 0
	if seen.Ours {
		ours = 1
	}
	return tx.exec(ctx, `INSERT INTO chains VALUES ($1, $2, $3, $4)
		ON CONFLICT (repo, chain) DO UPDATE SET tip = excluded.tip, ours = chains.ours | excluded.ours`, column(repo), column(name), seen.Tip, ours)
}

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
