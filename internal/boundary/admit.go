package boundary

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
)

// admit is the one way to the state "admitted". In one durable transaction it
// checks passes, revocations and the quota, uses up the nonces, and writes the
// receipts, the attestations and the log entries (invariant 5). The caller has
// just judged the items under their targets' locks, and dispatches only after
// nil. A *approvers.Shortfall means that a person is needed, and nothing was written.
func (b *Boundary) admit(ctx context.Context, items []*item) error {
	return b.update(ctx, items, func(c *change) error {
		for _, it := range items {
			if err := b.admitOne(ctx, c, it); err != nil {
				return err
			}
			if err := c.replaceEarlier(ctx, it); err != nil {
				return err
			}
		}
		return c.staleLeftUnits(ctx, items)
	})
}

func (b *Boundary) admitOne(ctx context.Context, c *change, it *item) error {
	if revoked, err := c.IsRevoked(ctx, ledger.AnAgent, it.Actor.Name); err != nil {
		return err
	} else if revoked {
		return fmt.Errorf("%q is revoked, and nothing of it is released; the operator can lift that with \"git escrow revoke agent --lift\"", it.Actor.Name)
	}
	if it.resumable {
		var short *approvers.Shortfall
		// If its old pass has run out, the policy signs a new one only when it is proposed again.
		if err := b.resume(ctx, c, it); !errors.As(err, &short) || !it.proposed {
			return err
		}
	}
	if !it.Saved() {
		if err := c.Number(ctx, it.Record); err != nil {
			return err
		}
	}
	passes, err := b.passesFor(ctx, c, it)
	if err != nil {
		return err
	}
	var metered facts.Actor
	if !it.Unmetered {
		metered = it.Actor
	}
	if err := b.checkAdmissionQuota(ctx, c, metered); err != nil {
		return err
	}
	receipt := ledger.Receipt{ID: approvers.RandomID(), Action: it.ID, Actor: metered.Name, Time: c.Now, Passes: passes}
	it.Receipt, it.AdmittedAt, it.DispatchedAt, it.Approvers = receipt.ID, c.Now, time.Time{}, approverNames(passes)
	var entry ledger.Entry
	if it.Origins = nil; slices.ContainsFunc(passes, isCarried) && len(it.carried.Passes) > 0 {
		it.Origins = it.carried.Nonces()
		entry.Reason = "carried from pass " + strings.Join(it.Origins, " and ")
	}
	for _, p := range passes {
		entry.Nonces = append(entry.Nonces, p.Nonce)
	}
	if receipt.Bundle, err = b.enterAdmitted(ctx, c, it, entry, passes); err != nil {
		return err
	}
	if err := c.AddReceipt(ctx, receipt); err != nil {
		return err
	}
	return c.staleSame(ctx, it)
}

// passesFor returns the passes that admit an action: people's, or else one from the policy.
func (b *Boundary) passesFor(ctx context.Context, c *change, it *item) ([]attest.Pass, error) {
	r := it.Record
	grants, err := b.Approvers().Stored(ctx, c.Tx, r)
	if err != nil {
		return nil, err
	}
	for _, source := range []func(context.Context, *change, *item) ([]approvers.Grant, error){b.vouchedGrants, b.carriedGrants} {
		if b.Approvers().Enough(r, grants) != nil {
			more, err := source(ctx, c, it)
			if err != nil {
				return nil, err
			}
			grants = append(grants, more...)
		}
	}
	if len(grants) == 0 && r.Verdict == facts.Allow || r.Deferred && b.Approvers().Enough(r, grants) != nil {
		p := approvers.Draft(r, attest.RolePolicy, attest.RolePolicy, c.Now, approvers.PolicyPassTTL)
		if err := p.Sign(b.keys.Current); err != nil {
			return nil, err
		}
		g, err := b.Approvers().Check(ctx, c.Tx, r, p)
		if err != nil {
			return nil, err
		}
		grants = []approvers.Grant{g}
	}
	passes := make([]attest.Pass, len(grants))
	for i, g := range grants {
		passes[i] = g.Pass
	}
	err = b.Approvers().Enough(r, grants)
	if short := new(*approvers.Shortfall); errors.As(err, short) {
		it.partly = (*short).Signed
	}
	return passes, err
}

// resume lets an action that did not land go on under its receipt, while the
// passes of that receipt are good and cover what the policy finds today.
func (b *Boundary) resume(ctx context.Context, c *change, it *item) error {
	receipt, err := b.stillCovered(ctx, c, it.Record)
	if err != nil {
		return err
	}
	bundle, err := b.enterAdmitted(ctx, c, it, ledger.Entry{Event: ledger.Resumed}, receipt.Passes)
	if err != nil {
		return err
	}
	return c.ReplaceBundle(ctx, receipt.ID, bundle)
}

func (b *Boundary) stillCovered(ctx context.Context, c *change, r *ledger.Record) (*ledger.Receipt, error) {
	receipt, err := c.Receipt(ctx, r.Receipt)
	if err != nil {
		return nil, err
	}
	grants, err := b.Approvers().Grants(ctx, c.Tx, r, receipt.Passes)
	if err != nil {
		return nil, err
	}
	if b.Approvers().Enough(r, grants) != nil {
		return nil, &approvers.Shortfall{Reason: "its release was interrupted and did not happen, and its pass is no longer good"}
	}
	return receipt, nil
}

// enterAdmitted saves the record as admitted, and returns the attestation of a push.
func (b *Boundary) enterAdmitted(ctx context.Context, c *change, it *item, e ledger.Entry, passes []attest.Pass) ([]byte, error) {
	enter(it.Record, ledger.Admitted, "", c.Now)
	it.LeftToPusher, it.Deferred = false, it.Deferred && len(approversOf(passes)) == 0
	if err := c.keepEvidence(ctx, it); err != nil {
		return nil, err
	}
	if err := c.save(ctx, it.Record, e); err != nil || !it.MovesRefs {
		return nil, err
	}
	checkpoint, err := c.Checkpoint()
	if err != nil {
		return nil, err
	}
	p := provenance.NewPredicate(it.Repo, &it.prepared.Input, it.Findings)
	p.Policy, p.Approvers, p.Passes = it.Policy, approversOf(passes), it.attestedPasses(passes)
	for i, a := range p.Approvers {
		p.Approvers[i].VouchedByForge = slices.ContainsFunc(p.Passes, func(own attest.Pass) bool { return own.Issuer == a.Name && own.Role == attest.RoleVouched })
	}
	if p.Into = it.Into; p.Into != "" {
		p.Ref, p.Old, p.New, p.Type = it.Target, it.From, it.Content, "commit"
	}
	if it.Deferred {
		if err := c.leaveOpen(ctx, p); err != nil {
			return nil, err
		}
	}
	p.Action, p.Receipt, p.Time, p.Checkpoint = it.Digest(), it.Receipt, c.Now, checkpoint
	it.bundle, err = attest.SignWith(b.keys.Attester(), p)
	return it.bundle, err
}

func approverNames(passes []attest.Pass) (names []string) {
	for _, a := range approversOf(passes) {
		names = append(names, a.Name)
	}
	return names
}

func approversOf(passes []attest.Pass) []attest.Approver {
	named := []attest.Approver{}
	for _, p := range passes {
		if p.Role != attest.RolePolicy && !slices.ContainsFunc(named, func(a attest.Approver) bool { return a.Name == p.Issuer }) {
			named = append(named, attest.Approver{Name: p.Issuer, Key: p.Key})
		}
	}
	return named
}

func (b *Boundary) checkAdmissionQuota(ctx context.Context, c *change, actor facts.Actor) error {
	if !actor.Agent {
		return nil
	}
	most := b.Settings().Limits.AdmissionsPerHour
	n, err := c.AdmissionsSince(ctx, actor.Name, c.Now.Add(-time.Hour))
	if err == nil && n >= most {
		err = &config.LimitError{What: fmt.Sprintf("%q has had too many admissions in the last hour", actor.Name), Setting: "admissions_per_hour", Limit: most}
	}
	return err
}

// checkHeldQuota runs after a new hold is saved, and after those that it replaces have ended.
func (b *Boundary) checkHeldQuota(ctx context.Context, c *change, actor facts.Actor) error {
	if !actor.Agent {
		return nil
	}
	most := b.Settings().Limits.HeldActions
	n, err := c.Count(ctx, ledger.Filter{States: []ledger.State{ledger.Held}, Actor: actor.Name})
	if err == nil && n > most {
		err = &config.LimitError{What: fmt.Sprintf("%q has too many actions that wait for a person", actor.Name), Setting: "held_actions", Limit: most}
	}
	return err
}

// vouchedGrants turns reviews at a forge into passes. They are made at each
// judgement and never stored, so a review that is withdrawn counts no more.
func (b *Boundary) vouchedGrants(ctx context.Context, c *change, it *item) ([]approvers.Grant, error) {
	if it.prepared == nil || it.Verdict != facts.Hold {
		return nil, nil
	}
	var passes []attest.Pass
	for _, name := range it.prepared.Reviewers {
		p, err := approvers.Issuer{Name: name, Role: attest.RoleVouched, Signer: b.keys.Current}.Sign(it.Record, c.Now, approvers.PolicyPassTTL)
		if err != nil {
			return nil, err
		}
		passes = append(passes, p)
	}
	grants, err := b.Approvers().Grants(ctx, c.Tx, it.Record, passes)
	return slices.DeleteFunc(grants, func(g approvers.Grant) bool { return !slices.ContainsFunc(it.Findings, g.Covers) }), err
}

// staleSame ends the other requests for a merge that has been admitted.
func (c *change) staleSame(ctx context.Context, it *item) error {
	for _, r := range it.carried.Same {
		if err := c.stale(ctx, r, "the same merge was admitted as "+it.Short()); err != nil {
			return err
		}
	}
	return nil
}
