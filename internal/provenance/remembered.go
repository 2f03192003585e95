package provenance

import (
	"context"
	"errors"
	"slices"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// mostRemembered is how many of the latest approvals, and of a ref's latest pushes, are searched.
const mostRemembered = 200

// Remembered returns what people have said before, in this ledger, that answers
// the findings of a task's held action. It may not be enough.
func Remembered(ctx context.Context, book *ledger.View, list *approvers.List, r *ledger.Record, in *facts.Input) (Carried, error) {
	c, err := Granted(ctx, list, r)
	if err == nil && in.Update != nil && len(r.Changes) > 0 {
		err = c.addSameBytes(ctx, book, list, r, in)
	}
	return c, err
}

// Granted returns the people whose grants for an action's scope answer its findings.
func Granted(ctx context.Context, list *approvers.List, r *ledger.Record) (Carried, error) {
	c := Carried{Accepted: map[string][]string{}}
	grants, err := list.Granted(ctx, r)
	if err != nil || len(grants) == 0 {
		return c, err
	}
	for _, f := range r.Findings {
		if !r.Scope.Answers(f) { // whatever rules a grant names
			continue
		}
		naming := slices.DeleteFunc(slices.Clone(grants), func(p attest.Pass) bool { return !slices.Contains(p.Findings, f.Governing()) })
		people, err := list.StillBehind(ctx, naming, r.Action)
		if err != nil {
			return Carried{}, err
		}
		c.add(f, approvers.Accepting(people, f.Governing()))
	}
	return c, nil
}

// addSameBytes adds the people who approved a push's guarded changes under the same
// findings: as files in its task's checkout, or in the commits that it replaces.
func (c *Carried) addSameBytes(ctx context.Context, book *ledger.View, list *approvers.List, r *ledger.Record, in *facts.Input) error {
	task, err := book.Task(ctx, r.Task)
	if err != nil {
		return err
	}
	onRef := ledger.Filter{States: []ledger.State{ledger.Released}, Door: r.Door, Repo: r.Repo, Target: r.Target, Newest: true, Limit: mostRemembered}
	pushes, err := book.Records(ctx, onRef)
	if err != nil {
		return err
	}
	onRef.ApprovedSince = book.Now().Add(-list.PassTTL())
	inCheckout := onRef
	inCheckout.Door, inCheckout.Repo, inCheckout.Target = "", task.Checkout, ""
	var approvals []*attest.Attestation
	var signed [][]approvers.Signatory
	for _, filter := range []ledger.Filter{inCheckout, onRef} {
		records, err := book.Records(ctx, filter)
		if err != nil {
			return err
		}
		for _, earlier := range records {
			a, err := approvalOf(ctx, book, earlier)
			if err != nil {
				return err
			} else if a == nil || isSpent(a, earlier, pushes, r, in.Update.Dropped) {
				continue
			}
			if earlier.Kind != r.Kind {
				// To let a possible secret into one's checkout is not to let it out.
				a.Findings = slices.DeleteFunc(slices.Clone(a.Findings), func(f facts.Finding) bool { return f.Rule == "secret" })
			}
			people, err := list.StillBehind(ctx, a.Passes, r.Action)
			if err != nil {
				return err
			}
			approvals, signed = append(approvals, a), append(signed, people)
		}
	}
	c.addApproved(list, in.Changes, r.Findings, approvals, signed, hasFinding)
	return nil
}

func hasFinding(a *attest.Attestation, f facts.Finding) bool {
	return slices.ContainsFunc(a.Findings, func(shown facts.Finding) bool { return shown.Key() == f.Key() })
}

// approvalOf describes a released action as an attestation would, with the passes of
// those who saw its guarded changes. It is nil if there are none. A pass that was
// issued ahead of time is for its one push alone.
func approvalOf(ctx context.Context, book *ledger.View, r *ledger.Record) (*attest.Attestation, error) {
	if len(r.Changes) == 0 {
		return nil, nil
	}
	receipt, err := book.Receipt(ctx, r.Receipt)
	if err != nil {
		return nil, err
	}
	in, err := book.Input(ctx, r.Input)
	if errors.Is(err, ledger.ErrDropped) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	a := &attest.Attestation{Predicate: *NewPredicate(r.Repo, in, r.Findings)}
	for _, p := range receipt.Passes {
		if p.Attempt == r.ID && book.Now().Before(p.Expiry()) && p.Accepts(&a.Predicate) {
			a.Passes, a.Approvers = append(a.Passes, p), append(a.Approvers, attest.Approver{Name: p.Issuer, Key: p.Key})
		}
	}
	return a, nil
}

// isSpent reports whether an approval has brought one of a push's changes to its ref
// before, in commits that the push does not replace. Somebody has then taken that change back.
func isSpent(a *attest.Attestation, approved *ledger.Record, pushes []*ledger.Record, push *ledger.Record, dropped []string) (spent bool) {
	for _, r := range pushes {
		under := r.ID == approved.ID || slices.ContainsFunc(a.Passes, func(p attest.Pass) bool { return slices.Contains(r.Origins, p.Nonce) })
		if under && slices.Contains(dropped, r.Content) {
			return false
		}
		spent = spent || r.ID == approved.ID || under && slices.ContainsFunc(r.Changes, func(key string) bool { return slices.Contains(push.Changes, key) })
	}
	return spent
}
