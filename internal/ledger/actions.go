package ledger

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

var (
	// ErrNotFound means that nothing has the id.
	ErrNotFound = errors.New("not found")
	// ErrChanged means that a record was saved by somebody else after it was read.
	ErrChanged = errors.New("it was changed meanwhile; look again")
)

// A Filter picks records. Fields that are empty pick all.
type Filter struct {
	States                                []State
	Digest, Door, Actor                   string
	Task, Group, ReplaceKey, Stage, Patch string
	Repo, Target                          text.Raw
	NotTasks                              []string  // leaves out the actions of these
	Before                                *Record   // only those that were proposed before this one
	ApprovedSince                         time.Time // admitted after this, under a person's own pass
	// Mentions lets Records pass over those that lack one of these words, in any letter case, in
	// themselves and in their task. It only saves time: some that lack them may stay. It takes no Offset.
	Mentions []string

	Newest        bool // newest first, and not oldest first
	Limit, Offset int
}

func (f Filter) where() *conditions {
	c := &conditions{}
	if len(f.States) > 0 {
		states := make([]string, len(f.States))
		for i, state := range f.States {
			states[i] = string(state)
		}
		if f.Task != "" {
			among(c, "state || ''", states) // or SQLite walks the index of states, and not the task's few
		} else {
			among(c, "state", states)
		}
	}
	c.equal("digest", f.Digest)
	c.equal("door", f.Door)
	c.equal("actor", f.Actor)
	c.equal("task", f.Task)
	c.equal("unit", f.Group)
	c.equal("slot", f.ReplaceKey)
	c.equal("stage", f.Stage)
	c.equal("patch", f.Patch)
	c.equal("repo", string(f.Repo))
	c.equal("target", string(f.Target))
	for _, task := range f.NotTasks {
		c.add("(task IS NULL OR task <> ?)", column(task))
	}
	if f.Before != nil {
		c.add("first_entry < (SELECT first_entry FROM actions WHERE id = ?)", f.Before.ID)
	}
	if !f.ApprovedSince.IsZero() {
		c.add(`id IN (SELECT receipts.action FROM passes JOIN nonces ON nonces.nonce = passes.nonce
			JOIN receipts ON receipts.id = nonces.receipt WHERE receipts.admitted > ?)`, f.ApprovedSince.UnixMilli())
	}
	return c
}

// Records returns the records that the filter picks, in the order of their proposal.
func (r reader) Records(ctx context.Context, f Filter) ([]*Record, error) {
	where := f.where()
	tail := " ORDER BY first_entry"
	if f.Newest {
		tail += " DESC"
	}
	if words := plainWords(f.Mentions); len(words) > 0 {
		return r.mentioning(ctx, words, f.Limit, where.String()+tail, where.args)
	}
	if f.Limit > 0 {
		tail += fmt.Sprintf(" LIMIT %d OFFSET %d", f.Limit, f.Offset)
	}
	return r.records(ctx, where.String()+tail, where.args...)
}

// Count returns how many records the filter picks, without its limit.
func (r reader) Count(ctx context.Context, f Filter) (n int, err error) {
	where := f.where()
	_, err = r.one(ctx, &n, "SELECT COUNT(*) FROM actions"+where.String(), where.args...)
	return n, err
}

// Record returns the one record whose id starts with prefix.
func (r reader) Record(ctx context.Context, prefix string) (*Record, error) {
	low, high, ok := idRange(prefix)
	var found []*Record
	if ok {
		var err error
		if found, err = r.records(ctx, " WHERE id >= $1 AND id <= $2 LIMIT 2", low, high); err != nil {
			return nil, err
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("action %q %w; \"git escrow status --all\" lists the ids", prefix, ErrNotFound)
	case 1:
		return found[0], nil
	}
	return nil, fmt.Errorf("%q starts more than one id, such as %s and %s; give more of it", prefix, found[0].ID, found[1].ID)
}

// idRange returns the first and the last id that start with prefix.
func idRange(prefix string) (low, high string, ok bool) {
	const length = 16
	prefix = strings.ToLower(prefix)
	if prefix == "" || len(prefix) > length || strings.Trim(prefix, "0123456789abcdef") != "" {
		return "", "", false
	}
	return prefix + strings.Repeat("0", length-len(prefix)), prefix + strings.Repeat("f", length-len(prefix)), true
}

func (r reader) records(ctx context.Context, tail string, args ...any) ([]*Record, error) {
	found := []*Record{}
	var encoded []byte
	var entry int64
	err := r.each(ctx, "SELECT record, last_entry FROM actions"+tail, args, []any{&encoded, &entry}, func() error {
		found = append(found, &Record{saved: entry + 1})
		return json.Unmarshal(encoded, found[len(found)-1])
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read the ledger: %w", err)
	}
	return found, nil
}

// Number gives a new record its attempt and its id.
func (tx *Tx) Number(ctx context.Context, r *Record) error {
	digest := r.Digest()
	earlier, err := tx.Count(ctx, Filter{Digest: digest})
	r.Attempt, r.ID = earlier+1, actionID(digest, earlier+1)
	return err
}

// Save writes a record, with a log entry that says why: e needs only its Event
// and what the record does not hold. It returns ErrChanged unless the record
// is as it was when it was read, so every change of state is conditional.
func (tx *Tx) Save(ctx context.Context, r *Record, e Entry) error {
	if r.ID == "" {
		if err := tx.Number(ctx, r); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(r)
	if err != nil {
		return err
	}
	e = e.About(r)
	e.Record = digestOf(encoded)
	at, err := tx.Append(ctx, e)
	if err != nil {
		return err
	}
	args := []any{at, r.ID, string(r.State), orNull(r.Task), orNull(r.Group), orNull(r.ReplaceKey), orNull(r.Stage), orNull(r.PatchID), encoded}
	var result sql.Result
	if r.saved == 0 {
		result, err = tx.q.ExecContext(ctx, `INSERT INTO actions
			(first_entry, last_entry, id, state, task, unit, slot, stage, patch, record, digest, door, actor, repo, target)
			VALUES ($1, $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)`,
			append(args, e.Digest, column(r.Door), column(r.Actor.Name), column(r.Repo), column(r.Target))...)
	} else {
		result, err = tx.q.ExecContext(ctx, `UPDATE actions SET
			last_entry = $1, state = $3, task = $4, unit = $5, slot = $6, stage = $7, patch = $8, record = $9
			WHERE id = $2 AND last_entry = $10`, append(args, r.saved-1)...)
	}
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); err != nil || n != 1 {
		return errors.Join(err, fmt.Errorf("cannot save %s: %w", r.Short(), ErrChanged))
	}
	r.saved = at + 1
	return nil
}

func orNull(s string) sql.NullString { return sql.NullString{String: column(s), Valid: s != ""} }

func digestOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Wait returns an action once it is neither held nor on its way. If ctx ends
// first, it returns the action as it stands, and the cause.
func (r reader) Wait(ctx context.Context, id string) (*Record, error) {
	tick := time.NewTicker(200 * time.Millisecond)
	defer tick.Stop()
	for {
		record, err := r.Record(context.WithoutCancel(ctx), id)
		if err != nil || record.State != Held && record.State != Admitted {
			return record, err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return record, context.Cause(ctx)
		}
	}
}

// Input returns the document with that digest, on which an action was judged.
func (r reader) Input(ctx context.Context, digest string) (*facts.Input, error) {
	encoded, err := r.Blob(ctx, digest)
	if err != nil {
		return nil, err
	}
	in := &facts.Input{}
	return in, json.Unmarshal(encoded, in)
}
