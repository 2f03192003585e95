package provenance

import (
	"context"
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
)

// foldBucket has, for each repository, when its chains were last looked over.
const foldBucket = "chains-folded/v1"

// One fold takes at most this much, so that it stays brief and within a forge's limits.
const (
	mostFoldedChains = 200
	mostFoldedBytes  = 4 << 20
)

// archiveOf names the chain that takes over what a key attests about branches that are gone.
func archiveOf(a *attest.Attestation) string { return ChainRef(a.SignedBy(), "") }

// Fold moves the chains of branches that are long gone into their key's archive. It looks
// at most once a day, and only after Extend has started a chain. Land moves refs on the
// real remote. The archive lands before a chain is deleted, so no failure loses an attestation.
func (c *Chains) Fold(ctx context.Context, repo *git.Repo, land func(...git.RefUpdate) error) error {
	if !c.started || c.FoldAfter <= 0 {
		return nil
	}
	var last time.Time
	now := c.Store.Now()
	if _, err := c.Store.Get(ctx, foldBucket, string(c.Repo), &last); err != nil || now.Sub(last) < min(c.FoldAfter, 24*time.Hour) {
		return err
	}
	more, err := c.fold(ctx, repo, now.Add(-c.FoldAfter), land)
	if more && err == nil {
		return nil
	}
	return errors.Join(err, c.Store.Put(ctx, foldBucket, string(c.Repo), now))
}

func (c *Chains) fold(ctx context.Context, repo *git.Repo, before time.Time, land func(...git.RefUpdate) error) (more bool, err error) {
	idle, err := c.Store.IdleChains(ctx, c.Repo, before)
	if err != nil || len(idle) == 0 {
		return false, err
	}
	refs, err := repo.Refs(ctx, ChainPrefix, "refs/heads/")
	if err != nil {
		return false, err
	}
	objects := repo.Objects(ctx)
	defer objects.Close()
	var deletions []git.RefUpdate
	byArchive, archives, size := map[string][]*attest.Attestation{}, map[string]string{}, 0
	for _, name := range idle {
		if more = len(deletions) >= mostFoldedChains || size >= mostFoldedBytes; more {
			break
		}
		all, err := c.readIfGone(objects, name, refs, before)
		if err != nil {
			return false, err
		} else if len(all) == 0 {
			continue
		}
		archives[name], deletions = archiveOf(all[0]), append(deletions, git.RefUpdate{Ref: name, Old: refs[name]})
		byArchive[archives[name]] = append(byArchive[archives[name]], all...)
		for _, a := range all {
			size += len(a.Bundle)
		}
	}
	if len(deletions) == 0 {
		return false, nil
	}
	for _, name := range slices.Sorted(maps.Keys(byArchive)) {
		update, err := c.archive(ctx, repo, objects, git.RefUpdate{Ref: name, Old: refs[name]}, byArchive[name])
		if err == nil && update.New != update.Old {
			err = land(update)
		}
		if err != nil {
			return false, err
		}
	}
	if err := land(deletions...); err != nil {
		return false, err
	}
	// Until this is written, the chains count as lost, and would only be put back.
	return more, c.Store.Edit(ctx, func(tx *ledger.Edit) error { return tx.FoldChains(ctx, c.Repo, archives) })
}

// readIfGone returns a chain's attestations, if all are ours, old, and about a branch that is gone.
func (c *Chains) readIfGone(objects *git.Objects, name string, refs map[string]string, before time.Time) (all []*attest.Attestation, err error) {
	err = walkChain(objects, refs[name], func(link *Link) bool {
		a, err := c.verifyOwn(link.Bundle)
		if err != nil || ChainRef(a.SignedBy(), a.Ref) != name || !strings.HasPrefix(string(a.Ref), "refs/heads/") || refs[string(a.Ref)] != "" || !a.Time.Before(before) {
			all = nil
			return false
		}
		all = append(all, a)
		return true
	})
	return all, err
}

// archive completes the update that adds to an archive what it lacks of these attestations.
func (c *Chains) archive(ctx context.Context, repo *git.Repo, objects *git.Objects, u git.RefUpdate, all []*attest.Attestation) (git.RefUpdate, error) {
	has, err := bundlesIn(objects, u.Old)
	if err != nil {
		return u, err
	}
	slices.SortStableFunc(all, func(a, b *attest.Attestation) int { return a.Time.Compare(b.Time) })
	var lacked [][]byte
	for _, a := range all {
		if !has[sha256.Sum256(a.Bundle)] {
			lacked = append(lacked, a.Bundle)
		}
	}
	u.New, err = c.appendAll(ctx, repo, u.Old, lacked)
	return u, err
}

func bundlesIn(objects *git.Objects, tip string) (map[[sha256.Size]byte]bool, error) {
	has := map[[sha256.Size]byte]bool{}
	return has, walkChain(objects, tip, func(link *Link) bool {
		has[sha256.Sum256(link.Bundle)] = true
		return true
	})
}

// checkArchived lets a chain be deleted only if its key's archive had all of it before this push.
func (c *ChainChecker) checkArchived(ref, old string) error {
	refusal := errors.New("attestations cannot be deleted")
	fault := refusal
	err := walkChain(c.Objects, old, func(link *Link) bool {
		a, err := link.check(ref)
		if fault = refusal; err != nil || archiveOf(a) == ref {
			return false
		}
		name := archiveOf(a)
		if c.archived == nil {
			c.archived = map[string]map[[sha256.Size]byte]bool{}
		}
		if c.archived[name] == nil {
			if c.archived[name], err = bundlesIn(c.Objects, c.Tips[name]); err != nil {
				fault = err
				return false
			}
		}
		if c.archived[name][sha256.Sum256(link.Bundle)] {
			fault = nil
		}
		return fault == nil
	})
	return errors.Join(err, fault)
}
