package approvers

import (
	"context"
	"slices"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

// A grant is a pass that admits nothing itself, and is never used up. It names a
// scope in place of an action, and rules in place of findings.

// grantTTL outlasts the checkout.
const grantTTL = 100 * 365 * 24 * time.Hour

// A Span says for which of a checkout's actions a grant is.
type Span string

// The spans of a grant.
const (
	ForTask     Span = "task"
	ForCheckout Span = "checkout"
)

// GrantFor returns what a grant for an action's scope is a pass for.
func GrantFor(r *ledger.Record, span Span) *ledger.Record {
	scope := ledger.Action{Kind: attest.GrantContent, Actor: r.Actor, Repo: r.Repo, Target: text.Raw(r.Scope.Name), Content: attest.GrantContent}
	if span == ForTask {
		scope.From = r.Task
	}
	return &ledger.Record{Action: scope, Policy: r.Policy}
}

// SignGrant returns the issuer's grant for the scope of an action, as its record shows it.
func (by Issuer) SignGrant(r *ledger.Record, span Span, now time.Time) (attest.Pass, error) {
	p := Draft(GrantFor(r, span), by.Name, by.Role, now, grantTTL)
	p.Findings = r.Scope.Rules
	err := p.SignWith(by.Signer)
	return p, err
}

// Granted returns the grants that were given for an action's scope. Some may have ended.
func (l *List) Granted(ctx context.Context, r *ledger.Record) (grants []attest.Pass, err error) {
	if r.Scope.Name == "" {
		return nil, nil
	}
	digests := []string{GrantFor(r, ForTask).Digest(), GrantFor(r, ForCheckout).Digest()}
	stored, err := l.records.Passes(ctx, digests...)
	for _, p := range stored {
		if slices.Contains(digests, p.Action) {
			grants = append(grants, p.Pass)
		}
	}
	return grants, err
}

// StillBehind returns the people whose passes for something else may count for an
// action: they are approvers for it today, and neither pass nor key is revoked.
func (l *List) StillBehind(ctx context.Context, passes []attest.Pass, action ledger.Action) (people []Signatory, err error) {
	for _, p := range passes {
		entries, key := l.entriesFor(&p)
		entries = slices.DeleteFunc(entries, func(e approver) bool { return !e.reaches(action) })
		if !p.IsPersons() || len(entries) == 0 || p.VerifySignature(key) != nil || l.MayApprove(p.Issuer, action.Actor) != nil {
			continue
		}
		if revoked, err := l.records.PassRevoked(ctx, p); err != nil {
			return nil, err
		} else if !revoked {
			people = append(people, Signatory{Name: p.Issuer, entries: entries, accepted: setOf(p.Findings), Own: []attest.Pass{p}})
		}
	}
	return people, nil
}
