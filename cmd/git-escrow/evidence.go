package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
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
func gatherEvidence(c *cli.Context, clone *git.Checkout, address remoteAddress, keys []attest.PublicKey) (*provenance.Evidence, error) {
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
	if urls := c.StringSlice("repository"); len(urls) > 0 {
		evidence.Only(func(a *attest.Attestation) bool {
			return slices.ContainsFunc(urls, func(url string) bool {
				return strings.EqualFold(repositoryPath(a.Repository), repositoryPath(ledger.PublicName(text.Raw(git.RepoName(url)))))
			})
		})
	}
	return evidence, nil
}

// repositoryPath leaves out the scheme and the host, since one forge has many:
// SSH and HTTPS, and whatever alias a user's SSH settings give it.
func repositoryPath(name text.Raw) string {
	if _, rest, ok := strings.Cut(string(name), "://"); ok {
		_, path, _ := strings.Cut(rest, "/")
		return strings.TrimPrefix(path, "~/")
	}
	return string(name)
}

func trustedKeys(c *cli.Context) (keys []attest.PublicKey, err error) {
	for _, path := range c.StringSlice("key") {
		file, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the key: %w", err)
		}
		found, err := attest.ParsePublicKeys(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; \"git escrow key\" prints one", path, err)
		}
		keys = append(keys, found...)
	}
	if len(keys) > 0 {
		return keys, nil
	}
	home, err := config.FindHome()
	if err == nil {
		_, err = os.Stat(home.KeyFile())
	}
	if err != nil {
		return nil, errors.New("there is no key to trust; give --key FILE, with what \"git escrow key\" prints where the commits were judged")
	}
	local, err := approvers.OpenKeys(home)
	if err != nil {
		return nil, err
	}
	return local.Trusted(), nil
}

// addBundles adds those of --bundles, and the ledger's where it alone keeps them.
func addBundles(c *cli.Context, evidence *provenance.Evidence) error {
	for _, path := range c.StringSlice("bundles") {
		file, err := text.ReadFile(path)
		if err != nil {
			return fmt.Errorf("cannot read the bundles: %w", err)
		}
		for i, line := range bytes.Split(file, []byte("\n")) {
			if len(bytes.TrimSpace(line)) == 0 {
				continue
			}
			if err := evidence.AddBundle(line); err != nil && !errors.Is(err, attest.ErrUntrusted) {
				return fmt.Errorf("%s:%d: %w", path, i+1, err)
			}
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
