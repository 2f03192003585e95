package shadowremote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// Some remotes take a branch and refuse or hide the chain that goes with it: a
// contributor's fork does so to a maintainer. The push then lands alone, and its
// attestation stays in the ledger until the remote takes it.

// ledgerOnlyDir is the folder of the state with a file for each such remote.
// The file holds the remote's name.
const ledgerOnlyDir = "ledger-only"

// errChainRefused marks a refusal that may be of the attestation alone.
var errChainRefused = errors.New("the real remote refused the attestation")

// LedgerOnly names the remotes that lack attestations because they refused them.
func LedgerOnly(home config.Home) (remotes []text.Raw, err error) {
	dir := filepath.Join(home.State, ledgerOnlyDir)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if name, _ := os.ReadFile(filepath.Join(dir, entry.Name())); len(name) > 0 {
			remotes = append(remotes, text.Raw(name))
		}
	}
	return remotes, err
}

func (r *remote) ledgerOnlyFile() string {
	return filepath.Join(r.home.State, ledgerOnlyDir, fmt.Sprintf("%.12x", sha256.Sum256([]byte(r.name))))
}

// chains writes the attestations, and returns the moves of their refs.
func (rel *release) chains(ctx context.Context) (updates []git.RefUpdate, err error) {
	for _, a := range rel.admitted {
		update, err := a.Chains.Extend(ctx, rel.repo, a.Bundle)
		if err != nil {
			return nil, fmt.Errorf("cannot write the attestation: %w", err)
		}
		if update.Ref != "" {
			updates = append(updates, update)
		}
	}
	return updates, nil
}

// pushChains sends attestations of what has landed. Nobody needs to hear what
// the remote says to that.
func (rel *release) pushChains(ctx context.Context, chains ...git.RefUpdate) error {
	rel.quiet = true
	defer func() { rel.quiet = false }()
	return rel.push(ctx, chains, nil)
}

// restoreChains puts back the chains that the remote lacks, and reports whether
// it takes them. What is not put back now is found missing again at the next push.
func (rel *release) restoreChains(ctx context.Context) (taken bool) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	_ = rel.admitted[0].Chains.Restore(ctx, rel.repo, func(update git.RefUpdate) (bool, error) {
		// The chain may have seemed lost only in a listing from before another node's push.
		if now, err := rel.remote.list(ctx, time.Now()); err != nil || now.IDs[update.Ref] != update.Old {
			return false, err
		}
		err := rel.pushChains(ctx, update)
		if err != nil {
			giveUp() // the others would fare no better
		}
		return err == nil, err
	})
	if ctx.Err() != nil {
		return false
	}
	// What cannot be folded keeps its ref, and is tried again another day.
	_ = rel.admitted[0].Chains.Fold(ctx, rel.repo, func(updates ...git.RefUpdate) error { return rel.pushChains(ctx, updates...) })
	return true
}

// keepInLedger notes that a push has landed without its attestation, and says
// so unless that is known of the remote.
func (rel *release) keepInLedger(ctx context.Context, cause error) {
	_, _ = rel.remote.home.Dir(ledgerOnlyDir) // without it, this is only said again
	if errors.Is(durable.Create(rel.remote.ledgerOnlyFile(), []byte(rel.remote.name)), fs.ErrExist) {
		return
	}
	_ = rel.b.Store().Note(ctx, ledger.Entry{Event: "unpublished", Repo: text.Raw(rel.remote.name), Reason: cause.Error()})
	said := "the push has landed, but the real remote refuses or hides " + provenance.ChainPrefix + "; its attestations stay in the ledger, " +
		"where \"git escrow verify\" finds them, and are sent once it takes them"
	if p := rel.pusher; p != nil {
		p.x.Say("escrow: " + said)
	} else {
		slog.WarnContext(ctx, said, "remote", rel.remote.name)
	}
}
