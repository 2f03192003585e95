package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/shadowremote"
)

// resolveRange reads BASE..TIP, where a missing side is HEAD, into commit ids.
func resolveRange(c *cli.Context, repo *git.Repo, written string) (base, tip string, err error) {
	base, tip, ok := strings.Cut(written, "..")
	if !ok || strings.HasPrefix(tip, ".") {
		return "", "", usagef(c, "%q is not a range such as main..topic", written)
	}
	for _, side := range []*string{&base, &tip} {
		name := *side
		if name == "" {
			name = "HEAD"
		}
		if *side, err = repo.Resolve(c.Context, name+"^{commit}"); err != nil {
			return "", "", fmt.Errorf("%q names no commit here; check the spelling, or fetch it first", name)
		}
	}
	return base, tip, nil
}

// A remoteAddress is a checkout's FetchURL or its PushURL.
type remoteAddress func(ctx context.Context, name string) (string, error)

// gatherEvidence collects what the trusted keys attest, from wherever the flags say.
// A remote can have two addresses, and address picks one.
func gatherEvidence(c *cli.Context, clone *git.Checkout, address remoteAddress, keys []attest.Verifier) (*provenance.Evidence, error) {
	// A repository with no origin, such as a forge's own, has its chains at hand.
	var remote *git.Upstream
	if url, err := address(c.Context, c.String("remote")); err == nil {
		if remote, err = clone.Upstream(c.Context, url); err != nil {
			return nil, err
		}
	} else if c.IsSet("remote") {
		return nil, err
	}
	evidence, err := provenance.Gather(c.Context, clone, remote, keys)
	if err != nil {
		return nil, err
	}
	if err := addBundles(c, evidence); err != nil {
		evidence.Close()
		return nil, err
	}
	evidence.OnlyOf(c.StringSlice("repository"))
	return evidence, nil
}

// addBundles adds those of --bundles, and the ledger's where it alone keeps them.
func addBundles(c *cli.Context, evidence *provenance.Evidence) error {
	for _, path := range c.StringSlice("bundles") {
		if err := evidence.AddFile(path); err != nil {
			return err
		}
	}
	home, err := config.FindHome()
	if err != nil {
		return nil //nolint:nilerr // a stranger needs no state folder
	}
	settings, err := config.Load(home)
	if err != nil {
		return err
	}
	remotes := []text.Raw{""} // which stands for all
	if settings.Attestations.Push {
		if remotes, err = shadowremote.LedgerOnly(home); err != nil || len(remotes) == 0 {
			return err
		}
	}
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	for _, remote := range remotes {
		bundles, err := b.Ledger().Bundles(c.Context, remote, "")
		if err != nil {
			return err
		}
		for _, bundle := range bundles {
			_ = evidence.AddBundle(bundle) // one of an untrusted key counts for nothing
		}
	}
	return nil
}

// findHistory reads BASE..TIP and --tag. TIP defaults to the tag, else to HEAD.
// With findBase, BASE defaults to the last tag that verifies.
func findHistory(c *cli.Context, checker *provenance.Checker, findBase bool) (h provenance.Span, err error) {
	written := c.Args().First()
	if c.IsSet("tag") {
		if h.Tag, err = checker.Tag(c.Context, c.String("tag")); err != nil {
			return h, err
		}
	}
	if strings.Contains(written, "..") || written != "" && !findBase {
		h.Base, h.Tip, err = resolveRange(c, checker.Repo, written)
		findBase = false
	} else {
		h.Tip, err = checker.Commit(c.Context, cmp.Or(written, h.Tag.ID, "HEAD"))
	}
	if err != nil {
		return h, err
	}
	if h, err = checker.Complete(c.Context, h, findBase); errors.Is(err, provenance.ErrOtherCommit) {
		err = exitError{status: exitDenied, err: err}
	}
	return h, err
}
