package boundary

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
)

// ErrMoreApprovers means that a review is on record, and is not enough by itself.
var ErrMoreApprovers = errors.New("it takes more approvers")

// AttestReview signs a person's pass for a review. Once the passes are enough, by
// the rules for any approval, it uses them up and returns the attestation, for
// its chain. Nothing is released, since it has all landed already.
func (b *Boundary) AttestReview(ctx context.Context, review provenance.Review, by approvers.Issuer) (Admission, error) {
	pass, err := by.Sign(review.Record(review.Policy.Digest()), b.ledger.Now(), max(provenance.ReviewTTL, b.Approvers().PassTTL()))
	if err != nil {
		return Admission{}, err
	}
	return b.SubmitReview(ctx, review, pass)
}

// JudgeReview judges a review that an approver states, by this gate's policy.
// It also returns the bundle that was last made of that review, or nil.
func (b *Boundary) JudgeReview(ctx context.Context, review provenance.Review, by string) (_ provenance.Review, earlier []byte, err error) {
	if err := b.Approvers().MayState(by, review.Action()); err != nil {
		return review, nil, err
	}
	review.Policy = b.Policy().With(review.Files)
	if review.Decision, err = review.Policy.Evaluate(ctx, review.Input); err != nil {
		return review, nil, err
	}
	passes, err := b.ledger.Passes(ctx, review.Record("").Digest())
	for _, p := range slices.Backward(passes) {
		if p.UsedBy != "" {
			receipt, err := b.ledger.Receipt(ctx, p.UsedBy)
			if err != nil {
				return review, nil, err
			}
			return review, receipt.Bundle, nil
		}
	}
	return review, nil, err
}

// SubmitReview is AttestReview for a pass that was signed elsewhere.
func (b *Boundary) SubmitReview(ctx context.Context, review provenance.Review, pass attest.Pass) (Admission, error) {
	r := review.Record(review.Policy.Digest())
	if r.Verdict == facts.Deny {
		return Admission{}, errors.New("a denial cannot be approved")
	}
	admission := Admission{Record: r, Chains: b.chains(r.Repo)}
	var short *approvers.Shortfall
	err := b.update(ctx, nil, func(c *change) error {
		if _, err := b.Approvers().Check(ctx, c.Tx, r, pass); err != nil {
			return err
		}
		if err := c.AddPass(ctx, r.Repo, pass); err != nil {
			return err
		}
		passes, err := b.passesFor(ctx, c, &item{Record: r})
		if review.Stated && (err == nil || errors.As(err, new(*approvers.Shortfall))) {
			err = cmp.Or(b.Approvers().EnoughToState(passes, r.Action), err)
		}
		if errors.As(err, &short) {
			return nil // the pass is kept for the next approver
		} else if err == nil {
			admission.Bundle, err = b.enterReviewed(ctx, c, r, review, passes)
		}
		return err
	})
	if err == nil && short != nil {
		err = fmt.Errorf("%w: %s", ErrMoreApprovers, short.Reason)
	}
	return admission, err
}

func (b *Boundary) enterReviewed(ctx context.Context, c *change, r *ledger.Record, review provenance.Review, passes []attest.Pass) ([]byte, error) {
	it := &item{Record: r, policy: review.Policy, chains: b.chains(r.Repo)}
	var err error
	if it.input, err = json.Marshal(review.Input); err != nil {
		return nil, err
	}
	if err := c.keepEvidence(ctx, it); err != nil {
		return nil, err
	}
	p := provenance.NewPredicate(r.Repo, review.Input, r.Findings)
	p.Ref, p.Old, p.New, p.Type, p.ReviewedAfterwards = review.Ref, review.Old, review.New, review.Type, true
	p.Approvers, p.Policy, p.Action, p.Receipt, p.Time = approversOf(passes), r.Policy, r.Digest(), approvers.RandomID(), c.Now
	p.Passes = provenance.PublicPasses(passes)
	p.Actor, r.Receipt = facts.Actor{Name: p.Approvers[len(p.Approvers)-1].Name}, p.Receipt
	entry := ledger.Entry{Event: provenance.Reviewed, By: p.Actor.Name}
	for _, pass := range passes {
		entry.Nonces = append(entry.Nonces, pass.Nonce)
	}
	if _, err := c.Append(ctx, entry.About(r)); err != nil {
		return nil, err
	}
	if p.Checkpoint, err = c.Checkpoint(); err != nil {
		return nil, err
	}
	bundle, err := attest.SignWith(b.keys.Attester(), p)
	if err != nil {
		return nil, err
	}
	if err := c.AddReceipt(ctx, ledger.Receipt{ID: p.Receipt, Actor: r.Actor.Name, Time: c.Now, Passes: passes, Bundle: bundle}); err != nil {
		return nil, err
	}
	name := provenance.ChainRef(b.keys.Attester().Verifier(), p.Ref)
	return bundle, errors.Join(c.AddAttested(ctx, r.Repo, name, p.Receipt), c.SawChain(ctx, r.Repo, name, ledger.SeenChain{Ours: true}))
}
