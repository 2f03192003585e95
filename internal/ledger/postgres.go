package ledger

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib" // registers the driver "pgx"
)

type postgresEngine struct{ db *sql.DB }

func openPostgres(opts Options) (*sql.DB, engine, error) {
	if _, err := pgx.ParseConfig(opts.URL); err != nil {
		// The parser's own message may repeat a password.
		return nil, nil, errors.New("ledger.url is not a PostgreSQL URL such as postgres://USER@HOST/DATABASE")
	}
	name := "pgx"
	if opts.Driver != "" {
		name = opts.Driver
	}
	db, err := sql.Open(name, opts.URL)
	if err == nil {
		db.SetMaxIdleConns(16)
	}
	return db, postgresEngine{db}, err
}

func lockNumber(name string) int64 {
	sum := sha256.Sum256([]byte("git-escrow " + name))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

func (e postgresEngine) begin(ctx context.Context) (*sql.Tx, error) {
	// Each statement must see what the last holder of the lock wrote.
	tx, err := e.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return nil, err
	}
	start := fmt.Sprintf("SET LOCAL synchronous_commit = on; SET LOCAL lock_timeout = '60s'; SELECT pg_advisory_xact_lock(%d)", lockNumber("writer"))
	if _, err := tx.ExecContext(ctx, start); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	return tx, nil
}

func (e postgresEngine) version(ctx context.Context, q querier) (n int, err error) {
	var exists bool
	const ask = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'meta')"
	if err := q.QueryRowContext(ctx, ask).Scan(&exists); err != nil || !exists {
		return 0, err
	}
	err = q.QueryRowContext(ctx, "SELECT value::integer FROM meta WHERE name = 'version'").Scan(&n)
	return n, err
}

func (e postgresEngine) setVersion(ctx context.Context, tx *sql.Tx, n int) error {
	return reader{tx}.setMeta(ctx, "version", fmt.Sprint(n))
}

func (e postgresEngine) types(schema string) string {
	return strings.NewReplacer("{bytes}", "BYTEA", "{number}", "BIGINT").Replace(schema)
}

// lock holds advisory locks on a connection of their own, so they end with a node that dies.
func (e postgresEngine) lock(ctx context.Context, names []string, wait bool) (context.Context, func(), error) {
	conn, err := e.db.Conn(ctx)
	if err != nil {
		return nil, nil, err
	}
	unlock := func() {
		if _, err := conn.ExecContext(context.WithoutCancel(ctx), "SELECT pg_advisory_unlock_all()"); err != nil {
			_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // closing it frees the locks too
		}
		_ = conn.Close()
	}
	query := "SELECT pg_try_advisory_lock($1)"
	if wait {
		query = "SELECT true FROM pg_advisory_lock($1)"
	}
	for _, name := range names {
		var won bool
		if err := conn.QueryRowContext(ctx, query, lockNumber("lock "+name)).Scan(&won); err != nil || !won {
			unlock()
			if err == nil {
				err = ErrBusy
			}
			return nil, nil, err
		}
	}
	return ctx, unlock, nil
}

func (e postgresEngine) explain(err error) error {
	var unreachable *pgconn.ConnectError
	if errors.As(err, &unreachable) {
		return fmt.Errorf("%w; check ledger.url and that PostgreSQL is running", err)
	}
	return err
}
