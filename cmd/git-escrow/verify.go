package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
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
			"It trusts the keys given with --key, else the local one, and never a key that it finds in the repository.\n" +
			"With --guarded the policy is that of BASE. BASE defaults to the last tag that verifies, and TIP to the tag or HEAD.",
		Flags: []cli.Flag{
			switchFlag("guarded", "ask only about the changes that the content rules would hold"),
			&cli.StringFlag{Name: "tag", Usage: "demand an attestation for the tag `NAME`"},
			&cli.StringSliceFlag{Name: "key", Usage: "trust the public keys in `FILE`", TakesFile: true},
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

// A verification is the outcome of verify, as --json prints it.
type verification struct {
	Verified  bool            `json:"verified"`
	Base      string          `json:"base"`
	BaseTag   text.Raw        `json:"base_tag,omitempty"`
	Tip       string          `json:"tip"`
	Commits   int             `json:"commits"`
	Uncovered []string        `json:"uncovered"` // commits, without --guarded
	Findings  []facts.Finding `json:"findings"`  // those that no attestation answers, with --guarded
	Tag       *tagOutcome     `json:"tag,omitempty"`
	Policy    string          `json:"policy,omitempty"`
	Evidence  []attested      `json:"attestations"`
	Warnings  []string        `json:"warnings"`
	Next      []string        `json:"next"` // the commands that would make it pass

	history
	used   []*attest.Attestation
	claims []string
	passed []string // what was found in order, in words
	faults []string
}

type tagOutcome struct {
	Name     text.Raw `json:"name"`
	ID       string   `json:"id"`
	Attested bool     `json:"attested"`
}

func runVerify(c *cli.Context) error {
	least := 1
	if c.Bool("guarded") || c.IsSet("tag") {
		least = 0
	}
	if err := wantArgs(c, least, 1); err != nil {
		return err
	}
	clone, err := git.Here(c.Context)
	if err != nil {
		return err
	}
	keys, err := trustedKeys(c)
	if err != nil {
		return err
	}
	evidence, err := gatherEvidence(c, clone, clone.FetchURL, keys)
	if err != nil {
		return err
	}
	defer evidence.Close()
	v, err := verify(c, clone, evidence)
	if err != nil {
		return err
	}
	if err := v.export(c, clone, evidence); err != nil {
		return err
	}
	return v.print(c)
}

func verify(c *cli.Context, clone *git.Checkout, evidence *provenance.Evidence) (*verification, error) {
	checker := &provenance.Checker{Repo: clone.Repo(), Attestations: evidence.Attestations}
	if c.Bool("guarded") {
		policy, settings, err := loadPolicy()
		if err != nil {
			return nil, err
		}
		checker.Policy, checker.Limits = policy, settings.Limits
	}
	h, err := findHistory(c, checker, c.Bool("guarded"))
	if err != nil {
		return nil, err
	}
	v := &verification{
		history: h, Base: h.base, BaseTag: text.Raw(h.baseTag), Tip: h.tip,
		Uncovered: []string{}, Findings: []facts.Finding{}, Evidence: []attested{}, Warnings: []string{}, Next: []string{},
	}
	if c.Bool("guarded") {
		err = v.checkGuarded(c, checker, evidence)
	} else if c.NArg() == 1 {
		err = v.checkCommits(c, evidence)
	}
	if h.tag.Ref != "" {
		v.checkTag(c)
	}
	if len(evidence.Attestations) == 0 && len(v.faults) > 0 && !evidence.Fetched && clone.Root != "" {
		v.Warnings = append(v.Warnings, "no attestations were fetched, since this clone has no remote called \"origin\"; name another with --remote NAME")
	} else if len(evidence.Attestations) == 0 && len(v.faults) > 0 {
		flags := "--key"
		if c.IsSet("repository") {
			flags = "--key and --repository"
		}
		v.Warnings = append(v.Warnings, "the trusted keys attest nothing here; check "+flags+", if you expected otherwise")
	}
	if v.Commits == 0 && c.NArg() == 1 && v.base != v.tip {
		v.Warnings = append(v.Warnings, "the range has no commits, since BASE already has TIP; check their order")
	}
	for _, a := range v.used {
		v.Evidence = append(v.Evidence, attestedBy(a))
	}
	v.Verified = len(v.faults) == 0
	return v, err
}

func (v *verification) use(a *attest.Attestation) {
	if a != nil && !slices.Contains(v.used, a) {
		v.used = append(v.used, a)
	}
}

// attestCommand returns the review that publishes to the remote which verify reads.
func attestCommand(c *cli.Context, what string) string {
	if c.IsSet("remote") {
		what = "--remote " + shellWord(c.String("remote")) + " " + what
	}
	return "git escrow attest " + what
}

func isUnconfined(a *attest.Attestation) bool { return a != nil && a.Actor.Agent && !a.Confined }

func (v *verification) warnUnconfined(what string) {
	v.Warnings = append(v.Warnings, fmt.Sprintf("the agent behind %s was not confined", what))
}

func (v *verification) checkCommits(c *cli.Context, evidence *provenance.Evidence) error {
	commits, err := evidence.Commits(c.Context, v.base, v.tip)
	unconfined := 0
	for _, commit := range commits {
		if v.use(commit.By); !commit.Covered() {
			v.Uncovered = append(v.Uncovered, commit.ID)
		} else if isUnconfined(commit.By) {
			unconfined++
		}
	}
	if unconfined > 0 {
		v.warnUnconfined(text.Count(unconfined, "commit"))
	}
	v.Commits, v.claims, v.passed = len(commits), append(v.claims, provenance.ClaimCovered), append(v.passed, text.Count(len(commits), "commit"))
	if len(v.Uncovered) > 0 {
		v.faults = append(v.faults, fmt.Sprintf("%d of %s did not pass a gate with a trusted key", len(v.Uncovered), text.Count(len(commits), "commit")))
		v.Next = append(v.Next, attestCommand(c, v.argument()))
	}
	return err
}

func (v *verification) checkGuarded(c *cli.Context, checker *provenance.Checker, evidence *provenance.Evidence) error {
	r, err := checker.Range(c.Context, v.base, v.tip)
	if err != nil {
		return err
	}
	v.Commits, v.Findings, v.Policy, v.used = len(r.Input.Commits), r.Open, r.Policy.Digest(), r.Used
	unconfined := 0
	for _, commit := range r.Input.Commits {
		if isUnconfined(evidence.Judged(commit.ID)) {
			unconfined++
		}
	}
	if unconfined > 0 {
		v.warnUnconfined(text.Count(unconfined, "commit"))
	} else if slices.ContainsFunc(r.Used, isUnconfined) {
		v.warnUnconfined("an approved change")
	}
	if v.base == "" {
		v.Warnings = append(v.Warnings, "no earlier tag verifies, so all of history was checked; to start at a release that you trust, run \"git escrow attest --tag NAME\" for it")
	}
	commits := text.Count(v.Commits, "commit") + v.since()
	v.claims = append(v.claims, provenance.ClaimGuarded)
	if len(r.Findings) == 0 {
		v.passed = append(v.passed, commits+", with no guarded change")
	} else {
		v.passed = append(v.passed, commits+", with each guarded change attested")
	}
	if len(r.Open) > 0 {
		v.faults = append(v.faults, fmt.Sprintf("no trusted attestation answers %s in %s", text.Count(len(r.Open), "finding"), commits))
	}
	if slices.ContainsFunc(r.Open, func(f facts.Finding) bool { return f.Verdict == facts.Deny }) {
		v.Warnings = append(v.Warnings, "a denial cannot be attested; "+pastADenial)
	} else if len(r.Open) > 0 {
		v.Next = append(v.Next, attestCommand(c, v.argument()))
	}
	return nil
}

func (v *verification) checkTag(c *cli.Context) {
	tag := fmt.Sprintf("the tag %q", v.tag.Name())
	v.Tag = &tagOutcome{Name: text.Raw(v.tag.Name()), ID: v.tag.ID, Attested: v.tag.Attestation != nil}
	v.claims, v.passed = append(v.claims, provenance.ClaimTag), append(v.passed, tag)
	if v.use(v.tag.Attestation); !v.Tag.Attested {
		v.faults = append(v.faults, tag+" has no trusted attestation")
		v.Next = append(v.Next, attestCommand(c, "--tag "+shellWord(v.tag.Name())))
	} else if isUnconfined(v.tag.Attestation) {
		v.warnUnconfined(tag)
	}
}
