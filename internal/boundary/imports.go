package boundary

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/internal/provenance"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
)

// A secret denies a push, and a history may hold one that was replaced long ago.
// An approver can declare one denied push an import. That is only a fact for the
// policy, which then holds the push, so it lands as any other does: by its quorum.

const (
	importBucket  = "imports" // by the action's digest
	eventImported = "imported"
	eventBypassed = "bypassed" // commits reached a forge without a push
	secretRule    = "secret"
)

// Import declares a denied push, with the rest of its unit, an old history whose
// secrets have been replaced. It judges them again, and returns them held or denied.
func (b *Boundary) Import(ctx context.Context, r *ledger.Record, by approvers.Issuer, reason string) ([]*ledger.Record, error) {
	door, err := b.door(r)
	if err != nil {
		return nil, err
	}
	denied, err := b.importable(ctx, r)
	if err != nil {
		return nil, err
	}
	var unit []Proposal
	for _, r := range denied {
		unit = append(unit, Proposal{Action: r.Action, Task: r.Task, ReplaceKey: r.ReplaceKey, Stage: r.Stage, Detail: r.Detail})
		if err := b.declareImport(ctx, r, by, reason); err != nil {
			return nil, err
		}
	}
	return b.propose(ctx, door, r.Group, unit, func(ctx context.Context, items []*item) error {
		return b.hold(ctx, items, "it is an import of an old history: "+secrets.Redact(reason))
	})
}

// importable returns the unit of a push that secrets alone deny.
func (b *Boundary) importable(ctx context.Context, r *ledger.Record) (unit []*ledger.Record, err error) {
	switch {
	case !b.properties(r).MovesRefs || ofTask(r):
		return nil, fmt.Errorf("%s is not a push by itself, and only that can be imported", r.Short())
	case r.State != ledger.Denied:
		return nil, fmt.Errorf("%s is %s, and only a denied push needs importing", r.Short(), r.State)
	case r.Group == "":
		unit = []*ledger.Record{r}
	default:
		if unit, err = b.ledger.Records(ctx, ledger.Filter{Group: r.Group, Stage: r.Stage, States: []ledger.State{ledger.Denied}}); err != nil {
			return nil, err
		}
	}
	for _, r := range unit {
		if i := slices.IndexFunc(r.Findings, func(f facts.Finding) bool { return f.Verdict == facts.Deny && f.Rule != secretRule }); i >= 0 {
			return nil, fmt.Errorf("%s is denied by the rule %s, and an import excuses only secrets", r.Short(), r.Findings[i].Rule)
		}
	}
	return unit, nil
}

// declareImport takes the word of somebody who may approve the action. The pass that shows this is not kept.
func (b *Boundary) declareImport(ctx context.Context, r *ledger.Record, by approvers.Issuer, reason string) error {
	pass, err := by.Sign(r, b.ledger.Now(), approvers.PolicyPassTTL)
	if err != nil {
		return err
	}
	return b.update(ctx, nil, func(c *change) error {
		if _, err := b.Approvers().Check(ctx, c.Tx, r, pass); err != nil {
			return err
		}
		_, err := c.Append(ctx, ledger.Entry{Event: eventImported, By: by.Name, Reason: secrets.Redact(reason)}.About(r))
		return errors.Join(err, c.Put(ctx, importBucket, r.Digest(), true))
	})
}

// ImportReview is AttestReview for commits that reached a forge without a push, with the approver's reason on record.
func (b *Boundary) ImportReview(ctx context.Context, review provenance.Review, by approvers.Issuer, reason string) (Admission, error) {
	admission, err := b.AttestReview(ctx, review, by)
	if err != nil && !errors.Is(err, ErrMoreApprovers) {
		return admission, err
	}
	entry := ledger.Entry{Event: eventImported, Kind: facts.KindPush, Repo: review.Repo, Target: review.Ref, By: by.Name, Reason: secrets.Redact(reason)}
	return admission, errors.Join(err, b.ledger.Note(ctx, entry))
}

// NoteBypass logs the verdict on commits that reached a forge without a push, so that it can be replayed.
func (b *Boundary) NoteBypass(ctx context.Context, review provenance.Review, reason string) (err error) {
	it := &item{policy: review.Policy, chains: b.chains(review.Repo), Record: &ledger.Record{Action: review.Action(), Decision: review.Decision, Policy: review.Policy.Digest()}}
	it.Target = redact(it.Target)
	if it.input, err = json.Marshal(review.Input); err != nil {
		return err
	}
	return b.update(ctx, nil, func(c *change) error {
		if err := c.keepEvidence(ctx, it); err != nil {
			return err
		}
		_, err := c.Append(ctx, ledger.Entry{Event: eventBypassed, Reason: reason}.About(it.Record))
		return err
	})
}
