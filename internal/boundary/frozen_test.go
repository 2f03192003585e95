package boundary

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/ledger"
)

var freeze = flag.Bool("freeze", false, "add a frozen state folder of today's format, if there is none")

// frozenAt is the clock of every frozen state folder.
var frozenAt = func() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }

// writeFrozenKey gives a state folder the key that signed every frozen one, which
// they do not hold. It does not use package attest, so that the format stays fixed.
func writeFrozenKey(t *testing.T, dir string) (path string) {
	t.Helper()
	seed := sha256.Sum256([]byte("a frozen state folder"))
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(seed[:]))
	check(t, err)
	path = filepath.Join(dir, "key.pem")
	check(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600))
	return path
}

// TestEveryReleasedFormatOpens reads a state folder of each released format. They
// are never changed.
func TestEveryReleasedFormatOpens(t *testing.T) {
	t.Parallel()
	for version := 1; version <= ledger.Version; version++ {
		frozen, dir, ctx := fmt.Sprintf("testdata/state-v%d", version), t.TempDir(), t.Context()
		if _, err := os.Stat(frozen); err != nil && *freeze && version == ledger.Version {
			freezeState(t, frozen)
		}
		check(t, os.CopyFS(dir, os.DirFS(frozen)))
		writeFrozenKey(t, dir)
		w, err := openWorld(ctx, dir, ledger.Options{Now: frozenAt})
		check(t, err)
		defer w.b.Close()
		check(t, os.Rename(filepath.Join(dir, "world"), w.file()))

		_, err = w.b.ledger.Verify(ctx)
		check(t, err)
		n, err := Replay(ctx, w.b.Ledger(), func(e *ledger.Entry, why error) { t.Errorf("entry %d: %v", e.Index, why) })
		if check(t, err); n != 3 {
			t.Errorf("replayed %d decisions", n)
		}
		bundle, err := os.ReadFile(filepath.Join(dir, "bundle.json"))
		check(t, err)
		a, err := attest.Verify(bundle, w.b.keys.Current.Public())
		if check(t, err); a.Ref != topic || a.New != commitID(2) {
			t.Errorf("the attestation says %+v", a.Predicate)
		}
		check(t, w.b.ledger.CheckAgainst(ctx, a.Checkpoint))

		held, err := w.b.ledger.Records(ctx, ledger.Filter{States: ledger.Open})
		check(t, err)
		_, err = w.approve(ctx, held[0].ID)
		check(t, err)
		w.expect(t, held[0], ledger.Released, 2)
		if passes, err := w.b.ledger.Passes(ctx); err != nil || passes[0].Verify(w.b.keys.Current.Public(), frozenAt()) != nil {
			t.Errorf("the stored pass is no longer good: %v", err)
		}
	}
}

func freezeState(t *testing.T, dir string) {
	const settings = "version = 1\nprotected_branches = [\"release/*\"]\n\n[limits]\npush_size = \"1 GiB\"\n"
	state, ctx := t.TempDir(), t.Context()
	key := writeFrozenKey(t, state)
	check(t, os.WriteFile(filepath.Join(state, "config.toml"), []byte(settings), 0o600))
	w, err := openWorld(ctx, state, ledger.Options{Now: frozenAt})
	check(t, err)
	released, held := w.mustPush(t, ledger.Released, 1, topic), w.mustPush(t, ledger.Held, 1, trunk)
	w.mustPush(t, ledger.Denied, 1, odd)
	ahead := *held
	ahead.ID, ahead.Content = "", commitID(9)
	_, err = w.b.IssueAhead(ctx, &ahead, approvers.Issuer{Name: "reviewer", Role: attest.RolePerson, Signer: w.b.keys.Current}, time.Hour)
	check(t, err)
	receipt, err := w.b.ledger.Receipt(ctx, released.Receipt)
	check(t, errors.Join(err, w.b.Close(), os.Remove(key), os.Rename(w.file(), filepath.Join(state, "world"))))
	check(t, os.WriteFile(filepath.Join(state, "bundle.json"), receipt.Bundle, 0o600))
	check(t, os.CopyFS(dir, os.DirFS(state)))
}
