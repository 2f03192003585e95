package ledger

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
)

// Version is the version of the ledger's format.
const Version = len(migrations)

// migrations[n] takes a ledger from version n to n+1. Released ones never change.
var migrations = [...]string{`
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE log (idx {number} PRIMARY KEY, action TEXT NOT NULL, entry {bytes} NOT NULL, hashes {bytes} NOT NULL);
CREATE TABLE blobs (digest TEXT PRIMARY KEY, content {bytes} NOT NULL);

CREATE TABLE actions (
	first_entry {number} PRIMARY KEY, last_entry {number} NOT NULL, id TEXT NOT NULL UNIQUE,
	digest TEXT NOT NULL, state TEXT NOT NULL, door TEXT NOT NULL, actor TEXT NOT NULL,
	repo TEXT NOT NULL, target TEXT NOT NULL, task TEXT, unit TEXT, slot TEXT, stage TEXT, patch TEXT,
	record {bytes} NOT NULL);
CREATE INDEX actions_by_digest ON actions (digest);
CREATE INDEX actions_by_state ON actions (state, first_entry);
CREATE INDEX actions_by_task ON actions (task) WHERE task IS NOT NULL;
CREATE INDEX actions_by_unit ON actions (unit) WHERE unit IS NOT NULL;
CREATE INDEX actions_by_slot ON actions (slot, state) WHERE slot IS NOT NULL;
CREATE INDEX actions_by_stage ON actions (stage) WHERE stage IS NOT NULL;

CREATE TABLE passes (nonce TEXT PRIMARY KEY, digest TEXT NOT NULL, issued {number} NOT NULL, pass {bytes} NOT NULL);
CREATE INDEX passes_by_digest ON passes (digest);
CREATE TABLE nonces (nonce TEXT PRIMARY KEY, receipt TEXT NOT NULL);
CREATE TABLE receipts (
	id TEXT PRIMARY KEY, action TEXT NOT NULL, actor TEXT NOT NULL, admitted {number} NOT NULL,
	passes {bytes} NOT NULL, bundle {bytes});
CREATE INDEX receipts_by_actor ON receipts (actor, admitted);
CREATE TABLE revocations (kind TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (kind, name));

CREATE TABLE attested (repo TEXT NOT NULL, chain TEXT NOT NULL, entry {number} NOT NULL, receipt TEXT NOT NULL, PRIMARY KEY (repo, chain, entry));
CREATE TABLE chains (repo TEXT NOT NULL, chain TEXT NOT NULL, tip TEXT NOT NULL, ours {number} NOT NULL, PRIMARY KEY (repo, chain));
CREATE TABLE authors (repo TEXT NOT NULL, commit_id TEXT NOT NULL, actor TEXT NOT NULL, PRIMARY KEY (repo, commit_id, actor));

CREATE TABLE stages (name TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (name, path));
CREATE INDEX stages_by_digest ON stages (digest);
CREATE TABLE files (digest TEXT NOT NULL, part {number} NOT NULL, content {bytes} NOT NULL, PRIMARY KEY (digest, part));
CREATE TABLE shelves (shelf TEXT NOT NULL, name TEXT NOT NULL, value {bytes} NOT NULL, PRIMARY KEY (shelf, name));
`}

// migrate brings the schema up to date in one transaction.
func (l *Ledger) migrate(ctx context.Context) error {
	if done, err := l.upToDate(ctx, l.db); done || err != nil {
		return err
	}
	tx, err := l.engine.begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it has nothing to do after a commit
	if done, err := l.upToDate(ctx, tx); done || err != nil {
		return err // another process came first
	}
	from, err := l.engine.version(ctx, tx)
	if err != nil {
		return err
	}
	for n := from; n < Version; n++ {
		if _, err := tx.ExecContext(ctx, l.engine.types(migrations[n])); err != nil {
			return fmt.Errorf("migration %d: %w", n+1, err)
		}
	}
	if from == 0 {
		empty := checkpoint{origin: origin{ledger: strings.ToLower(rand.Text())}, root: emptyRoot()}
		signed, err := l.sign(empty)
		if err == nil {
			err = reader{tx}.setMeta(ctx, "checkpoint", signed)
		}
		if err != nil {
			return err
		}
	}
	if err := l.engine.setVersion(ctx, tx, Version); err != nil {
		return err
	}
	return tx.Commit()
}

func (l *View) upToDate(ctx context.Context, q querier) (bool, error) {
	n, err := l.engine.version(ctx, q)
	if err == nil && (n > Version || n < 0) {
		err = fmt.Errorf("its format is version %d, and this git-escrow reads up to version %d; install a newer git-escrow", n, Version)
	}
	return n == Version, err
}

func (r reader) setMeta(ctx context.Context, name, value string) error {
	return r.exec(ctx, "INSERT INTO meta VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value", name, value)
}
