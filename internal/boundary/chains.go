package boundary

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/chain"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// chainState is what one judgement found out about a repository's chains.
type chainState struct {
	tips     map[string]string           // on the real remote; nil once they may be out of date
	seen     map[string]ledger.SeenChain // newly found in order
	lost     []string                    // lack attestations that the ledger has
	extended string                      // the tip of the action's own chain, with its attestation
}

// inspectChains reads the chains that have changed since they were last seen.
// Their checkpoints find out a ledger that was put back from a backup.
func (b *Boundary) inspectChains(ctx context.Context, remote *git.Repo, repo text.Raw, tips map[string]string) (chainState, error) {
	known, err := b.ledger.Chains(ctx, repo)
	if err == nil && tips == nil {
		tips, err = remote.Refs(ctx, chain.Prefix)
	}
	if err != nil {
		return chainState{}, err
	}
	state := chainState{tips: tips, seen: map[string]ledger.SeenChain{}}
	for name, last := range known {
		if last.Ours && tips[name] == "" {
			state.lost = append(state.lost, name)
		}
	}
	objects := remote.Objects(ctx)
	defer objects.Close()
	var checkpoints []string
	for name, tip := range tips {
		if tip == known[name].Tip {
			continue
		}
		newest, missing, err := b.readChain(ctx, objects, repo, name, tip, known[name].Ours)
		if err != nil {
			return chainState{}, err
		}
		if newest != nil {
			checkpoints = append(checkpoints, newest.Checkpoint)
		}
		if len(missing) > 0 {
			state.lost = append(state.lost, name)
		} else {
			state.seen[name] = ledger.SeenChain{Tip: tip}
		}
	}
	if len(checkpoints) > 0 {
		err = b.ledger.CheckAgainst(ctx, checkpoints...)
	}
	return state, err
}

// readChain returns our newest attestation in a chain and, if the chain is ours,
// the ledger's bundles that it lacks. It reads no further back than it must.
func (b *Boundary) readChain(ctx context.Context, objects *git.Objects, repo text.Raw, name, tip string, ours bool) (newest *attest.Attestation, missing [][]byte, err error) {
	if ours {
		if missing, err = b.ledger.Bundles(ctx, repo, name); err != nil {
			return nil, nil, err
		}
	}
	wanted := map[[sha256.Size]byte]bool{}
	for _, bundle := range missing {
		wanted[sha256.Sum256(bundle)] = true
	}
	err = chain.Walk(objects, tip, func(link *chain.Link) bool {
		if newest == nil {
			newest, _ = b.verifyOwn(link.Bundle)
		}
		delete(wanted, sha256.Sum256(link.Bundle))
		return len(wanted) > 0
	})
	return newest, slices.DeleteFunc(missing, func(bundle []byte) bool { return !wanted[sha256.Sum256(bundle)] }), err
}

// verifyOwn reads a bundle that one of our keys signed. A release asks for the
// same one several times, and must not change what it gets.
func (b *Boundary) verifyOwn(bundle []byte) (*attest.Attestation, error) {
	if last := b.verified.Load(); last != nil && bytes.Equal(last.Bundle, bundle) {
		return last, nil
	}
	a, err := attest.Verify(bundle, b.keys.Trusted()...)
	b.verified.Store(a)
	return a, err
}

func (c *change) keepChains(ctx context.Context, it *item) error {
	for name, seen := range it.chains.seen {
		if err := c.SawChain(ctx, it.Repo, name, seen); err != nil {
			return err
		}
	}
	return nil
}

// ExtendChain writes the commit that adds an admission's attestation to its
// chain, as repo's refs show the chain, after whatever the chain has lost. It
// returns the update to land with the push, which is zero if there is none to make.
func (b *Boundary) ExtendChain(ctx context.Context, repo *git.Repo, a Admission) (git.RefUpdate, error) {
	if !b.Settings().Attestations.Push {
		return git.RefUpdate{}, nil
	}
	own, err := b.verifyOwn(a.Bundle)
	if err != nil {
		return git.RefUpdate{}, err
	}
	state, name := cmp.Or(a.chains, &chainState{}), chain.Ref(own.Key, own.Ref)
	update, bundles := git.RefUpdate{Ref: name, Old: state.tips[name]}, [][]byte{a.Bundle}
	if state.tips == nil || slices.Contains(state.lost, name) {
		if update.Old, bundles, err = b.chainLacks(ctx, repo, a.Record.Repo, name, a.Bundle); err != nil {
			return git.RefUpdate{}, err
		}
	}
	state.tips, state.lost = nil, slices.DeleteFunc(state.lost, func(lost string) bool { return lost == name })
	if update.New, err = b.appendAll(ctx, repo, update.Old, bundles); err != nil {
		return git.RefUpdate{}, err
	}
	if state.extended = update.New; update.New == update.Old {
		return git.RefUpdate{}, nil
	}
	if len(bundles) > 1 {
		err = b.noteRestored(ctx, a.Record.Repo, name)
	}
	return update, err
}

// ExtendChainAsSeen is ExtendChain that starts no git: it takes the chain to be
// where the ledger last saw it in order. Use it only for an attestation that was
// never written, and if the update then fails, call ExtendChain.
func (b *Boundary) ExtendChainAsSeen(ctx context.Context, repo *git.Repo, a Admission) (git.RefUpdate, error) {
	known, err := b.ledger.Chains(ctx, a.Record.Repo)
	if err != nil {
		return git.RefUpdate{}, err
	}
	name := chain.Ref(b.Key().Public(), a.Record.Target)
	if seen := known[name]; a.chains != nil && (seen.Tip != "" || !seen.Ours) {
		a.chains.tips = map[string]string{name: seen.Tip}
	}
	return b.ExtendChain(ctx, repo, a)
}

// chainLacks returns a chain's tip, and what it lacks: of the ledger's bundles,
// and then next, if that is not nil.
func (b *Boundary) chainLacks(ctx context.Context, remote *git.Repo, repo text.Raw, name string, next []byte) (tip string, bundles [][]byte, err error) {
	tips, err := remote.Refs(ctx, name)
	if err != nil {
		return "", nil, err
	}
	known, err := b.ledger.Chains(ctx, repo)
	if err != nil {
		return "", nil, err
	}
	objects := remote.Objects(ctx)
	defer objects.Close()
	if tip = tips[name]; tip == "" || tip != known[name].Tip {
		if _, bundles, err = b.readChain(ctx, objects, repo, name, tip, known[name].Ours); err != nil {
			return "", nil, err
		}
	}
	// The ledger has a review's bundle before the chain does.
	bundles = slices.DeleteFunc(bundles, func(bundle []byte) bool { return bytes.Equal(bundle, next) })
	err = chain.Walk(objects, tip, func(link *chain.Link) bool {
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
func (b *Boundary) appendAll(ctx context.Context, repo *git.Repo, tip string, bundles [][]byte) (string, error) {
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
		a, err := b.verifyOwn(bundle)
		if errors.Is(err, attest.ErrUntrusted) {
			continue // of a revoked key
		} else if err != nil {
			return "", err
		}
		if w == nil {
			w = repo.Writer(cmp.Or(a.New, a.Old))
		}
		if tip, err = chain.Append(w, tip, a); err != nil {
			return "", err
		}
	}
	return tip, nil
}

// RestoreChains puts back the repository's other chains that the judgement of an
// admission found missing or rewound. It costs nothing if there were none. Call
// it after the release. Land makes one update, and reports whether the ref moved.
func (b *Boundary) RestoreChains(ctx context.Context, repo *git.Repo, a Admission, land func(git.RefUpdate) (bool, error)) error {
	if a.chains == nil || !b.Settings().Attestations.Push {
		return nil
	}
	var faults []error
	for _, name := range a.chains.lost {
		faults = append(faults, b.restoreChain(ctx, repo, a.Record.Repo, name, land))
	}
	a.chains.lost = nil
	return errors.Join(faults...)
}

func (b *Boundary) restoreChain(ctx context.Context, remote *git.Repo, repo text.Raw, name string, land func(git.RefUpdate) (bool, error)) error {
	tip, bundles, err := b.chainLacks(ctx, remote, repo, name, nil)
	if err != nil {
		return err
	}
	restored, err := b.appendAll(ctx, remote, tip, bundles)
	if err != nil || restored == tip {
		return err
	}
	if moved, err := land(git.RefUpdate{Ref: name, Old: tip, New: restored}); err != nil || !moved {
		return err
	}
	return b.noteRestored(ctx, repo, name)
}

func (b *Boundary) noteRestored(ctx context.Context, repo text.Raw, name string) error {
	return b.ledger.Note(ctx, ledger.Entry{Event: ledger.Restored, Repo: repo, Target: text.Raw(name), Reason: "the chain was missing or rewound on the real remote"})
}
