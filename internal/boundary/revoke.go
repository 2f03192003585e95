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

// RotateKey replaces the local key, and returns the one that signs attestations from now on:
// kms, unless that is nil. What the old ones signed stays trusted.
func RotateKey(ctx context.Context, home config.Home, kms *approvers.KMSKey, by string) (attest.Verifier, error) {
	old, err := Open(ctx, home)
	if err != nil {
		return nil, err
	}
	defer old.Close()
	// The old keys are retired before they are replaced, so a crash between the two loses nothing.
	if err := approvers.WriteRetired(home, old.keys.All()); err != nil {
		return nil, err
	}
	if err := approvers.WriteKMSKey(home, kms); err != nil {
		return nil, err
	}
	if err := durable.Replace(home.KeyFile(), attest.NewKey().PEM()); err != nil {
		return nil, err
	}
	b, err := Open(ctx, home)
	if err != nil {
		return nil, err
	}
	defer b.Close()
	next := b.keys.Attester().Verifier()
	reason := fmt.Sprintf("key %s follows key %s", next.ID(), old.keys.Attester().Verifier().ID())
	return next, b.ledger.Note(ctx, ledger.Entry{Event: ledger.Rotated, By: by, Reason: reason})
}

// Revoke ends the use of a pass, an agent or a key. A retired local key also stops being trusted.
func (b *Boundary) Revoke(ctx context.Context, kind ledger.Revocable, id, by string) error {
	if kind == ledger.AKey && (id == b.keys.Current.Public().ID() || id == b.keys.Attester().Verifier().ID()) {
		return errors.New("that is the local signing key; replace it first with \"git escrow key rotate\"")
	}
	if err := b.ledger.Update(ctx, func(tx *ledger.Tx) error { return tx.Revoke(ctx, kind, id, by) }); err != nil || kind != ledger.AKey {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(b.keys.Retired), func(key attest.Verifier) bool { return key.ID() == id })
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
