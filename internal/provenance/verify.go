package provenance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// A Verification is the outcome of verify, as --json prints it.
type Verification struct {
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

	Passed []string `json:"-"` // what was found in order, in words
	Faults []string `json:"-"`

	span   Span
	attest string
	used   []*attest.Attestation
	claims []string
}

type tagOutcome struct {
	Name     text.Raw `json:"name"`
	ID       string   `json:"id"`
	Attested bool     `json:"attested"`
	SignedBy []string `json:"signed_by,omitempty"` // with --trust
}

// attested is what verify --json says of an attestation that the result rests on.
type attested struct {
	Key                string            `json:"key"`
	Ref                text.Raw          `json:"ref"`
	New                string            `json:"new"`
	Actor              facts.Actor       `json:"actor"`
	Confined           bool              `json:"confined"`
	Sandbox            string            `json:"sandbox,omitempty"`
	Approvers          []attest.Approver `json:"approvers"`
	ReviewedAfterwards bool              `json:"reviewed_afterwards"`
	Time               time.Time         `json:"time"`
}

// A Demand says what a span must have.
type Demand struct {
	Commits bool   // an attestation for each commit
	Guarded bool   // or only for each change that the content rules would hold
	Attest  string // the command that publishes a review to where the evidence came from
}

// Verify checks a span, and its tag if it has one, against the evidence.
func (c *Checker) Verify(ctx context.Context, evidence *Evidence, s Span, d Demand) (v *Verification, err error) {
	v = &Verification{
		span: s, attest: d.Attest + " ", Base: s.Base, BaseTag: text.Raw(s.BaseTag), Tip: s.Tip,
		Uncovered: []string{}, Findings: []facts.Finding{}, Evidence: []attested{}, Warnings: []string{}, Next: []string{},
	}
	if d.Guarded {
		err = v.checkGuarded(ctx, c, evidence)
	} else if d.Commits {
		err = v.checkCommits(ctx, evidence)
	}
	if s.Tag.Ref != "" {
		v.checkTag(c.Quorum)
	}
	for _, a := range v.used {
		v.Evidence = append(v.Evidence, attested{a.SignedBy().ID(), a.Ref, a.New, a.Actor, a.Confined, a.Sandbox, a.Approvers, a.ReviewedAfterwards, a.Time})
	}
	v.Verified = err == nil && len(v.Faults) == 0
	return v, err
}

func (v *Verification) use(a *attest.Attestation) {
	if a != nil && !slices.Contains(v.used, a) {
		v.used = append(v.used, a)
	}
}

func isUnconfined(a *attest.Attestation) bool { return a != nil && a.Actor.Agent && !a.Confined }

func (v *Verification) warnUnconfined(what string) {
	v.Warnings = append(v.Warnings, fmt.Sprintf("the agent behind %s was not confined", what))
}

func (v *Verification) checkCommits(ctx context.Context, evidence *Evidence) error {
	commits, err := evidence.Commits(ctx, v.Base, v.Tip)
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
	v.Commits, v.claims, v.Passed = len(commits), append(v.claims, ClaimCovered), append(v.Passed, text.Count(len(commits), "commit"))
	if len(v.Uncovered) > 0 {
		v.Faults = append(v.Faults, fmt.Sprintf("%d of %s did not pass a gate with a trusted key", len(v.Uncovered), text.Count(len(commits), "commit")))
		v.Next = append(v.Next, v.attest+v.span.argument())
	}
	return err
}

func (v *Verification) checkGuarded(ctx context.Context, checker *Checker, evidence *Evidence) error {
	r, err := checker.Range(ctx, v.Base, v.Tip)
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
	if v.Base == "" {
		v.Warnings = append(v.Warnings, "no earlier tag verifies, so all of history was checked; to start at a release that you trust, run \"git escrow attest --tag NAME\" for it")
	}
	commits := text.Count(v.Commits, "commit") + v.span.Since()
	v.claims = append(v.claims, ClaimGuarded)
	if len(r.Findings) == 0 {
		v.Passed = append(v.Passed, commits+", with no guarded change")
	} else {
		v.Passed = append(v.Passed, commits+", with each guarded change attested")
	}
	if len(r.Open) > 0 {
		v.Faults = append(v.Faults, fmt.Sprintf("no trusted attestation answers %s in %s", text.Count(len(r.Open), "finding"), commits))
		if checker.Quorum != nil {
			v.Warnings = append(v.Warnings, checker.Quorum.demands(r.Open))
		}
	}
	if slices.ContainsFunc(r.Open, func(f facts.Finding) bool { return f.Verdict == facts.Deny }) {
		v.Warnings = append(v.Warnings, ErrDenial.Error())
	} else if len(r.Open) > 0 {
		v.Next = append(v.Next, v.attest+v.span.argument())
	}
	return nil
}

func (v *Verification) checkTag(q *Quorum) {
	tag := fmt.Sprintf("the tag %q", v.span.Tag.Name())
	v.Tag = &tagOutcome{Name: text.Raw(v.span.Tag.Name()), ID: v.span.Tag.ID, Attested: v.span.Tag.Attestation != nil}
	passed, fault := tag, tag+" has no trusted attestation"
	if q != nil && v.Tag.Attested {
		signed, need := q.forTag(v.span.Tag), q.trust.TagQuorum()
		for _, e := range signed {
			v.use(e.In)
		}
		v.Tag.SignedBy, v.Tag.Attested = namesOf(signed), len(signed) >= need
		names := text.Line(cmp.Or(strings.Join(v.Tag.SignedBy, " and "), "no approver who counts"))
		passed, fault = tag+", signed by "+names, fmt.Sprintf("%s takes %s, and is signed by %s", tag, text.Count(need, "approver"), names)
	}
	v.claims, v.Passed = append(v.claims, ClaimTag), append(v.Passed, passed)
	if v.use(v.span.Tag.Attestation); !v.Tag.Attested {
		v.Faults = append(v.Faults, fault)
		v.Next = append(v.Next, v.attest+"--tag "+text.ShellWord(v.span.Tag.Name()))
	} else if isUnconfined(v.span.Tag.Attestation) {
		v.warnUnconfined(tag)
	}
}

// OwnBundle returns the bundle of the tag, else of the tip.
func (v *Verification) OwnBundle(evidence *Evidence) ([]byte, error) {
	if v.span.Tag.Attestation != nil {
		return v.span.Tag.Attestation.Bundle, nil
	}
	all := slices.Concat(v.used, evidence.Attestations)
	if i := slices.IndexFunc(all, func(a *attest.Attestation) bool { return a.New == v.Tip }); i >= 0 {
		return all[i].Bundle, nil
	}
	return nil, errors.New("no attestation has TIP as its subject; --export-bundles writes those that the result rests on")
}

// Bundles returns every bundle that the result rests on, one on each line.
func (v *Verification) Bundles() []byte {
	var lines [][]byte
	for _, a := range v.used {
		lines = append(lines, bytes.TrimSpace(a.Bundle))
	}
	return bytes.Join(lines, []byte("\n"))
}

// Summary returns the result as a SLSA Verification summary of the repository at url.
func (v *Verification) Summary(url string) ([]byte, error) {
	return Summary{
		Repository: string(publicName(url)), Base: v.Base, Tip: v.Tip, Ref: v.span.Tag.Ref,
		Policy: v.Policy, Passed: v.Verified, Claims: v.claims, Time: time.Now(),
	}.Statement()
}
