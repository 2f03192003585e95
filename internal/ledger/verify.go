package ledger

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// Verify checks every entry against the signed checkpoint, and the records,
// receipts, revocations, inputs and policies against the entries. It returns the
// number of entries, or ErrAltered. Its time is linear and its memory flat.
func (l *View) Verify(ctx context.Context) (int64, error) {
	n, err := l.verify(ctx)
	return n, l.engine.explain(err)
}

func (l *View) verify(ctx context.Context) (int64, error) {
	// The witness is read first: it can then only be older than what follows.
	kept, witnessed, err := l.witnessed()
	if err != nil {
		return 0, err
	}
	snapshot, err := l.snapshot(ctx)
	if err != nil {
		return 0, err
	}
	defer snapshot.Rollback() //nolint:errcheck // nothing was written
	r := reader{snapshot}
	signed, err := l.latest(ctx, r)
	if err != nil {
		return 0, err
	}
	a := &audit{reader: r, revoked: map[string]bool{}, blobs: map[string]bool{}}
	if err := a.findReopening(ctx); err != nil {
		return 0, err
	}
	if err := a.readLog(ctx); err != nil {
		return 0, err
	}
	if root, err := a.tree.root(); err != nil || a.tree.size != signed.size {
		return 0, fmt.Errorf("%w: the log has %d entries, and its signed checkpoint says %d", ErrAltered, a.tree.size, signed.size)
	} else if root != signed.root {
		return 0, fmt.Errorf("%w: the log does not match its signed checkpoint", ErrAltered)
	}
	if witnessed {
		if err := newTree(ctx, r, signed).extends(kept); err != nil {
			return 0, err
		}
	}
	return signed.size, a.finish(ctx)
}

// An audit reads the log from its start.
type audit struct {
	reader
	tree    *tree
	since   int64           // the latest reopening, which accepted whatever was lost before it
	records int             // whose latest entry was seen
	revoked map[string]bool // "kind name"
	blobs   map[string]bool // lately found whole
}

// findReopening reads where the log was last reopened. The entry itself vouches
// for that, since the tree covers it.
func (a *audit) findReopening(ctx context.Context) error {
	var at string
	found, err := a.one(ctx, &at, "SELECT value FROM meta WHERE name = 'reopened'")
	if !found {
		return err
	}
	index, _ := strconv.ParseInt(at, 10, 64)
	return a.Entries(ctx, Span{From: index, Before: index + 1}, func(e *Entry) error {
		if e.Event == Reopened {
			a.since = index
		}
		return nil
	})
}

// A logRow is an entry, and the record of its action if there is one.
type logRow struct {
	index         int64
	action        string
	entry, hashes []byte
	lastEntry     sql.NullInt64
	state         sql.NullString
	record        []byte
}

func (r reader) logPage(ctx context.Context, from int64) (page []logRow, err error) {
	var row logRow
	err = r.each(ctx, `SELECT idx, action, entry, hashes, last_entry, state, CASE WHEN last_entry = idx THEN record END
		FROM (SELECT * FROM log WHERE idx >= $1 ORDER BY idx LIMIT 500) AS page LEFT JOIN actions ON id = action ORDER BY idx`, []any{from},
		[]any{&row.index, &row.action, &row.entry, &row.hashes, &row.lastEntry, &row.state, &row.record},
		func() error { page = append(page, row); return nil })
	return page, err
}

// growingTree returns a tree that is given every entry and reads none.
func growingTree() *tree {
	return &tree{hashes: map[int64]tlog.Hash{}, load: func([]int64) error { return nil }}
}

// forget drops the hashes that later entries and the root do not need.
func (t *tree) forget() {
	kept := map[int64]tlog.Hash{}
	for level := 0; t.size>>level > 0; level++ {
		index := tlog.StoredHashIndex(level, t.size>>level-1)
		kept[index] = t.hashes[index]
	}
	t.hashes = kept
}

func (a *audit) readLog(ctx context.Context) error {
	a.tree = growingTree()
	for from := int64(-1 << 62); ; from = a.tree.size {
		page, err := a.logPage(ctx, from)
		if err != nil || len(page) == 0 {
			return err
		}
		for _, row := range page {
			if row.index != a.tree.size {
				return fmt.Errorf("%w: entry %d was removed", ErrAltered, a.tree.size)
			}
			var e Entry
			hashes, err := a.tree.add(row.entry)
			if err != nil || !bytes.Equal(hashes, row.hashes) {
				return fmt.Errorf("%w: entry %d was edited or moved", ErrAltered, row.index)
			}
			// An entry that was damaged before a reopening stays as it was found.
			_ = json.Unmarshal(row.entry, &e)
			if err := a.checkEntry(ctx, e, row); err != nil {
				return err
			}
		}
		a.tree.forget()
	}
}

func (a *audit) checkEntry(ctx context.Context, e Entry, row logRow) error {
	switch {
	case e.Event == Revoked || e.Event == Reinstated:
		a.revoked[e.Reason] = e.Event == Revoked
	case row.index < a.since:
		return nil
	case e.Event == string(Admitted):
		for _, nonce := range e.Nonces {
			used, err := a.one(ctx, new(int), "SELECT 1 FROM nonces JOIN receipts ON id = receipt WHERE nonce = $1 AND id = $2", nonce, e.Receipt)
			if err != nil {
				return err
			} else if !used {
				return fmt.Errorf("%w: the receipt of action %.8s was removed", ErrAltered, e.Action)
			}
		}
	}
	if err := a.checkBlobs(ctx, e.Input, e.Policy, e.Outline); err != nil {
		return err
	}
	switch {
	case e.Record == "", row.action == e.Action && row.lastEntry.Int64 > row.index:
		return nil
	case digestOf(row.record) != e.Record || row.state.String != string(e.State):
		return fmt.Errorf("%w: the record of action %.8s is not what entry %d says", ErrAltered, e.Action, row.index)
	}
	a.records++
	return nil
}

// checkBlobs reads what a decision was made from. It skips those that it has just seen.
func (a *audit) checkBlobs(ctx context.Context, digests ...string) error {
	for _, digest := range digests {
		if digest == "" || a.blobs[digest] {
			continue
		}
		if _, err := a.Blob(ctx, digest); err != nil && !errors.Is(err, ErrDropped) {
			return err
		}
		if len(a.blobs) >= 1024 {
			clear(a.blobs)
		}
		a.blobs[digest] = true
	}
	return nil
}

func (a *audit) finish(ctx context.Context) error {
	var n int
	if _, err := a.one(ctx, &n, "SELECT COUNT(*) FROM actions WHERE last_entry >= $1 OR state IN ('held', 'admitted', 'unknown', 'failed')", a.since); err != nil {
		return err
	} else if n != a.records {
		return fmt.Errorf("%w: it has %d records, and the log accounts for %d", ErrAltered, n, a.records)
	}
	for what, revoked := range a.revoked {
		kind, name, _ := strings.Cut(what, " ")
		if stored, err := a.IsRevoked(ctx, Revocable(kind), name); err != nil {
			return err
		} else if revoked && !stored {
			return fmt.Errorf("%w: the revocation of %q was removed", ErrAltered, what)
		}
	}
	return nil
}
