package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/text"
)

// A StoredPass is a person's pass, and what has become of it.
type StoredPass struct {
	attest.Pass
	UsedBy  string `json:"used_by,omitempty"` // the receipt that used it up
	Revoked bool   `json:"revoked,omitempty"`
}

// AddPass keeps a pass until it is used, and logs that it was issued for repo.
func (tx *Tx) AddPass(ctx context.Context, repo text.Raw, p attest.Pass) error {
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	if known, err := tx.one(ctx, new(int), "SELECT 1 FROM passes WHERE nonce = $1", p.Nonce); known || err != nil {
		return errors.Join(err, errors.New("that pass was handed in before"))
	}
	entry := Entry{Event: Issued, Action: p.Attempt, Digest: p.Action, Actor: p.Holder, Repo: repo, Target: p.Target, By: p.Issuer, Nonces: []string{p.Nonce}}
	if p.Content == attest.GrantContent {
		entry.Task, entry.Reason = p.State, "grant "+p.Nonce
	}
	at, err := tx.Append(ctx, entry)
	if err != nil {
		return err
	}
	return tx.exec(ctx, "INSERT INTO passes VALUES ($1, $2, $3, $4)", p.Nonce, p.Action, at, encoded)
}

// Passes returns the passes for actions with these digests, or all, oldest first.
func (r reader) Passes(ctx context.Context, digests ...string) ([]StoredPass, error) {
	where := &conditions{}
	if len(digests) > 0 {
		among(where, "digest", digests)
	}
	found := []StoredPass{}
	var encoded []byte
	var receipt, revoked sql.NullString
	err := r.each(ctx, `SELECT pass, receipt, name FROM passes
		LEFT JOIN nonces ON nonces.nonce = passes.nonce
		LEFT JOIN revocations ON kind = 'pass' AND name = passes.nonce`+where.String()+" ORDER BY issued",
		where.args, []any{&encoded, &receipt, &revoked}, func() error {
			found = append(found, StoredPass{UsedBy: receipt.String, Revoked: revoked.Valid})
			return json.Unmarshal(encoded, &found[len(found)-1].Pass)
		})
	return found, err
}

// A Receipt is the proof that an action was admitted, written before it is dispatched.
type Receipt struct {
	ID     string
	Action string
	Actor  string
	Time   time.Time
	Passes []attest.Pass
	Bundle []byte // the attestation of a push
}

// AddReceipt uses up the nonces of the receipt's passes. It fails if one was used before.
func (tx *Tx) AddReceipt(ctx context.Context, r Receipt) error {
	for _, p := range r.Passes {
		if err := tx.exec(ctx, "INSERT INTO nonces VALUES ($1, $2)", p.Nonce, r.ID); err != nil {
			return fmt.Errorf("cannot use pass %.8s: %w", p.Nonce, err)
		}
	}
	passes, err := json.Marshal(r.Passes)
	if err != nil {
		return err
	}
	return tx.exec(ctx, "INSERT INTO receipts VALUES ($1, $2, $3, $4, $5, $6)", r.ID, r.Action, column(r.Actor), r.Time.UnixMilli(), passes, r.Bundle)
}

// ReplaceBundle changes the attestation of an admission that has not landed.
func (tx *Tx) ReplaceBundle(ctx context.Context, receipt string, bundle []byte) error {
	return tx.exec(ctx, "UPDATE receipts SET bundle = $2 WHERE id = $1", receipt, bundle)
}

// Receipt returns a receipt by its id.
func (r reader) Receipt(ctx context.Context, id string) (*Receipt, error) {
	receipt := &Receipt{ID: id}
	var passes []byte
	var admitted int64
	err := r.q.QueryRowContext(ctx, "SELECT action, actor, admitted, passes, bundle FROM receipts WHERE id = $1", id).
		Scan(&receipt.Action, &receipt.Actor, &admitted, &passes, &receipt.Bundle)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("receipt %q %w", id, ErrNotFound)
	} else if err != nil {
		return nil, err
	}
	receipt.Actor, receipt.Time = uncolumn(receipt.Actor), time.UnixMilli(admitted).UTC()
	return receipt, json.Unmarshal(passes, &receipt.Passes)
}

// AdmissionsSince counts an actor's admissions after a moment.
func (r reader) AdmissionsSince(ctx context.Context, actor string, since time.Time) (n int, err error) {
	_, err = r.one(ctx, &n, "SELECT COUNT(*) FROM receipts WHERE actor = $1 AND admitted > $2", column(actor), since.UnixMilli())
	return n, err
}

// A Revocable is a kind of thing that can be revoked.
type Revocable string

// A pass is named by its nonce, a key by its id and an agent by its name.
const (
	APass   Revocable = "pass"
	AKey    Revocable = "key"
	AnAgent Revocable = "agent"
)

// Revoke ends the use of a pass, a key or an agent, on record.
func (tx *Tx) Revoke(ctx context.Context, kind Revocable, name, by string) error {
	if _, err := tx.Append(ctx, Entry{Event: Revoked, By: by, Reason: string(kind) + " " + name}); err != nil {
		return err
	}
	return tx.exec(ctx, "INSERT INTO revocations VALUES ($1, $2) ON CONFLICT DO NOTHING", string(kind), column(name))
}

// Reinstate ends the revocation of an agent, on record.
func (tx *Tx) Reinstate(ctx context.Context, agent, by string) error {
	if _, err := tx.Append(ctx, Entry{Event: Reinstated, By: by, Reason: string(AnAgent) + " " + agent}); err != nil {
		return err
	}
	return tx.exec(ctx, "DELETE FROM revocations WHERE kind = $1 AND name = $2", string(AnAgent), column(agent))
}

// IsRevoked reports whether a pass, a key or an agent is revoked.
func (r reader) IsRevoked(ctx context.Context, kind Revocable, name string) (bool, error) {
	return r.one(ctx, new(int), "SELECT 1 FROM revocations WHERE kind = $1 AND name = $2", string(kind), column(name))
}

// PassRevoked reports whether a pass is revoked, or the key that signed it.
func (r reader) PassRevoked(ctx context.Context, p attest.Pass) (bool, error) {
	return r.one(ctx, new(int), "SELECT 1 FROM revocations WHERE kind = $1 AND name = $2 OR kind = $3 AND name = $4 LIMIT 1",
		string(APass), column(p.Nonce), string(AKey), column(p.Key))
}
