package ledger

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
)

// Reopen accepts the log as it stands, after a restore or an alteration that a
// person has looked into. It goes on under a later origin, with an entry that
// says so. Every pass is revoked and every unfinished release goes back to a
// person, since the lost entries may have used or finished them.
func (l *Ledger) Reopen(ctx context.Context, by, reason string) error {
	return l.Update(ctx, func(tx *Tx) error {
		if err := tx.rebuildTree(ctx); err != nil {
			return err
		}
		l.witness.checked = true
		at, err := tx.Append(ctx, Entry{Event: Reopened, By: by, Reason: reason})
		if err == nil {
			err = tx.setMeta(ctx, "reopened", strconv.FormatInt(at, 10))
		}
		if err != nil {
			return err
		}
		passes, err := tx.Passes(ctx)
		if err != nil {
			return err
		}
		for _, p := range passes {
			if !p.Revoked && tx.Now.Before(p.Expiry()) {
				if err := tx.Revoke(ctx, APass, p.Nonce, by); err != nil {
					return err
				}
			}
		}
		open, err := tx.Records(ctx, Filter{States: Open})
		if err != nil {
			return err
		}
		for _, r := range open {
			if r.State == Admitted || r.State == Unknown {
				r.State = Failed
			}
			r.Reason = "the ledger was reopened, and this may have landed already; check before you approve it"
			if err := tx.Save(ctx, r, Entry{By: by}); err != nil {
				return err
			}
		}
		return nil
	})
}

// rebuildTree hashes the entries that are there, with an empty one in each gap.
func (tx *Tx) rebuildTree(ctx context.Context) error {
	signed, err := tx.storedCheckpoint(ctx)
	if err != nil {
		return err
	}
	last, err := parseCheckpoint(signed)
	if err != nil {
		last.origin.ledger = strings.ToLower(rand.Text())
	}
	t := growingTree()
	t.origin = origin{ledger: last.origin.ledger, since: max(tx.Now.UnixMilli(), last.origin.since+1)}
	put := func(action string, entry, stored []byte) error {
		hashes, err := t.add(entry)
		if err != nil || string(hashes) == string(stored) {
			return err
		}
		return tx.exec(ctx, "INSERT INTO log VALUES ($1, $2, $3, $4) ON CONFLICT (idx) DO UPDATE SET hashes = excluded.hashes", t.size-1, action, entry, hashes)
	}
	for tx.tree = t; ; t.forget() {
		page, err := tx.logPage(ctx, t.size)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, row := range page {
			for err == nil && t.size < row.index {
				err = put("", []byte(`{"event":"lost"}`), nil)
			}
			if err == nil {
				err = put(row.action, row.entry, row.hashes)
			}
			if err != nil {
				return err
			}
		}
	}
}
