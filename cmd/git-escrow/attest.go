package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

func attestCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "attest",
		Usage:     "review commits or a tag that landed without a gate, and publish an attestation",
		ArgsUsage: "BASE..TIP",
		Description: "It shows the findings, asks, and pushes an attestation that is marked as reviewed afterwards.\n" +
			"With TIP alone, BASE is the last tag that verifies. With --tag alone it attests the tag, and none of its commits.",
		Flags: []cli.Flag{
			yesFlag, signingKeyFlag,
			&cli.StringFlag{Name: "tag", Usage: "attest the tag `NAME`"},
			&cli.StringFlag{Name: "remote", Value: "origin", Usage: "publish to the remote `NAME`"},
		},
		Action: runAttest,
	}}
}

// An attester is one run of attest.
type attester struct {
	c       *cli.Context
	b       *boundary.Boundary
	checker *provenance.Checker
	issuer  approvers.Issuer

	repo   text.Raw
	remote *git.Upstream // nil in a repository that is its own remote
	chains *git.Repo     // has the remote's chains
}

func runAttest(c *cli.Context) error {
	least := 1
	if c.IsSet("tag") {
		least = 0
	}
	if err := wantArgs(c, least, 1); err != nil {
		return err
	}
	return asApprover(c, openAsItIs, func(c *cli.Context, b *boundary.Boundary, issuer approvers.Issuer) error {
		a := &attester{c: c, b: b, issuer: issuer}
		done, err := a.open()
		if err != nil {
			return err
		}
		defer done()
		return a.review()
	})
}

// open reads the clone, and the attestations at the place where the new ones will go.
func (a *attester) open() (done func(), err error) {
	ctx := a.c.Context
	clone, err := git.Here(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := a.b.Approvers().TrustedAtForge(ctx)
	if err != nil {
		return nil, err
	}
	evidence, err := gatherEvidence(a.c, clone, clone.PushURL, keys)
	if err != nil {
		return nil, err
	}
	a.checker = &provenance.Checker{Repo: clone.Repo(), Policy: a.b.Policy(), Limits: a.b.Settings().Limits, Attestations: evidence.Attestations}
	url, err := clone.PushURL(ctx, a.c.String("remote"))
	if err == nil {
		a.repo, a.chains = text.Raw(git.RepoName(url)), evidence.Repo
		a.remote, err = clone.Upstream(ctx, url)
	} else if clone.Root == "" && !a.c.IsSet("remote") {
		a.repo, a.chains, err = text.Raw(git.RepoName(clone.GitDir)), clone.Repo(), nil
	}
	if err != nil {
		evidence.Close()
	}
	return evidence.Close, err
}

func (a *attester) review() error {
	ctx := a.c.Context
	subject, err := findHistory(a.c, a.checker, true)
	if err != nil {
		return err
	}
	if a.c.NArg() == 0 && subject.Base == "" {
		// All of history may be past what can be judged, and a project has to start somewhere.
		subject.Base = subject.Tip
		say("no earlier tag verifies, so later checks will start at this one; the history before it is not looked at")
	}
	checked, err := a.checker.Range(ctx, subject.Base, subject.Tip)
	if err != nil {
		return err
	}
	var reviews []provenance.Review
	var names []string
	if a.c.NArg() == 1 {
		if len(checked.Input.Commits) == 0 {
			return fmt.Errorf("%q has no commits; check the order of BASE..TIP", a.c.Args().First())
		}
		reviews, names = append(reviews, checked.Review(a.repo)), append(names, text.Count(len(checked.Input.Commits), "commit")+subject.Since())
	}
	if subject.Tag.Ref != "" {
		review, err := a.checker.TagReview(ctx, a.repo, subject.Tag, checked)
		if err != nil {
			return err
		}
		reviews, names = append(reviews, review), append(names, fmt.Sprintf("the tag %q at commit %s", subject.Tag.Name(), text.Short(checked.Tip)))
	}
	if err := a.ask(strings.Join(names, " and "), reviews, checked, subject); err != nil {
		return err
	}
	for i, review := range reviews {
		if err := a.publish(review); err != nil {
			return err
		}
		fmt.Printf("attested %s, as reviewed afterwards by %s\n", names[i], text.Line(a.issuer.Name))
	}
	return nil
}

// ask shows what is to be attested, also with --yes, and refuses a denial.
func (a *attester) ask(what string, reviews []provenance.Review, checked *provenance.Range, subject provenance.Span) error {
	var findings []facts.Finding
	for _, review := range reviews {
		findings = append(findings, review.Decision.Findings...)
	}
	write := func(p *display.Printer) error {
		repo, limits := a.checker.Repo, a.checker.Limits
		if err := p.Landed(a.c.Context, repo, what, &checked.Input, findings, limits); err != nil || a.c.NArg() == 1 || len(checked.Open) == 0 {
			return err
		}
		title := fmt.Sprintf("not attested%s; this stays so, and later checks start at this tag", subject.Since())
		return p.Landed(a.c.Context, repo, title, &checked.Input, checked.Open, limits)
	}
	denied := slices.ContainsFunc(findings, func(f facts.Finding) bool { return f.Verdict == facts.Deny })
	if denied || a.c.Bool(yesFlag.Name) {
		if err := printed(write); err != nil {
			return err
		}
	}
	if denied {
		return exitError{status: exitDenied, err: provenance.ErrDenial}
	}
	return confirm(a.c, "Attest "+what+"?", func() error { return paged(write) })
}

func (a *attester) publish(review provenance.Review) error {
	ctx := a.c.Context
	admission, err := a.b.AttestReview(ctx, review, a.issuer)
	if errors.Is(err, boundary.ErrMoreApprovers) {
		return exitError{status: exitHeld, err: fmt.Errorf("your review is on record, and %w; the next runs the same command", err)}
	} else if err != nil {
		return err
	}
	link, err := admission.Chains.Extend(ctx, a.chains, admission.Bundle)
	if err != nil || link == (git.RefUpdate{}) {
		return err
	}
	if a.remote == nil {
		return a.chains.UpdateRefs(ctx, link)
	}
	rejections, err := a.remote.Push(ctx, a.chains, git.Push{Updates: []git.RefUpdate{link}, Message: func(line string) { say("remote: %s", line) }})
	if err == nil && len(rejections) > 0 {
		err = errors.New(rejections[0].Reason)
	}
	if err != nil {
		return fmt.Errorf("cannot publish the attestation to %s: %w; check that you may push there, and run this again", a.c.String("remote"), err)
	}
	return nil
}
