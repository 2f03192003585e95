package boundary

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/durable"
	"example.com/git-escrow/internal/ledger"
)

// Keys are the local signing key, and the public halves of those before it.
type Keys struct {
	Current *attest.Key
	Retired []attest.PublicKey
}

// OpenKeys reads the local keys. At first use it makes one.
func OpenKeys(home config.Home) (*Keys, error) {
	if _, err := home.Dir(); err != nil {
		return nil, err
	}
	current, err := attest.OpenKey(home.KeyFile())
	if err != nil {
		return nil, err
	}
	keys := &Keys{Current: current}
	file, err := os.ReadFile(home.RetiredKeysFile())
	if err == nil && len(file) > 0 {
		keys.Retired, err = attest.ParsePublicKeys(file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read %s: %w", home.RetiredKeysFile(), err)
	}
	return keys, nil
}

// Trusted returns every key whose attestations count as ours, the current one first.
func (k *Keys) Trusted() []attest.PublicKey {
	return append([]attest.PublicKey{k.Current.Public()}, k.Retired...)
}

// Keys returns the local keys as they were when the boundary was opened.
func (b *Boundary) Keys() *Keys { return b.keys }

func writeRetired(home config.Home, keys []attest.PublicKey) error {
	var file []byte
	for _, key := range keys {
		file = append(file, key.PEM()...)
	}
	return durable.Replace(home.RetiredKeysFile(), file)
}

// RotateKey replaces the local key. What the old one signed stays trusted.
func RotateKey(ctx context.Context, home config.Home, by string) (attest.PublicKey, error) {
	next := attest.NewKey()
	old, err := Open(ctx, home)
	if err != nil {
		return next.Public(), err
	}
	defer old.Close()
	// The old key is retired before it is replaced, so a crash between the two loses nothing.
	if err := writeRetired(home, old.keys.Trusted()); err != nil {
		return next.Public(), err
	}
	if err := durable.Replace(home.KeyFile(), next.PEM()); err != nil {
		return next.Public(), err
	}
	b, err := Open(ctx, home)
	if err != nil {
		return next.Public(), err
	}
	defer b.Close()
	reason := fmt.Sprintf("key %s follows key %s", next.Public().ID(), old.Key().Public().ID())
	return next.Public(), b.ledger.Note(ctx, ledger.Entry{Event: ledger.Rotated, By: by, Reason: reason})
}

// RevokeKey ends the use of a key's passes. A retired local key also stops being trusted.
func (b *Boundary) RevokeKey(ctx context.Context, id, by string) error {
	if id == b.Key().Public().ID() {
		return errors.New("that is the local signing key; replace it first with \"git escrow key rotate\"")
	}
	if err := b.ledger.Update(ctx, func(tx *ledger.Tx) error { return tx.Revoke(ctx, ledger.AKey, id, by) }); err != nil {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(b.keys.Retired), func(key attest.PublicKey) bool { return key.ID() == id })
	if len(kept) == len(b.keys.Retired) {
		return nil
	}
	return writeRetired(b.home, kept)
}

// KnownKeys returns the local keys and those of the approvers.
func (b *Boundary) KnownKeys() []attest.PublicKey {
	keys := b.keys.Trusted()
	for _, a := range b.rules.Load().approvers {
		keys = append(keys, a.keys...)
	}
	return keys
}
