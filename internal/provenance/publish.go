package provenance

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// Chains keeps one repository's chains in step with the ledger, for the length of one action.
type Chains struct {
	Store   *ledger.Store
	Keys    *approvers.Keys
	Repo    text.Raw
	Publish bool // attestations go to the repository, and not only to the ledger

	FoldAfter time.Duration // how long the chain of a branch that is gone keeps its ref; 0 for good
	started   bool          // Extend has begun a chain

	tips     map[string]string           // on the real remote; nil once they may be out of date
	seen     map[string]ledger.SeenChain // newly found in order
	lost     []string                    // lack attestations that the ledger has
	extended string                      // the tip of the action's own chain, with its attestation
	verified *attest.Attestation         // the last that verifyOwn read
}

// Inspect reads the chains that have changed since they were last seen.
// Their checkpoints find out a ledger that was put back from a backup.
func (c *Chains) Inspect(ctx context.Context, remote *git.Repo, tips map[string]string) error {
	known, err := c.Store.Chains(ctx, c.Repo)
	if err == nil && tips == nil {
		tips, err = remote.Refs(ctx, ChainPrefix)
	}
	if err != nil {
		return err
	}
	c.tips, c.seen, c.lost = tips, map[string]ledger.SeenChain{}, nil
	for name, last := range known {
		if last.Ours && tips[name] == "" {
			c.lost = append(c.lost, name)
		}
	}
	objects := remote.Objects(ctx)
	defer objects.Close()
	var checkpoints []string
	for name, tip := range tips {
		if tip == known[name].Tip {
			continue
		}
		newest, missing, err := c.readChain(ctx, objects, name, tip, known[name].Ours)
		if err != nil {
			return err
		}
		if newest != nil {
			checkpoints = append(checkpoints, newest.Checkpoint)
		}
		if len(missing) > 0 {
			c.lost = append(c.lost, name)
		} else {
			c.seen[name] = ledger.SeenChain{Tip: tip}
		}
	}
	if len(checkpoints) > 0 {
		err = c.Store.CheckAgainst(ctx, checkpoints...)
	}
	return err
}

// readChain returns our newest attestation in a chain and, if the chain is ours,
// the ledger's bundles that it lacks. It reads no further back than it must.
func (c *Chains) readChain(ctx context.Context, objects *git.Objects, name, tip string, ours bool) (newest *attest.Attestation, missing [][]byte, err error) {
	if ours {
		if missing, err = c.Store.Bundles(ctx, c.Repo, name); err != nil {
			return nil, nil, err
		}
	}
	wanted := map[[sha256.Size]byte]bool{}
	for _, bundle := range missing {
		wanted[sha256.Sum256(bundle)] = true
	}
	err = walkChain(objects, tip, func(link *Link) bool {
		if newest == nil {
			newest, _ = c.verifyOwn(link.Bundle)
		}
		delete(wanted, sha256.Sum256(link.Bundle))
		return len(wanted) > 0
	})
	return newest, slices.DeleteFunc(missing, func(bundle []byte) bool { return !wanted[sha256.Sum256(bundle)] }), err
}

// verifyOwn reads a bundle that one of our keys signed. A release asks for the
// same one several times, and must not change what it gets.
func (c *Chains) verifyOwn(bundle []byte) (*attest.Attestation, error) {
	var err error
	if c.verified == nil || !bytes.Equal(c.verified.Bundle, bundle) {
		c.verified, err = attest.VerifyWith(bundle, c.Keys.Trusted()...)
	}
	return c.verified, err
}

// Save notes the chains that Inspect found in order.
func (c *Chains) Save(ctx context.Context, tx *ledger.Tx) error {
	for name, seen := range c.seen {
		if err := tx.SawChain(ctx, c.Repo, name, seen); err != nil {
			return err
		}
	}
	return nil
}

// Landed notes that an action has landed with that attestation.
func (c *Chains) Landed(ctx context.Context, tx *ledger.Tx, r *ledger.Record, bundle []byte) error {
	a, err := c.verifyOwn(bundle)
	if errors.Is(err, attest.ErrUntrusted) {
		return nil // its key was revoked since, so the attestation counts for nothing
	} else if err != nil {
		return err
	}
	name := ChainRef(a.SignedBy(), a.Ref)
	landing := ledger.Landing{Repo: r.Repo, Ref: r.Target, Actor: r.Actor.Name, Old: a.Old, New: a.New, Commits: slices.Concat(a.Commits, a.OpenCommits), Chain: name, Receipt: r.Receipt}
	if err := tx.AddLanding(ctx, landing); err != nil {
		return err
	}
	return tx.SawChain(ctx, r.Repo, name, ledger.SeenChain{Tip: c.extended, Ours: true})
}

// Extend writes the commit that adds an attestation to its
// chain, as repo's refs show the chain, after whatever the chain has lost. It
// returns the update to land with the push, which is zero if there is none to make.
func (c *Chains) Extend(ctx context.Context, repo *git.Repo, bundle []byte) (git.RefUpdate, error) {
	if !c.Publish {
		return git.RefUpdate{}, nil
	}
	own, err := c.verifyOwn(bundle)
	if err != nil {
		return git.RefUpdate{}, err
	}
	name := ChainRef(own.SignedBy(), own.Ref)
	update, bundles := git.RefUpdate{Ref: name, Old: c.tips[name]}, [][]byte{bundle}
	if c.tips == nil || slices.Contains(c.lost, name) {
		if update.Old, bundles, err = c.chainLacks(ctx, repo, name, bundle); err != nil {
			return git.RefUpdate{}, err
		}
	}
	c.tips, c.lost = nil, slices.DeleteFunc(c.lost, func(lost string) bool { return lost == name })
	if update.New, err = c.appendAll(ctx, repo, update.Old, bundles); err != nil {
		return git.RefUpdate{}, err
	}
	if c.extended = update.New; update.New == update.Old {
		return git.RefUpdate{}, nil
	}
	c.started = update.Old == ""
	if len(bundles) > 1 {
		err = c.noteRestored(ctx, name)
	}
	return update, err
}

// chainLacks returns a chain's tip, and what it lacks: of the ledger's bundles,
// and then next, if that is not nil.
func (c *Chains) chainLacks(ctx context.Context, remote *git.Repo, name string, next []byte) (tip string, bundles [][]byte, err error) {
	if tip, err = remote.Tip(ctx, name); err != nil {
		return "", nil, err
	}
	known, err := c.Store.Chains(ctx, c.Repo)
	if err != nil {
		return "", nil, err
	}
	objects := remote.Objects(ctx)
	defer objects.Close()
	if tip == "" || tip != known[name].Tip {
		if _, bundles, err = c.readChain(ctx, objects, name, tip, known[name].Ours); err != nil {
			return "", nil, err
		}
	}
	// The ledger has a review's bundle before the chain does.
	bundles = slices.DeleteFunc(bundles, func(bundle []byte) bool { return bytes.Equal(bundle, next) })
	err = walkChain(objects, tip, func(link *Link) bool {
		if bytes.Equal(link.Bundle, next) {
			next = nil
		}
		return false
	})
	if next != nil {
		bundles = append(bundles, next)
	}
	return tip, bundles, err
}

// appendAll returns the tip of a chain with bundles added.
func (c *Chains) appendAll(ctx context.Context, repo *git.Repo, tip string, bundles [][]byte) (string, error) {
	if len(bundles) > 1 && tip != "" {
		// A writer may have pointed the ref at anything.
		objects := repo.Objects(ctx)
		defer objects.Close()
		if object, err := objects.Stat(tip); err != nil {
			return "", err
		} else if object.Type != "commit" {
			tip = ""
		}
	}
	var w *git.Writer
	for _, bundle := range bundles {
		a, err := c.verifyOwn(bundle)
		if errors.Is(err, attest.ErrUntrusted) {
			continue // of a revoked key
		} else if err != nil {
			return "", err
		}
		if w == nil {
			w = repo.Writer(cmp.Or(a.New, a.Old))
		}
		if tip, err = AppendLink(w, tip, a); err != nil {
			return "", err
		}
	}
	return tip, nil
}

// Restore puts back the repository's other chains that Inspect
// found missing or rewound. It costs nothing if there were none. Call
// it after the release. Land makes one update, and reports whether the ref moved.
func (c *Chains) Restore(ctx context.Context, repo *git.Repo, land func(git.RefUpdate) (bool, error)) error {
	if !c.Publish {
		return nil
	}
	var faults []error
	for _, name := range c.lost {
		faults = append(faults, c.restoreChain(ctx, repo, name, land))
	}
	c.lost = nil
	return errors.Join(faults...)
}

func (c *Chains) restoreChain(ctx context.Context, remote *git.Repo, name string, land func(git.RefUpdate) (bool, error)) error {
	tip, bundles, err := c.chainLacks(ctx, remote, name, nil)
	if err != nil {
		return err
	}
	restored, err := c.appendAll(ctx, remote, tip, bundles)
	if err != nil || restored == tip {
		return err
	}
	if moved, err := land(git.RefUpdate{Ref: name, Old: tip, New: restored}); err != nil || !moved {
		return err
	}
	return c.noteRestored(ctx, name)
}

func (c *Chains) noteRestored(ctx context.Context, name string) error {
	return c.Store.Note(ctx, ledger.Entry{Event: ledger.Restored, Repo: c.Repo, Target: text.Raw(name), Reason: "the chain was missing or rewound on the real remote"})
}
