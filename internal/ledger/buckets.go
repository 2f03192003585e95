package ledger

import (
	"context"
	"encoding/json"
	"fmt"
)

// Put keeps a JSON value under a key. A bucket holds values of one kind, such as
// tokens. All buckets are in the table "shelves".
func (l *Store) Put(ctx context.Context, bucket, key string, value any) error {
	return l.Edit(ctx, func(tx *Edit) error { return tx.Put(ctx, bucket, key, value) })
}

// Put is Store.Put as part of a transaction.
func (tx *Edit) Put(ctx context.Context, bucket, key string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return tx.exec(ctx, "INSERT INTO shelves VALUES ($1, $2, $3) ON CONFLICT (shelf, name) DO UPDATE SET value = excluded.value", bucket, column(key), encoded)
}

// Delete removes a value, if there is one.
func (l *Store) Delete(ctx context.Context, bucket, key string) error {
	return l.Edit(ctx, func(tx *Edit) error { return tx.Delete(ctx, bucket, key) })
}

// Delete is Store.Delete as part of a transaction.
func (tx *Edit) Delete(ctx context.Context, bucket, key string) error {
	return tx.exec(ctx, "DELETE FROM shelves WHERE shelf = $1 AND name = $2", bucket, column(key))
}

// Get reads a value, and reports whether there is one.
func (r reader) Get(ctx context.Context, bucket, key string, into any) (bool, error) {
	var encoded []byte
	found, err := r.one(ctx, &encoded, "SELECT value FROM shelves WHERE shelf = $1 AND name = $2", bucket, column(key))
	if found {
		err = json.Unmarshal(encoded, into)
	}
	if err != nil {
		return false, fmt.Errorf("cannot read the ledger: %w", err)
	}
	return found, nil
}

// List returns the values in a bucket, in the order of their keys.
func List[T any](ctx context.Context, l *View, bucket string) ([]*T, error) {
	return decodeAll[T](ctx, l.reader, "SELECT value FROM shelves WHERE shelf = $1 ORDER BY name", bucket)
}
