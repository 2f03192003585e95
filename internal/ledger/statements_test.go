package ledger

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"
)

func TestAKeptStatementCanBeNestedAndCanFail(t *testing.T) {
	db, err := sql.Open(keepingSQLite, ":memory:")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	tx, err := db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback() //nolint:errcheck // nothing is kept
	ctx, r := t.Context(), reader{tx}
	if err := r.exec(ctx, "CREATE TABLE t (n INTEGER PRIMARY KEY)"); err != nil {
		t.Fatal(err)
	}
	for i, n := range []int{1, 2, 2, 3} {
		if err := r.exec(ctx, "INSERT INTO t VALUES ($1)", n); (err != nil) != (i == 2) {
			t.Fatalf("insert %d: %v", i, err)
		}
	}
	const above = "SELECT n FROM t WHERE n > $1 ORDER BY n"
	var outer, inner int
	var pairs []int
	err = r.each(ctx, above, []any{0}, []any{&outer}, func() error {
		for n := range maxKept + 1 { // so that it forgets the idle ones meanwhile
			if _, err := r.one(ctx, new(int), fmt.Sprint("SELECT ", n)); err != nil {
				return err
			}
		}
		return r.each(ctx, above, []any{outer}, []any{&inner}, func() error {
			pairs = append(pairs, 10*outer+inner)
			return nil
		})
	})
	if err != nil || !slices.Equal(pairs, []int{12, 13, 23}) {
		t.Errorf("got %v, %v", pairs, err)
	}
}
