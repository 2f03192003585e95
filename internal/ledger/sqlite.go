package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"example.com/git-escrow/internal/fsutil/durable"
)

// FileName is the SQLite ledger's name in the state folder.
const FileName = "ledger.db"

type sqliteEngine struct {
	fileLocks
	db   *sql.DB
	path string
}

func openSQLite(ctx context.Context, opts Options) (*sql.DB, engine, error) {
	e := &sqliteEngine{fileLocks: fileLocks(filepath.Join(opts.Dir, "locks")), path: filepath.Join(opts.Dir, FileName)}
	if _, err := os.Stat(e.path); errors.Is(err, fs.ErrNotExist) {
		if err := createSQLite(ctx, e.path); err != nil {
			return nil, nil, e.explain(err)
		}
	}
	var err error
	e.db, err = sql.Open(cmp.Or(opts.Driver, "sqlite"), sqliteName(e.path)+"?mode=rw&_txlock=immediate&_pragma=busy_timeout(20000)&_pragma=synchronous(FULL)")
	if err == nil {
		e.db.SetMaxIdleConns(8)
	}
	return e.db, e, err
}

func sqliteName(path string) string { return "file:" + (&url.URL{Path: path}).EscapedPath() }

// createSQLite makes the file aside, since SQLite does not wait for a process
// that is turning on the write-ahead log at the same moment.
func createSQLite(ctx context.Context, path string) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	db, err := sql.Open("sqlite", sqliteName(draft.Name())+"?_pragma=synchronous(OFF)")
	if err == nil {
		_, err = db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		err = errors.Join(err, db.Close())
	}
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return durable.Sync(filepath.Dir(path))
}

func (e *sqliteEngine) begin(ctx context.Context) (*sql.Tx, error) { return e.db.BeginTx(ctx, nil) }

func (e *sqliteEngine) version(ctx context.Context, q querier) (n int, err error) {
	err = q.QueryRowContext(ctx, "PRAGMA user_version").Scan(&n)
	return n, err
}

func (e *sqliteEngine) setVersion(ctx context.Context, tx *sql.Tx, n int) error {
	_, err := tx.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d", n))
	return err
}

func (e *sqliteEngine) types(schema string) string {
	return strings.NewReplacer("{bytes}", "BLOB", "{number}", "INTEGER").Replace(schema)
}

func (e *sqliteEngine) explain(err error) error {
	var cause *sqlite.Error
	if !errors.As(err, &cause) {
		return err
	}
	switch cause.Code() & 0xff {
	case codes.SQLITE_FULL:
		return fmt.Errorf("%s: %w", e.path, syscall.ENOSPC)
	case codes.SQLITE_BUSY:
		return fmt.Errorf("another program keeps %s locked; close that program and try again", e.path)
	case codes.SQLITE_READONLY, codes.SQLITE_CANTOPEN, codes.SQLITE_PERM:
		return fmt.Errorf("%s cannot be written; check its owner and mode, and those of its folder", e.path)
	case codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB:
		return fmt.Errorf("%w or damaged: %s cannot be read; put back a backup, then run \"git escrow log reopen\"", ErrAltered, e.path)
	case codes.SQLITE_IOERR:
		if cause.Code() == codes.SQLITE_IOERR_SHMSIZE { // the index of the write-ahead log could not grow
			return fmt.Errorf("%s: %w", e.path, syscall.ENOSPC)
		}
		return fmt.Errorf("%s: %w; check that the disk has room and works", e.path, err)
	}
	return err
}
