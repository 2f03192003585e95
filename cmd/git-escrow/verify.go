package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/coverage"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

func verifyCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "verify",
		Usage:     "name each commit that no trusted attestation covers",
		ArgsUsage: "BASE..TIP",
		Description: "It works in any clone, and fetches the attestations without storing them. It exits 4 unless every commit is covered.\n" +
			"It trusts the keys given with --key, else the local one, and never a key that it finds in the repository.",
		Flags: []cli.Flag{
			&cli.StringSliceFlag{Name: "key", Usage: "trust the public keys in `FILE`", TakesFile: true},
			&cli.StringFlag{Name: "remote", Value: "origin", Usage: "fetch the attestations from the remote `NAME`"},
			&cli.StringSliceFlag{Name: "bundles", Usage: "also read bundles from `FILE`, one on each line", TakesFile: true},
			&cli.StringFlag{Name: "repository", Usage: "count only attestations that name the repository at `URL`"},
		},
		Action: runVerify,
	}}
}

func runVerify(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	clone, err := git.Find(c.Context, ".")
	if err != nil {
		return err
	}
	base, tip, err := resolveRange(c, clone.Repo(), c.Args().First())
	if err != nil {
		return err
	}
	evidence, err := gatherEvidence(c, clone)
	if err != nil {
		return err
	}
	defer evidence.Close()
	commits, err := evidence.Commits(c.Context, base, tip)
	if err != nil {
		return err
	}
	uncovered, unconfined := 0, 0
	for _, commit := range commits {
		if !commit.Covered() {
			uncovered++
			fmt.Printf("%s is not covered by a trusted attestation\n", text.Short(commit.ID))
		} else if commit.By != nil && commit.By.Actor.Agent && !commit.By.Confined {
			unconfined++
		}
	}
	if unconfined > 0 {
		say("the agent behind %s was not confined", text.Count(unconfined, "commit"))
	}
	if uncovered > 0 {
		return exitError{status: exitDenied, err: fmt.Errorf("not verified: %d of %s did not pass a gate with a trusted key", uncovered, text.Count(len(commits), "commit"))}
	}
	fmt.Printf("verified: %s\n", text.Count(len(commits), "commit"))
	return nil
}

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

// gatherEvidence collects what the trusted keys attest, from wherever the flags say.
func gatherEvidence(c *cli.Context, clone *git.Checkout) (*coverage.Evidence, error) {
	keys, err := trustedKeys(c)
	if err != nil {
		return nil, err
	}
	// A repository with no origin, such as a forge's own, has its chains at hand.
	var remote *git.Upstream
	if url, err := clone.FetchURL(c.Context, c.String("remote")); err == nil {
		if remote, err = clone.Upstream(c.Context, url); err != nil {
			return nil, err
		}
	} else if c.IsSet("remote") {
		return nil, err
	}
	evidence, err := coverage.Gather(c.Context, clone, remote, keys)
	if err != nil {
		return nil, err
	}
	if err := addBundles(c, evidence); err != nil {
		evidence.Close()
		return nil, err
	}
	if url := c.String("repository"); url != "" {
		name := boundary.PublicName(text.Raw(git.RepoName(url)))
		evidence.Only(func(a *attest.Attestation) bool { return a.Repository == name })
	}
	return evidence, nil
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
	local, err := boundary.OpenKeys(home)
	if err != nil {
		return nil, err
	}
	return local.Trusted(), nil
}

// addBundles adds those of --bundles, and the ledger's where it alone keeps them.
func addBundles(c *cli.Context, evidence *coverage.Evidence) error {
	for _, path := range c.StringSlice("bundles") {
		file, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("cannot read the bundles: %w", err)
		}
		for i, line := range bytes.Split(text.Normalize(file), []byte("\n")) {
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
	if settings, err := config.Load(home); err != nil || settings.Attestations.Push {
		return err
	}
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	bundles, err := b.Ledger().Bundles(c.Context, "", "")
	for _, bundle := range bundles {
		_ = evidence.AddBundle(bundle) // one of an untrusted key counts for nothing
	}
	return err
}
