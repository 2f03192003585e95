package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/service/api"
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
			&cli.StringFlag{Name: serverFlag.Name, Usage: "have the service at `URL` judge, gather the approvers and attest"},
			&cli.StringFlag{Name: "tag", Usage: "attest the tag `NAME`"},
			&cli.StringFlag{Name: "remote", Value: "origin", Usage: "publish to the remote `NAME`"},
		},
		Action: runAttest,
	}}
}

// A signReview puts the approver's pass on record, and returns the update of a chain to publish, if any.
type signReview func() (git.RefUpdate, error)

// An attester is one run of attest.
type attester struct {
	c       *cli.Context
	checker *provenance.Checker
	keys    []attest.Verifier
	name    string // of the approver
	// tagWaits means that a tag takes as many people as any commits do.
	tagWaits bool

	// judge returns a review as the gate sees it, and the way to sign it.
	judge func(provenance.Review) (provenance.Review, signReview, error)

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
	if c.IsSet(serverFlag.Name) {
		return attestThere(c)
	}
	return asApprover(c, openAsItIs, attestHere)
}

func attestHere(c *cli.Context, b *boundary.Boundary, issuer approvers.Issuer) (err error) {
	a := &attester{c: c, name: issuer.Name, checker: &provenance.Checker{Policy: b.Policy(), Limits: b.Settings().Limits}}
	a.tagWaits = b.Approvers().TagQuorum() >= b.Approvers().Quorum(facts.AnyRule)
	if a.keys, err = b.Approvers().TrustedAtForge(c.Context); err != nil {
		return err
	}
	a.judge = func(review provenance.Review) (provenance.Review, signReview, error) {
		return review, func() (git.RefUpdate, error) {
			admission, err := b.AttestReview(c.Context, review, issuer)
			if err != nil {
				return git.RefUpdate{}, err
			}
			return admission.Chains.Extend(c.Context, a.chains, admission.Bundle)
		}, nil
	}
	return a.run()
}

func attestThere(c *cli.Context) error {
	service, err := connect(c)
	if err != nil {
		return err
	}
	policy, settings, err := loadPolicy()
	if err != nil {
		return err
	}
	a := &attester{c: c, tagWaits: true, checker: &provenance.Checker{Policy: policy, Limits: settings.Limits}}
	if a.name, a.keys, err = service.Gates(c.Context); err != nil {
		return err
	}
	a.judge = func(review provenance.Review) (provenance.Review, signReview, error) {
		judged, err := service.JudgeReview(c.Context, review)
		return judged.Review, func() (git.RefUpdate, error) { return a.signThere(service, judged) }, err
	}
	return a.run()
}

func (a *attester) signThere(service *api.Client, review api.JudgedReview) (git.RefUpdate, error) {
	// If the last approver could not publish, the others need not sign again.
	made, err := attest.VerifyWith(review.Earlier, a.keys...)
	if err != nil || slices.ContainsFunc(a.checker.Attestations, func(b *attest.Attestation) bool { return b.Receipt == made.Receipt }) {
		bundle, err := service.AttestReview(a.c.Context, review)
		if err != nil || bundle == nil {
			return git.RefUpdate{}, err
		}
		if made, err = attest.VerifyWith(bundle, a.keys...); err != nil {
			return git.RefUpdate{}, fmt.Errorf("cannot read the service's attestation: %w", err)
		}
	}
	return provenance.LinkTo(a.c.Context, a.chains, made)
}

func (a *attester) run() error {
	done, err := a.open()
	if err != nil {
		return err
	}
	defer done()
	return a.review()
}

// open reads the clone, and the attestations at the place where the new ones will go.
func (a *attester) open() (done func(), err error) {
	ctx := a.c.Context
	clone, err := git.Here(ctx)
	if err != nil {
		return nil, err
	}
	evidence, err := gatherEvidence(a.c, clone, clone.PushURL, a.keys)
	if err != nil {
		return nil, err
	}
	a.checker.Repo, a.checker.Attestations = clone.Repo(), evidence.Attestations
	a.checker.Name = clone.RemoteName(ctx, a.c.String("remote"))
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
	signs := make([]signReview, len(reviews))
	for i := range reviews {
		if reviews[i], signs[i], err = a.judge(reviews[i]); err != nil {
			return err
		}
	}
	if err := a.ask(strings.Join(names, " and "), reviews, checked, subject); err != nil {
		return err
	}
	var held error
	for i, sign := range signs {
		if held != nil && !a.tagWaits {
			break // later checks start at an attested tag, so it must not go ahead of its commits
		}
		if err := a.publish(sign); errors.Is(err, boundary.ErrMoreApprovers) {
			held = exitError{status: exitHeld, err: fmt.Errorf("your review is on record, and %w; the next runs the same command", err)}
		} else if err != nil {
			return err
		} else {
			fmt.Printf("attested %s, as reviewed afterwards by %s\n", names[i], text.Line(a.name))
		}
	}
	return held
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

func (a *attester) publish(sign signReview) error {
	ctx := a.c.Context
	link, err := sign()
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
