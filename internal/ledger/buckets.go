package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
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

const taskBucket = "tasks"

// SaveTask writes a task whole. Use UpdateTask once others may change it too.
func (l *Store) SaveTask(ctx context.Context, t *Task) error { return l.Put(ctx, taskBucket, t.ID, t) }

// UpdateTask changes a task in one transaction.
func (l *Store) UpdateTask(ctx context.Context, id string, change func(*Task) error) error {
	return l.Edit(ctx, func(tx *Edit) error {
		t, err := tx.Task(ctx, id)
		if err != nil {
			return err
		}
		if err := change(t); err != nil {
			return err
		}
		return tx.Put(ctx, taskBucket, t.ID, t)
	})
}

// Task returns the one task whose id starts with prefix.
func (r reader) Task(ctx context.Context, prefix string) (*Task, error) {
	exact := &Task{}
	if found, err := r.Get(ctx, taskBucket, prefix, exact); found || err != nil {
		return exact, err
	}
	start := column(strings.ToLower(prefix))
	found, err := decodeAll[Task](ctx, r, "SELECT value FROM shelves WHERE shelf = $1 AND substr(name, 1, $2) = $3 LIMIT 2", taskBucket, len(start), start)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0 || prefix == "":
		return nil, fmt.Errorf("task %q %w; \"git escrow status --all\" lists the ids", prefix, ErrNotFound)
	case len(found) > 1:
		return nil, fmt.Errorf("%q starts more than one id, such as %s and %s; give more of it", prefix, found[0].ID, found[1].ID)
	}
	return found[0], nil
}

// Tasks returns every task, oldest first.
func (l *View) Tasks(ctx context.Context) ([]*Task, error) {
	tasks, err := List[Task](ctx, l, taskBucket)
	slices.SortStableFunc(tasks, func(a, b *Task) int { return a.StartedAt.Compare(b.StartedAt) })
	return tasks, err
}
