package provenance

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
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
	Files    map[string][]byte // the repository's part of Policy
	Decision facts.Decision

	// Stated means that Input is an approver's word, since the gate has no clone to look at.
	Stated bool
}

const (
	// ReviewTTL is the least time for which a review waits for its other approvers.
	// What it is about has landed, and cannot change meanwhile.
	ReviewTTL = 30 * 24 * time.Hour
	// Reviewed marks a review, in its action and in the log.
	Reviewed = "reviewed"

	historyRef = "history"
)

// CheckForm returns an error unless a review could have come from Range.Review or TagReview.
func (r Review) CheckForm() error {
	switch {
	case r.Input == nil || r.Input.Task != nil || r.Repo == "":
		return errors.New("a review needs a repository, and an input that has no task")
	case !git.IsID(r.New) || r.Old != "" && !git.IsID(r.Old):
		return errors.New("a review names its objects by their full ids")
	case r.Ref != historyRef && (!strings.HasPrefix(string(r.Ref), tags) || len(r.Input.Commits) > 0):
		return errors.New("a review is of history, or of a tag without its commits")
	}
	return nil
}

// Action returns the update that the review is about.
func (r Review) Action() ledger.Action {
	return ledger.Action{Kind: facts.KindPush, Repo: r.Repo, Target: r.Ref, From: r.Old, Content: r.New}
}

// Record returns what a pass for the review is for, under the policy with that digest.
func (r Review) Record(policy string) *ledger.Record {
	record := &ledger.Record{Action: r.Action(), Decision: r.Decision, Policy: policy, Changes: ChangeKeys(r.Input, r.Decision.Findings)}
	record.Actor, record.With = facts.Actor{Name: attest.LandedHolder}, []string{Reviewed}
	if r.Stated {
		// Passes add up only if their people state the same.
		p := NewPredicate(r.Repo, r.Input, r.Decision.Findings)
		fields := slices.Concat([]string{r.Type}, p.Commits, record.Changes)
		record.With = append(record.With, fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(fields, "\n")))))
	}
	return record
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
		Repo: repo, Ref: historyRef, Old: r.Base, New: r.Tip, Type: "commit",
		Input: &r.Input, Policy: r.Policy, Files: r.Files, Decision: decision,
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
	in.Repository = repo
	decision, err := checked.Policy.Evaluate(ctx, &in)
	return Review{
		Repo: repo, Ref: text.Raw(tag.Ref), New: tag.ID, Type: in.Update.Type, Input: &in, Policy: checked.Policy, Files: checked.Files, Decision: decision,
	}, err
}

// LinkTo writes the commit that adds another gate's attestation to its chain, as repo's refs show the chain.
func LinkTo(ctx context.Context, repo *git.Repo, a *attest.Attestation) (git.RefUpdate, error) {
	update := git.RefUpdate{Ref: ChainRef(a.SignedBy(), a.Ref)}
	tips, err := repo.Refs(ctx, update.Ref)
	if err != nil {
		return update, err
	}
	update.Old = tips[update.Ref]
	update.New, err = AppendLink(repo.Writer(a.New), update.Old, a)
	return update, err
}
