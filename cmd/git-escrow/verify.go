package main

import (
	"fmt"
	"os"
	"strings"

	"example.com/git-escrow/internal/approvers"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

func verifyCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "verify",
		Usage:     "name each commit, guarded change or tag that no trusted attestation covers",
		ArgsUsage: "BASE..TIP",
		Description: "It works in any clone, and fetches the attestations without storing them. It exits 4 unless all is covered.\n" +
			"It trusts the keys given with --key or --trust, else the local one, and never a key that it finds in the repository.\n" +
			"With --guarded the policy is that of BASE. BASE defaults to the last tag that verifies, and TIP to the tag or HEAD.",
		Flags: []cli.Flag{
			switchFlag("guarded", "ask only about the changes that the content rules would hold"),
			&cli.StringFlag{Name: "tag", Usage: "demand an attestation for the tag `NAME`"},
			&cli.StringSliceFlag{Name: "key", Usage: "trust the public keys in `FILE`", TakesFile: true},
			&cli.StringFlag{Name: "trust", Usage: "demand the approvers' own signatures, by the keys and quorums in the trust `FILE`; implies --guarded", TakesFile: true},
			&cli.StringFlag{Name: "remote", Value: "origin", Usage: "fetch the attestations from the remote `NAME`"},
			&cli.StringSliceFlag{Name: "bundles", Usage: "also read bundles from `FILE`, one on each line", TakesFile: true},
			&cli.StringSliceFlag{Name: "repository", Usage: "count only attestations that name the repository at `URL`, by its path"},
			jsonFlag,
			&cli.StringFlag{Name: "export-bundle", Usage: "write the Sigstore bundle of the tag, else of TIP, to `FILE`", TakesFile: true},
			&cli.StringFlag{Name: "export-bundles", Usage: "write every bundle that the result rests on to `FILE`, for --bundles", TakesFile: true},
			&cli.StringFlag{Name: "export-summary", Usage: "write a SLSA verification summary to `FILE`", TakesFile: true},
		},
		Action: runVerify,
	}}
}

func runVerify(c *cli.Context) error {
	least := 1
	if c.Bool("guarded") || c.IsSet("trust") || c.IsSet("tag") {
		least = 0
	}
	if err := wantArgs(c, least, 1); err != nil {
		return err
	}
	clone, err := git.Here(c.Context)
	if err != nil {
		return err
	}
	trust, keys, err := chosenTrust(c)
	if err != nil {
		return err
	}
	evidence, err := gatherEvidence(c, clone, clone.FetchURL, keys)
	if err != nil {
		return err
	}
	defer evidence.Close()
	v, err := verify(c, clone, evidence, trust)
	if err != nil {
		return err
	}
	if err := exportVerification(c, v, clone, evidence); err != nil {
		return err
	}
	return printVerification(c, v)
}

// chosenTrust returns the trust file, or nil without one, and the keys whose attestations to read.
func chosenTrust(c *cli.Context) (*approvers.Trust, []attest.Verifier, error) {
	if !c.IsSet("trust") {
		keys, err := approvers.KeysToVerify(c.StringSlice("key"))
		return nil, keys, err
	} else if c.IsSet("key") {
		return nil, nil, usagef(c, "give --trust or --key, not both; a trust file lists its keys under [[gates]]")
	}
	trust, err := approvers.ReadTrust(c.String("trust"))
	if err != nil {
		return nil, nil, err
	}
	return trust, trust.GateKeys(), nil
}

func verify(c *cli.Context, clone *git.Checkout, evidence *provenance.Evidence, trust *approvers.Trust) (*provenance.Verification, error) {
	checker := &provenance.Checker{Repo: clone.Repo(), Name: clone.RemoteName(c.Context, c.String("remote"))}
	if trust != nil {
		checker.Quorum = evidence.Under(trust, c.StringSlice("repository"))
	}
	checker.Attestations = evidence.Attestations
	demand := provenance.Demand{Commits: c.NArg() == 1, Guarded: c.Bool("guarded") || trust != nil, Attest: "git escrow attest"}
	if c.IsSet("remote") {
		demand.Attest += " --remote " + text.ShellWord(c.String("remote"))
	}
	if demand.Guarded {
		policy, settings, err := loadPolicy()
		if err != nil {
			return nil, err
		}
		if trust != nil {
			if err := policy.CheckRuleNames(trust.Rules()); err != nil {
				return nil, fmt.Errorf("%s: %w; an operator's rule must be in the policy here too", c.String("trust"), err)
			}
		}
		checker.Policy, checker.Limits = policy, settings.Limits
	}
	span, err := findHistory(c, checker, demand.Guarded)
	if err != nil {
		return nil, err
	}
	v, err := checker.Verify(c.Context, evidence, span, demand)
	if len(evidence.Attestations) == 0 && !v.Verified && !evidence.Fetched && clone.Root != "" {
		v.Warnings = append(v.Warnings, "no attestations were fetched, since this clone has no remote called \"origin\"; name another with --remote NAME")
	} else if len(evidence.Attestations) == 0 && !v.Verified {
		flags := "--key"
		if trust != nil {
			flags = "--trust"
		}
		if c.IsSet("repository") {
			flags += " and --repository"
		}
		v.Warnings = append(v.Warnings, "the trusted keys attest nothing here; check "+flags+", if you expected otherwise")
	}
	if v.Commits == 0 && c.NArg() == 1 && v.Base != v.Tip {
		v.Warnings = append(v.Warnings, "the range has no commits, since BASE already has TIP; check their order")
	}
	return v, err
}

func printVerification(c *cli.Context, v *provenance.Verification) error {
	if c.Bool(jsonFlag.Name) {
		if err := printJSON(v); err != nil {
			return err
		}
	} else {
		for _, commit := range v.Uncovered {
			fmt.Printf("%s is not covered by a trusted attestation\n", text.Short(commit))
		}
		for _, finding := range v.Findings {
			fmt.Println(finding)
		}
		if v.Verified {
			fmt.Printf("verified: %s\n", text.Line(strings.Join(v.Passed, ", and ")))
		}
	}
	for _, warning := range v.Warnings {
		say("%s", warning)
	}
	if v.Verified {
		return nil
	}
	say("not verified: %s", strings.Join(v.Faults, ", and "))
	for _, command := range v.Next {
		say("to review that now, someone whose key is trusted runs: %s", command)
	}
	return exitError{status: exitDenied}
}

// exportVerification writes the files that the flags ask for. A failed check has a summary
// that says so, and no bundle.
func exportVerification(c *cli.Context, v *provenance.Verification, clone *git.Checkout, evidence *provenance.Evidence) (err error) {
	write := func(flag string, content func() ([]byte, error)) {
		if path := c.String(flag); path != "" && err == nil {
			var file []byte
			if file, err = content(); err == nil {
				err = os.WriteFile(path, append(file, '\n'), 0o644)
			}
			if err != nil {
				err = fmt.Errorf("--%s: %w", flag, err)
			}
		}
	}
	write("export-summary", func() ([]byte, error) {
		url, err := clone.FetchURL(c.Context, c.String("remote"))
		if err != nil {
			url = clone.GitDir
		}
		return v.Summary(url)
	})
	if v.Verified {
		write("export-bundle", func() ([]byte, error) { return v.OwnBundle(evidence) })
		write("export-bundles", func() ([]byte, error) { return v.Bundles(), nil })
	}
	return err
}
