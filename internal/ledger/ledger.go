// Package ledger keeps actions, passes, receipts and the log, in SQLite or in
// PostgreSQL. It stores what it is told, durably and in order, and decides nothing.
package ledger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/process/waiting"
)

// Options say which ledger to open.
type Options struct {
	Dir     string             // the state folder
	URL     string             // of PostgreSQL; empty for SQLite in Dir
	Key     attest.Signer      // signs checkpoints
	Retired []attest.PublicKey // keys that signed checkpoints before it

	Now    func() time.Time // the clock; nil for the system's
	Driver string           // the name of a database/sql driver to use in place of the usual one
}

// A Ledger can change actions, passes and receipts, which only the boundary does.
// It is safe for concurrent use, also by several processes.
type Ledger struct{ Store }

// A Store is the ledger for those who keep data of their own in it. It writes
// values, tasks and notes in the log, and can neither admit nor approve.
type Store struct{ View }

// A View reads the ledger, and cannot write it.
type View struct {
	reader
	opts   Options
	db     *sql.DB
	engine engine
	turn   chan struct{} // writers of this process queue here, and not in the database

	mu       sync.Mutex
	verified string // the last checkpoint whose signature was checked
	witness  witness
}

// An engine is what differs between SQLite and PostgreSQL.
type engine interface {
	// begin starts a transaction that no other writer can overlap.
	begin(ctx context.Context) (*sql.Tx, error)
	// version and setVersion read and write the schema's number; 0 is an empty database.
	version(ctx context.Context, q querier) (int, error)
	setVersion(ctx context.Context, tx *sql.Tx, n int) error
	// types spells out {bytes} in a migration.
	types(schema string) string
	// lock takes named locks, in the order given.
	lock(ctx context.Context, names []string, wait bool) (context.Context, func(), error)
	// explain adds the cause and the next step to an error of the database.
	explain(err error) error
}

// Connect opens a ledger, and makes or migrates it as needed. One from a newer
// version is refused untouched.
func Connect(ctx context.Context, opts Options) (*Ledger, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	l := &Ledger{Store{View{opts: opts, turn: make(chan struct{}, 1), witness: witnessFor(opts)}}}
	var err error
	if l.Shared() {
		l.db, l.engine, err = openPostgres(opts)
	} else {
		l.db, l.engine, err = openSQLite(ctx, opts)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the ledger: %w", err)
	}
	l.reader = reader{l.db}
	defer waiting.For(ctx, "the ledger to open")()
	if err := l.migrate(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the ledger: %w", l.engine.explain(err)), l.db.Close())
	}
	return l, nil
}

// Shared reports whether other machines may use this ledger too.
func (l *View) Shared() bool { return l.opts.URL != "" }

// Now reads the ledger's clock.
func (l *View) Now() time.Time { return l.opts.Now().UTC() }

// Ping reports whether the ledger can be read, and its log matches its checkpoint.
func (l *View) Ping(ctx context.Context) error {
	_, err := l.openTree(ctx, l.reader)
	return l.engine.explain(err)
}

// Close ends the use of the ledger. Every finished Update is already durable.
func (l *Ledger) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.witness.flush()
	return l.db.Close()
}

// Leave is Close for a process that ends now, when another is about to open the
// ledger. SQLite's write-ahead log stays for that one to fold into the database,
// which spares three flushes to disk. Every finished Update is as durable there.
func (l *Ledger) Leave() error {
	if l.Shared() {
		return l.Close()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.witness.flush()
	return nil
}

// ReuseSpace folds SQLite's write-ahead log into the database, so that the next
// Update writes over it and needs no more of the disk.
func (l *Ledger) ReuseSpace(ctx context.Context) {
	if !l.Shared() {
		_, _ = l.db.ExecContext(ctx, "PRAGMA wal_checkpoint(PASSIVE)") // what is not folded stays durable where it is
	}
}

// A Tx is the one transaction that may write, in any process.
type Tx struct{ Edit }

// An Edit is a transaction of a Store.
type Edit struct {
	reader
	// Now was read after the transaction won its lock.
	Now time.Time

	ledger *View
	tree   *tree // the log, once something is appended
}

// ErrUnwritable means that a transaction could not be started or committed.
var ErrUnwritable = errors.New("cannot write to the ledger")

// Update runs change in a transaction. Nil means that it is on disk. If change
// fails, nothing was written. After any other error it may have been: read again.
func (l *Ledger) Update(ctx context.Context, change func(*Tx) error) error {
	return l.update(ctx, change)
}

// Edit is Ledger.Update for what a Store may write.
func (l *Store) Edit(ctx context.Context, change func(*Edit) error) error {
	return l.update(ctx, func(tx *Tx) error { return change(&tx.Edit) })
}

func (l *Store) update(ctx context.Context, change func(*Tx) error) error {
	won := waiting.For(ctx, "another writer to finish with the ledger")
	defer won()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	raw, err := l.engine.begin(ctx)
	if won(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnwritable, l.engine.explain(err))
	}
	defer raw.Rollback()                            //nolint:errcheck // it has nothing to do after a commit
	if _, err := l.upToDate(ctx, raw); err != nil { // a newer program may have migrated it since it was opened
		return fmt.Errorf("%w: %w", ErrUnwritable, l.engine.explain(err))
	}
	tx := &Tx{Edit{reader: reader{raw}, Now: l.Now(), ledger: &l.View}}
	if err := change(tx); err != nil {
		return l.engine.explain(err)
	}
	checkpoint, err := tx.seal(ctx)
	if err == nil {
		err = raw.Commit()
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnwritable, l.engine.explain(err))
	}
	if checkpoint != "" {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.verified = checkpoint
		l.witness.saw(checkpoint)
	}
	return nil
}
