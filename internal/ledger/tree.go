package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"
)

// A tree is the log's Merkle tree. Each row of the log holds the hashes that
// its entry completed, lowest level first.
type tree struct {
	origin origin
	size   int64
	hashes map[int64]tlog.Hash // by stored hash index
	load   func(entries []int64) error
	signed string // the checkpoint for this size, once there is one
}

func emptyRoot() tlog.Hash { return sha256.Sum256(nil) }

func newTree(ctx context.Context, r reader, at checkpoint) *tree {
	t := &tree{origin: at.origin, size: at.size, hashes: map[int64]tlog.Hash{}}
	t.load = func(entries []int64) error {
		where := &conditions{}
		among(where, "idx", entries)
		var entry int64
		var hashes []byte
		return r.each(ctx, "SELECT idx, hashes FROM log"+where.String(), where.args, []any{&entry, &hashes}, func() error {
			for level := int64(0); len(hashes) >= tlog.HashSize; level, hashes = level+1, hashes[tlog.HashSize:] {
				t.hashes[tlog.StoredHashIndex(0, entry)+level] = tlog.Hash(hashes)
			}
			return nil
		})
	}
	return t
}

// ReadHashes implements tlog.HashReader.
func (t *tree) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	var entries []int64
	for _, index := range indexes {
		if _, ok := t.hashes[index]; !ok {
			level, n := tlog.SplitStoredHashIndex(index)
			entries = append(entries, (n+1)<<level-1)
		}
	}
	if len(entries) > 0 {
		if err := t.load(entries); err != nil {
			return nil, err
		}
	}
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		var ok bool
		if hashes[i], ok = t.hashes[index]; !ok {
			return nil, fmt.Errorf("%w: entries are missing from the log", ErrAltered)
		}
	}
	return hashes, nil
}

// add takes the next entry, and returns the hashes to store with it.
func (t *tree) add(entry []byte) ([]byte, error) {
	hashes, err := tlog.StoredHashes(t.size, entry, t)
	var stored []byte
	for level, hash := range hashes {
		t.hashes[tlog.StoredHashIndex(0, t.size)+int64(level)] = hash
		stored = append(stored, hash[:]...)
	}
	t.size, t.signed = t.size+1, ""
	return stored, err
}

func (t *tree) root() (tlog.Hash, error) {
	if t.size == 0 {
		return emptyRoot(), nil
	}
	return tlog.TreeHash(t.size, t)
}

// openTree returns the tree, checked against the signed checkpoint. A new
// signature therefore never covers an alteration.
func (l *View) openTree(ctx context.Context, r reader) (*tree, error) {
	at, err := l.latest(ctx, r)
	if err != nil {
		return nil, err
	}
	t := newTree(ctx, r, at)
	root, err := t.root()
	if err == nil && root != at.root {
		err = fmt.Errorf("%w: the log does not match its signed checkpoint", ErrAltered)
	}
	return t, err
}

// Append adds an entry to the log and returns its index.
func (tx *Edit) Append(ctx context.Context, e Entry) (int64, error) {
	if tx.tree == nil {
		t, err := tx.ledger.openTree(ctx, tx.reader)
		if err == nil {
			err = tx.ledger.checkWitnessOnce(t)
		}
		if errors.Is(err, ErrAltered) {
			err = fmt.Errorf("%w; %s", err, reopenHint)
		}
		if err != nil {
			return 0, err
		}
		tx.tree = t
	}
	if e.Index = tx.tree.size; e.Time.IsZero() {
		e.Time = tx.Now
	}
	encoded, err := json.Marshal(e)
	if err != nil {
		return 0, err
	}
	hashes, err := tx.tree.add(encoded)
	if err != nil {
		return 0, err
	}
	return e.Index, tx.exec(ctx, "INSERT INTO log VALUES ($1, $2, $3, $4)", e.Index, column(e.Action), encoded, hashes)
}

// Checkpoint signs the log with all that this transaction has appended.
func (tx *Edit) Checkpoint() (string, error) {
	t := tx.tree
	if t.signed == "" {
		root, err := t.root()
		if err != nil {
			return "", err
		}
		if t.signed, err = tx.ledger.sign(checkpoint{origin: t.origin, size: t.size, root: root}); err != nil {
			return "", err
		}
	}
	return t.signed, nil
}

// seal stores the checkpoint, if anything was appended.
func (tx *Edit) seal(ctx context.Context) (string, error) {
	if tx.tree == nil {
		return "", nil
	}
	signed, err := tx.Checkpoint()
	if err != nil {
		return "", err
	}
	return signed, tx.setMeta(ctx, "checkpoint", signed)
}
