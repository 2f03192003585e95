package provenance

import (
	"context"
	"errors"
	"slices"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

// A Review is commits or a tag that landed without passing a gate, as they were
// judged for a person to look at.
type Review struct {
	Repo     text.Raw
	Ref      text.Raw // the tag, or a name for the chain of reviews of commits
	Old, New string
	Type     string // of New

	Input    *facts.Input
	Policy   *policies.Policy
	Decision facts.Decision
}

// ErrDenial means that a review has found what no approver can accept.
var ErrDenial = errors.New("a denial cannot be attested; undo its harm, such as by replacing a leaked key, and have checks start after it with \"git escrow attest --tag NAME\"")

// Review returns the range as a person attests it for the repository with that name.
func (r *Range) Review(repo text.Raw) Review {
	// A denial that an attestation answers was no denial under the policy of its day.
	findings := slices.DeleteFunc(slices.Clone(r.Findings), func(f facts.Finding) bool {
		return f.Verdict == facts.Deny && !slices.Contains(r.Open, f)
	})
	decision := facts.Decision{Verdict: facts.Allow, Findings: findings}
	for _, f := range findings {
		if decision.Verdict != facts.Deny {
			decision.Verdict = f.Verdict
		}
	}
	return Review{
		Repo: repo, Ref: "history", Old: r.Base, New: r.Tip, Type: "commit",
		Input: &r.Input, Policy: r.Policy, Decision: decision,
	}
}

// TagReview judges a tag as if an agent had pushed it, since nothing says who did.
func (c *Checker) TagReview(ctx context.Context, repo text.Raw, tag Tag, checked *Range) (Review, error) {
	// As an update from itself, the tag brings no content.
	in, err := change.Push(ctx, c.Repo, change.Update{Ref: tag.Ref, Old: tag.ID, New: tag.ID}, change.Options{Limits: c.Limits})
	if err != nil {
		return Review{}, err
	}
	in.Actor, in.Update.Kind, in.Update.Old = facts.Actor{Name: "unknown", Agent: true}, "create", ""
	decision, err := checked.Policy.Evaluate(ctx, &in)
	return Review{
		Repo: repo, Ref: text.Raw(tag.Ref), New: tag.ID, Type: in.Update.Type, Input: &in, Policy: checked.Policy, Decision: decision,
	}, err
}
