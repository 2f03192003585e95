package pulls

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/text"
)

// Options say what a check of a repository does.
type Options struct {
	// Commits are the heads to check. None means all.
	Commits []string
	// Report keeps the status and the comment up to date. Without it, the forge hears only of what passes.
	Report bool
	// Keeps means that the ledger outlasts this process, so that "approve" can be used on it.
	Keeps bool
}

// An Outcome is where one pull request stands.
type Outcome struct {
	forge.PullRequest
	Record *ledger.Record // nil if it passed in another ledger, or could not be judged
	Err    error          // why it could not be judged

	passed *attest.Attestation
}

// Name says which pull request it is.
func (o Outcome) Name() string { return text.Line(display.PullRequest(text.Raw(o.Ref))) }

// Check proposes the open pull requests of a repository, unless nothing has changed
// for them. One that fails does not stop the others, and never passes.
func Check(ctx context.Context, b *boundary.Boundary, entry config.Protected, o Options) (outcomes []Outcome, err error) {
	repo, err := openRepository(b, entry)
	if err != nil {
		return nil, err
	}
	ctx, unlock, err := b.Store().Lock(ctx, "check of pull requests "+string(repo.name))
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := repo.look(ctx, func(pr forge.PullRequest) bool { return len(o.Commits) == 0 || slices.Contains(o.Commits, pr.Head) }); err != nil {
		return nil, err
	}
	faults := []error{repo.withdrawEnded(ctx)}
	for _, pr := range repo.chosen {
		outcome := Outcome{PullRequest: pr}
		r, err := repo.read(ctx, pr)
		if err == nil {
			outcome.Record, outcome.passed, err = r.propose(ctx)
		}
		outcome.Err = err
		outcomes = append(outcomes, outcome)
	}
	for _, outcome := range outcomes {
		err := outcome.Err
		if o.Report {
			err = errors.Join(err, repo.report(ctx, outcome, outcomes, o))
		}
		if err != nil {
			faults = append(faults, fmt.Errorf("%s of %s: %w", outcome.Name(), entry.URL, err))
		}
	}
	return outcomes, errors.Join(faults...)
}

func replaceKey(a ledger.Action) string { return fmt.Sprintf("%q %q", a.Repo, a.Target) }

// withdrawEnded ends the holds of heads that are no longer open.
func (repo *repository) withdrawEnded(ctx context.Context) error {
	waiting, err := repo.b.Ledger().Records(ctx, ledger.Filter{Door: doorName, Repo: repo.name, States: []ledger.State{ledger.Held, ledger.Failed}})
	for _, r := range waiting {
		if !slices.ContainsFunc(repo.open, func(pr forge.PullRequest) bool { return pr.Ref == string(r.Target) && pr.Head == r.Content }) {
			err = errors.Join(err, repo.b.Withdraw(ctx, door{b: repo.b}, boundary.Proposal{Action: r.Action, ReplaceKey: r.ReplaceKey}))
		}
	}
	return err
}

// detail is what a record keeps of a pull request besides its action.
type detail struct {
	Version int `json:"version"`
	// Basis is a digest of all else that its judgement rests on.
	Basis string `json:"basis"`
}

// propose returns the action's newest record, and its attestation if it has passed.
func (r *request) propose(ctx context.Context) (record *ledger.Record, passed *attest.Attestation, err error) {
	records, err := r.b.Ledger().Records(ctx, ledger.Filter{Door: doorName, Digest: r.action.Digest()})
	if err != nil {
		return nil, nil, err
	} else if len(records) > 0 {
		record = slices.MaxFunc(records, func(a, b *ledger.Record) int { return a.Attempt - b.Attempt })
	}
	policy := r.b.Policy().With(r.policy).Digest()
	if passed = r.passedUnder(policy); passed != nil && (record == nil || record.State == ledger.Released) {
		return record, passed, nil
	}
	basis, _ := json.Marshal([]any{policy, r.b.Settings().Approval, r.b.Settings().Limits, r.reviewers, len(r.attested)})
	note, _ := json.Marshal(detail{Version: 1, Basis: fmt.Sprintf("%x", sha256.Sum256(basis))})
	if record != nil && (record.State == ledger.Discarded || bytes.Equal(record.Detail, note) && (record.State == ledger.Held || record.State == ledger.Denied)) {
		return record, nil, nil
	}
	record, err = r.b.ProposeOne(ctx, door{b: r.b, read: r}, "", boundary.Proposal{Action: r.action, ReplaceKey: replaceKey(r.action), Detail: note})
	if err != nil || record.State != ledger.Released {
		return record, nil, err
	}
	r.attested, err = r.attestations(ctx)
	return record, r.passedUnder(record.Policy), err
}

// passedUnder returns our own attestation of this very action under a policy, or nil.
func (r *request) passedUnder(policy string) *attest.Attestation {
	for _, a := range r.attested {
		if a.Action == r.action.Digest() && a.Policy == policy && slices.Contains(r.b.Approvers().Keys.Trusted(), a.SignedBy()) {
			return a
		}
	}
	return nil
}
