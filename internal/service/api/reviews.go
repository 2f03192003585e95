package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
)

// A statedReview is commits or a tag that have landed, as an approver's clone has them.
type statedReview struct {
	Repo  text.Raw          `json:"repo"`
	Ref   text.Raw          `json:"ref"`
	Old   string            `json:"old"`
	New   string            `json:"new"`
	Type  string            `json:"type"`
	Input *facts.Input      `json:"input"`
	Files map[string][]byte `json:"files,omitempty"`
	Pass  *attest.Pass      `json:"pass,omitempty"`
}

type reviewOutcome struct {
	Verdict  facts.Verdict   `json:"verdict"`
	Findings []facts.Finding `json:"findings"`
	Policy   string          `json:"policy"`
	Waiting  string          `json:"waiting,omitempty"`
	Attested bool            `json:"attested,omitempty"`
	Bundle   json.RawMessage `json:"bundle,omitempty"`
}

func (s *service) review(c *call) (any, error) {
	var given statedReview
	if err := c.decode(&given); err != nil {
		return nil, err
	}
	review := provenance.Review{Repo: given.Repo, Ref: given.Ref, Old: given.Old, New: given.New, Type: given.Type, Input: given.Input, Files: given.Files, Stated: true}
	if err := review.CheckForm(); err != nil {
		return nil, badRequest("%v", err)
	}
	review, bundle, err := s.b.JudgeReview(c.Context(), review, c.name)
	if err != nil {
		return nil, err
	}
	outcome := reviewOutcome{Verdict: review.Decision.Verdict, Findings: review.Decision.Findings, Policy: review.Policy.Digest()}
	if given.Pass != nil {
		if c.isForeign(*given.Pass) {
			return nil, badRequest("a review needs a pass that %q issued as a person, with the key that signed the request", c.name)
		}
		admission, err := s.b.SubmitReview(context.WithoutCancel(c.Context()), review, *given.Pass)
		if errors.Is(err, boundary.ErrMoreApprovers) {
			outcome.Waiting = err.Error()
		} else if err != nil {
			return nil, err
		}
		bundle, outcome.Attested = admission.Bundle, err == nil
	}
	if s.b.Settings().Attestations.Push {
		outcome.Bundle = bundle
	}
	return outcome, nil
}

// Gates returns the name by which the service knows the approver, and the keys whose attestations it trusts.
func (c *Client) Gates(ctx context.Context) (name string, keys []attest.Verifier, err error) {
	var me approver
	if err := c.do(ctx, "GET", "approver", nil, &me); err != nil {
		return "", nil, err
	} else if me.Gates == "" {
		return "", nil, fmt.Errorf("%s takes no reviews; upgrade git-escrow there", c.origin)
	}
	keys, err = attest.ParseVerifiers([]byte(me.Gates))
	return me.Name, keys, err
}

func stated(r provenance.Review, pass *attest.Pass) statedReview {
	return statedReview{r.Repo, r.Ref, r.Old, r.New, r.Type, r.Input, r.Files, pass}
}

// A JudgedReview is a review with the service's findings.
type JudgedReview struct {
	provenance.Review
	// Earlier is the bundle that the service last made of it, if any.
	Earlier []byte

	policy string
}

// JudgeReview has the service's policy judge a review. Nothing goes on record.
func (c *Client) JudgeReview(ctx context.Context, review provenance.Review) (JudgedReview, error) {
	var outcome reviewOutcome
	err := c.do(ctx, "POST", "reviews", stated(review, nil), &outcome)
	review.Decision, review.Stated = facts.Decision{Verdict: outcome.Verdict, Findings: outcome.Findings}, true
	return JudgedReview{review, outcome.Bundle, outcome.Policy}, err
}

// AttestReview is Boundary.AttestReview, with a pass that is drafted and signed here.
// The bundle is nil if the service keeps its attestations to itself.
func (c *Client) AttestReview(ctx context.Context, review JudgedReview) (bundle []byte, err error) {
	var me approver
	if err := c.do(ctx, "GET", "approver", nil, &me); err != nil {
		return nil, err
	}
	by := approvers.Issuer{Name: me.Name, Role: attest.RolePerson, Signer: c.signer}
	pass, err := by.Sign(review.Record(review.policy), me.Now, max(provenance.ReviewTTL, time.Duration(me.PassTTL)*time.Millisecond))
	if err != nil {
		return nil, fmt.Errorf("cannot sign the pass: %w", err)
	}
	var outcome reviewOutcome
	if err := c.do(ctx, "POST", "reviews", stated(review.Review, &pass), &outcome); err != nil {
		return nil, err
	} else if !outcome.Attested {
		return nil, waiting(outcome.Waiting)
	}
	return outcome.Bundle, nil
}

// waiting is boundary.ErrMoreApprovers in the service's words.
type waiting string

func (w waiting) Error() string { return string(w) }
func (waiting) Unwrap() error   { return boundary.ErrMoreApprovers }
