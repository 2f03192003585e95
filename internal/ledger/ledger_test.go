package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/testrepos"
)

// TestLedger is the one suite that both databases pass.
func TestLedger(t *testing.T) {
	suite := func(t *testing.T, newURL func(*testing.T) string) {
		for name, test := range map[string]func(*testing.T, Options){
			"records keep any bytes":            recordsKeepAnyBytes,
			"a change of state is conditional":  changesAreConditional,
			"a failed update writes nothing":    failedUpdatesWriteNothing,
			"writers do not lose updates":       writersDoNotLoseUpdates,
			"a nonce is used once":              noncesAreUsedOnce,
			"old inputs are dropped":            onlyOldInputsOfEndedActionsAreDropped,
			"idle chains fold":                  idleChainsFold,
			"locks exclude":                     locksExclude,
			"a new name keeps what has landed":  newNamesKeepWhatHasLanded,
			"stages come back whole":            stagesComeBackWhole,
			"a newer ledger is refused":         newerLedgersAreRefused,
			"each alteration is found":          alterationsAreFound,
			"a log that was cut back is found":  cutLogsAreFound,
			"a reopened log verifies":           reopenedLogsVerify,
			"another key cannot write to a log": otherKeysCannotWrite,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, Options{Dir: t.TempDir(), URL: newURL(t), Key: attest.NewKey()})
			})
		}
	}
	t.Run("sqlite", func(t *testing.T) { suite(t, func(*testing.T) string { return "" }) })
	t.Run("postgres", func(t *testing.T) {
		server := testrepos.StartPostgres(t)
		suite(t, func(t *testing.T) string { return server.NewDatabase(t) })
	})
}

var check = testrepos.Must

func connect(t testing.TB, opts Options) *Ledger {
	t.Helper()
	l, err := Connect(t.Context(), opts)
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func save(ctx context.Context, l *Ledger, r *Record) error {
	return l.Update(ctx, func(tx *Tx) error { return tx.Save(ctx, r, Entry{}) })
}

func heldPush(ref text.Raw) *Record {
	return &Record{State: Held, Door: "door", Action: Action{Kind: facts.KindPush, Actor: facts.Actor{Name: "bot", Agent: true}, Repo: "repo", Target: ref}}
}

func recordsKeepAnyBytes(t *testing.T, opts Options) {
	l, ctx := connect(t, opts), t.Context()
	names := []text.Raw{"a\xff", "a\xfe", "a\x00b", `a\xff`, "'; DROP TABLE actions; --", "é"}
	for _, name := range names {
		check(t, save(ctx, l, heldPush(name)))
	}
	for _, name := range names {
		found, err := l.Records(ctx, Filter{Target: name})
		if check(t, err); len(found) != 1 || found[0].Target != name {
			t.Fatalf("%q found %v", name, found)
		}
		if again, err := l.Record(ctx, strings.ToUpper(found[0].Short())); err != nil || again.ID != found[0].ID {
			t.Errorf("a short id gave %v, %v", again, err)
		}
	}
	if _, err := l.Record(ctx, "%"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a wildcard gave %v", err)
	}
}

func changesAreConditional(t *testing.T, opts Options) {
	l, ctx, first := connect(t, opts), t.Context(), heldPush("main")
	check(t, save(ctx, l, first))
	second, err := l.Record(ctx, first.ID)
	check(t, err)
	first.State, second.State = Discarded, Admitted
	check(t, save(ctx, l, first))
	if err := save(ctx, l, second); !errors.Is(err, ErrChanged) {
		t.Errorf("a save from an old copy gave %v", err)
	}
	next := heldPush("main")
	if check(t, save(ctx, l, next)); next.Attempt != 2 || next.ID == first.ID {
		t.Errorf("the next attempt is %d, %s", next.Attempt, next.ID)
	}
}

func failedUpdatesWriteNothing(t *testing.T, opts Options) {
	l, ctx, cause := connect(t, opts), t.Context(), errors.New("no")
	err := l.Update(ctx, func(tx *Tx) error { return errors.Join(tx.Save(ctx, heldPush("main"), Entry{}), cause) })
	entries, verifyErr := l.Verify(ctx)
	if n, _ := l.Count(ctx, Filter{}); !errors.Is(err, cause) || n != 0 || entries != 0 || verifyErr != nil {
		t.Errorf("%v left %d records and %d entries: %v", err, n, entries, verifyErr)
	}
}

func writersDoNotLoseUpdates(t *testing.T, opts Options) {
	const writers, rounds = 6, 5
	ctx := t.Context()
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			l, err := Connect(ctx, opts) // they also race to make the ledger
			if err != nil {
				t.Error(err)
				return
			}
			defer l.Close()
			for range rounds {
				if err := save(ctx, l, heldPush("main")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	if n, err := connect(t, opts).Verify(ctx); err != nil || n != writers*rounds {
		t.Errorf("%d entries: %v", n, err)
	}
}

func noncesAreUsedOnce(t *testing.T, opts Options) {
	l, ctx := connect(t, opts), t.Context()
	use := func(id string) error {
		return l.Update(ctx, func(tx *Tx) error { return tx.AddReceipt(ctx, Receipt{ID: id, Passes: []attest.Pass{{Nonce: "n"}}}) })
	}
	check(t, use("first"))
	if use("second") == nil {
		t.Error("the nonce was used twice")
	}
	if _, err := l.Receipt(ctx, "second"); !errors.Is(err, ErrNotFound) {
		t.Errorf("the second receipt: %v", err)
	}
}

func locksExclude(t *testing.T, opts Options) {
	one, other, ctx := connect(t, opts), connect(t, opts), t.Context()
	_, unlock, err := one.Lock(ctx, "a", "b")
	check(t, err)
	if _, _, err := other.TryLock(ctx, "b", "0"); !errors.Is(err, ErrBusy) {
		t.Fatalf("a held lock gave %v", err)
	}
	brief, stop := context.WithTimeout(ctx, 50*time.Millisecond)
	defer stop()
	if _, _, err := other.Lock(brief, "a"); err == nil {
		t.Fatal("a held lock was won")
	}
	unlock()
	_, unlock, err = other.Lock(ctx, "0", "a", "b")
	check(t, err)
	unlock()
}

func stagesComeBackWhole(t *testing.T, opts Options) {
	l, ctx, dir := connect(t, opts), t.Context(), t.TempDir()
	files := map[string][]byte{"empty": {}, "objects/pack/big": bytes.Repeat([]byte("0123456789"), 250_000)}
	for name, content := range files {
		check(t, errors.Join(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700), os.WriteFile(filepath.Join(dir, name), content, 0o600)))
	}
	check(t, errors.Join(l.PutStage(ctx, "one", dir), l.PutStage(ctx, "two", dir), l.DeleteStage(ctx, "one")))
	copied := t.TempDir()
	check(t, l.GetStage(ctx, "two", copied))
	for name, content := range files {
		if got, err := os.ReadFile(filepath.Join(copied, name)); err != nil || !bytes.Equal(got, content) {
			t.Errorf("%s: %d bytes, %v", name, len(got), err)
		}
	}
	check(t, l.DeleteStage(ctx, "two"))
	if left, err := l.one(ctx, new(int), "SELECT 1 FROM files"); left || err != nil || !errors.Is(l.GetStage(ctx, "two", t.TempDir()), ErrNotFound) {
		t.Errorf("a deleted stage is still there: %v", err)
	}
}

func newerLedgersAreRefused(t *testing.T, opts Options) {
	l, ctx := connect(t, opts), t.Context()
	tx, err := l.engine.begin(ctx)
	check(t, err)
	check(t, errors.Join(l.engine.setVersion(ctx, tx, Version+1), tx.Commit()))
	if err := save(ctx, l, heldPush("late")); err == nil || !strings.Contains(err.Error(), "newer git-escrow") {
		t.Errorf("a write to a ledger that was migrated meanwhile gave %v", err)
	}
	check(t, l.Close())
	before, _ := os.ReadFile(filepath.Join(opts.Dir, FileName))
	if _, err := Connect(ctx, opts); err == nil || !strings.Contains(err.Error(), "newer git-escrow") {
		t.Errorf("a newer ledger gave %v", err)
	}
	if after, _ := os.ReadFile(filepath.Join(opts.Dir, FileName)); !bytes.Equal(before, after) {
		t.Error("it was touched")
	}
}

// fill writes 5 holds, an admission with its receipt, and a revocation.
func fill(t *testing.T, l *Ledger) {
	ctx := t.Context()
	var r *Record
	for i := range 5 {
		r = heldPush(text.Raw(fmt.Sprint("branch", i)))
		check(t, save(ctx, l, r))
	}
	r.State, r.Receipt = Admitted, "receipt"
	check(t, l.Update(ctx, func(tx *Tx) error {
		var err error
		r.Input, err = tx.PutBlob(ctx, []byte("{}"))
		return errors.Join(err,
			tx.Save(ctx, r, Entry{Nonces: []string{"n"}}),
			tx.AddReceipt(ctx, Receipt{ID: r.Receipt, Passes: []attest.Pass{{Nonce: "n"}}}),
			tx.Revoke(ctx, AnAgent, "bot", "admin"))
	}))
}

func alterationsAreFound(t *testing.T, opts Options) {
	l, ctx := connect(t, opts), t.Context()
	fill(t, l)
	tables := []string{"log", "actions", "nonces", "revocations", "meta", "blobs"}
	for _, table := range tables {
		check(t, l.exec(ctx, fmt.Sprintf("CREATE TABLE kept_%s AS SELECT * FROM %[1]s", table)))
	}
	for name, alteration := range map[string]string{
		"edited":             "UPDATE log SET entry = (SELECT entry FROM log WHERE idx = 1) WHERE idx = 2",
		"edited with hashes": "UPDATE log SET entry = (SELECT entry FROM log WHERE idx = 0), hashes = (SELECT hashes FROM log WHERE idx = 0) WHERE idx = 6",
		"removed":            "DELETE FROM log WHERE idx = 3",
		"first removed":      "DELETE FROM log WHERE idx = 0",
		"reordered":          "UPDATE log SET idx = 99 WHERE idx = 1; UPDATE log SET idx = 1 WHERE idx = 3; UPDATE log SET idx = 3 WHERE idx = 99",
		"cut":                "DELETE FROM log WHERE idx = 6",
		"emptied":            "DELETE FROM log",
		"put before":         "INSERT INTO log SELECT -1, action, entry, hashes FROM log WHERE idx = 0",
		"added":              "INSERT INTO log SELECT 7, action, entry, hashes FROM log WHERE idx = 0",
		"checkpoint edited":  "UPDATE meta SET value = replace(value, '\n7\n', '\n6\n'); DELETE FROM log WHERE idx = 6",
		"checkpoint removed": "DELETE FROM meta WHERE name = 'checkpoint'",
		"record edited":      "UPDATE actions SET record = (SELECT record FROM actions WHERE first_entry = 0) WHERE first_entry = 1",
		"record hidden":      "UPDATE actions SET state = 'discarded' WHERE first_entry = 1",
		"record removed":     "DELETE FROM actions WHERE first_entry = 2",
		"record run ahead":   "UPDATE actions SET last_entry = 50 WHERE first_entry = 2",
		"input edited":       "UPDATE blobs SET content = (SELECT entry FROM log WHERE idx = 0)",
		"input removed":      "DELETE FROM blobs",
		"nonce freed":        "DELETE FROM nonces",
		"revocation lifted":  "DELETE FROM revocations",
	} {
		if n, err := l.Verify(ctx); n != 7 || err != nil {
			t.Fatalf("before %s: %d entries, %v", name, n, err)
		}
		check(t, l.exec(ctx, alteration))
		if _, err := l.Verify(ctx); !errors.Is(err, ErrAltered) {
			t.Errorf("%s: %v", name, err)
		}
		for _, table := range tables {
			check(t, l.exec(ctx, fmt.Sprintf("DELETE FROM %s; INSERT INTO %[1]s SELECT * FROM kept_%[1]s", table)))
		}
	}
}

// cutBack writes two more entries, then puts the log back as it was. It returns the lost checkpoint.
func cutBack(t *testing.T, opts Options) string {
	l, ctx := connect(t, opts), t.Context()
	fill(t, l)
	earlier, _ := l.Checkpoint(ctx)
	check(t, l.Note(ctx, Entry{Event: Refused}, Entry{Event: Refused}))
	lost, _ := l.Checkpoint(ctx)
	check(t, errors.Join(l.exec(ctx, "DELETE FROM log WHERE idx > 6"), l.setMeta(ctx, "checkpoint", earlier), l.Close()))
	return lost
}

func cutLogsAreFound(t *testing.T, opts Options) {
	lost := cutBack(t, opts)
	l, ctx := connect(t, opts), t.Context()
	if _, err := l.Verify(ctx); !errors.Is(err, ErrAltered) {
		t.Errorf("verify gave %v", err)
	}
	if err := l.Note(ctx, Entry{Event: Refused}); !errors.Is(err, ErrAltered) {
		t.Errorf("an append gave %v", err)
	}
	// A backup of the whole folder has no witness, and may grow past the lost size.
	check(t, os.Remove(l.witness.path))
	for range 3 {
		if err := l.CheckAgainst(ctx, "junk", lost); !errors.Is(err, ErrAltered) {
			t.Errorf("the lost checkpoint gave %v", err)
		}
		check(t, l.Note(ctx, Entry{Event: Judged}, Entry{Event: Judged}))
	}
}

func reopenedLogsVerify(t *testing.T, opts Options) {
	lost := cutBack(t, opts)
	l, ctx := connect(t, opts), t.Context()
	check(t, l.exec(ctx, "DELETE FROM log WHERE idx = 1; DELETE FROM nonces; UPDATE actions SET state = 'stale' WHERE first_entry = 2"))
	pass := attest.Pass{Nonce: "p", NotAfter: time.Now().Add(time.Hour).UnixMilli()}
	check(t, l.exec(ctx, "INSERT INTO passes VALUES ('p', '', 0, $1)", fmt.Appendf(nil, `{"nonce":"p","not_after":%d}`, pass.NotAfter)))
	check(t, l.Reopen(ctx, "admin", "restored"))
	_, err := l.Verify(ctx)
	check(t, errors.Join(err, l.CheckAgainst(ctx, lost)))
	admitted, _ := l.Count(ctx, Filter{States: []State{Admitted}})
	if revoked, _ := l.IsRevoked(ctx, APass, pass.Nonce); !revoked || admitted != 0 {
		t.Errorf("revoked is %v, and %d are still admitted", revoked, admitted)
	}
}

func otherKeysCannotWrite(t *testing.T, opts Options) {
	fill(t, connect(t, opts))
	old := opts.Key.Public()
	opts.Key = attest.NewKey()
	if err := connect(t, opts).Note(t.Context(), Entry{}); !errors.Is(err, ErrAltered) {
		t.Errorf("another key gave %v", err)
	}
	opts.Retired = []attest.PublicKey{old}
	check(t, connect(t, opts).Note(t.Context(), Entry{}))
}

func newNamesKeepWhatHasLanded(t *testing.T, opts Options) {
	l, ctx := connect(t, opts), t.Context()
	// A deleted repository had the new name, and a neighbour's starts as the old one does.
	const from, to, neighbour text.Raw = "équipe/app", "lamp", "équipe/app2"
	for repo, actor := range map[text.Raw]string{from: "bot", to: "gone", neighbour: "bot"} {
		check(t, l.Update(ctx, func(tx *Tx) error {
			_, err := tx.Append(ctx, Entry{Event: "released"})
			check(t, err)
			check(t, tx.SawChain(ctx, repo, "chain", SeenChain{Tip: actor}))
			return tx.AddLanding(ctx, Landing{Repo: repo, Ref: "topic", Actor: actor, New: "c1", Commits: []string{"c1"}, Chain: "chain"})
		}))
	}
	check(t, l.Update(ctx, func(tx *Tx) error { return tx.RenameRepo(ctx, from, to) }))

	for repo, want := range map[text.Raw]bool{from: false, to: true, neighbour: true} {
		owns, err := l.Owns(ctx, Action{Actor: facts.Actor{Name: "bot"}, Repo: repo, Target: "topic"}, "c1", []string{"c1"}, true)
		check(t, err)
		chains, err := l.Chains(ctx, repo)
		if check(t, err); owns != want || (chains["chain"].Tip == "bot") != want {
			t.Errorf("in %s the branch is the agent's own: %v, and the chains are %v", repo, owns, chains)
		}
	}
}
