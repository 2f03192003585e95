package boundary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/ledger"
)

// RotateKey replaces the local key. What the old one signed stays trusted.
func RotateKey(ctx context.Context, home config.Home, by string) (attest.PublicKey, error) {
	next := attest.NewKey()
	old, err := Open(ctx, home)
	if err != nil {
		return next.Public(), err
	}
	defer old.Close()
	// The old key is retired before it is replaced, so a crash between the two loses nothing.
	if err := approvers.WriteRetired(home, old.keys.Trusted()); err != nil {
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
	reason := fmt.Sprintf("key %s follows key %s", next.Public().ID(), old.keys.Current.Public().ID())
	return next.Public(), b.ledger.Note(ctx, ledger.Entry{Event: ledger.Rotated, By: by, Reason: reason})
}

// Revoke ends the use of a pass, an agent or a key. A retired local key also stops being trusted.
func (b *Boundary) Revoke(ctx context.Context, kind ledger.Revocable, id, by string) error {
	if kind == ledger.AKey && id == b.keys.Current.Public().ID() {
		return errors.New("that is the local signing key; replace it first with \"git escrow key rotate\"")
	}
	if err := b.ledger.Update(ctx, func(tx *ledger.Tx) error { return tx.Revoke(ctx, kind, id, by) }); err != nil || kind != ledger.AKey {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(b.keys.Retired), func(key attest.PublicKey) bool { return key.ID() == id })
	if len(kept) == len(b.keys.Retired) {
		return nil
	}
	return approvers.WriteRetired(b.home, kept)
}

// Reinstate ends the revocation of an agent.
func (b *Boundary) Reinstate(ctx context.Context, agent, by string) error {
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error {
		if revoked, err := tx.IsRevoked(ctx, ledger.AnAgent, agent); err != nil || !revoked {
			return cmp.Or(err, fmt.Errorf("agent %q is not revoked", agent))
		}
		return tx.Reinstate(ctx, agent, by)
	})
}
