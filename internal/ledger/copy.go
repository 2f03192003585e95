package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
)

// tables lists all but meta, with the number of columns in each.
var tables = map[string]int{
	"log": 4, "blobs": 2, "actions": 15, "passes": 4, "nonces": 2, "receipts": 6, "revocations": 2,
	"attested": 4, "chains": 4, "authors": 3, "stages": 3, "files": 3, "shelves": 3,
}

// snapshot starts a transaction that reads one moment of the ledger, and delays no writer.
func (l *View) snapshot(ctx context.Context) (*sql.Tx, error) {
	options := &sql.TxOptions{ReadOnly: true}
	if l.Shared() {
		options.Isolation = sql.LevelRepeatableRead
	}
	return l.db.BeginTx(ctx, options)
}

// CopyTo copies one moment of the ledger into an empty one, whole or not at all.
// Either may be SQLite or PostgreSQL. It returns the number of log entries.
func (l *Ledger) CopyTo(ctx context.Context, empty *Ledger) (entries int64, err error) {
	snapshot, err := l.snapshot(ctx)
	if err != nil {
		return 0, err
	}
	defer snapshot.Rollback() //nolint:errcheck // nothing was written
	from := reader{snapshot}
	at, err := l.latest(ctx, from)
	if err != nil {
		return 0, err
	}
	return at.size, empty.Update(ctx, func(tx *Tx) error {
		for table := range tables {
			if used, err := tx.one(ctx, new(int), "SELECT 1 FROM "+table+" LIMIT 1"); used || err != nil {
				return errors.Join(err, errors.New("the ledger to fill is already in use; give an empty one"))
			}
		}
		for table, columns := range tables {
			if err := copyTable(ctx, from, tx, table, columns); err != nil {
				return fmt.Errorf("cannot copy the table %s: %w", table, err)
			}
		}
		var name, value string
		return from.each(ctx, "SELECT name, value FROM meta WHERE name <> 'version'", nil, []any{&name, &value}, func() error {
			return tx.setMeta(ctx, name, value)
		})
	})
}

func copyTable(ctx context.Context, from reader, to *Tx, table string, columns int) error {
	values, into, marks := make([]any, columns), make([]any, columns), make([]string, columns)
	for i := range columns {
		into[i], marks[i] = &values[i], fmt.Sprint("$", i+1)
	}
	insert := "INSERT INTO " + table + " VALUES (" + strings.Join(marks, ", ") + ")"
	return from.each(ctx, "SELECT * FROM "+table, nil, into, func() error {
		for i, value := range values {
			if content, ok := value.([]byte); ok && content == nil {
				values[i] = []byte{} // empty, and not NULL
			}
		}
		return to.exec(ctx, insert, values...)
	})
}
