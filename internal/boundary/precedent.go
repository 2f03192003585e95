package boundary

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/guarded"
	"example.com/git-escrow/internal/ledger"
)

// Precedents are approvals that people gave before a push reached a forge. The
// door has checked that a key of TrustedAtForge signed each of them.
type Precedents struct {
	// Arriving come with the push. One counts for the very update that it names.
	Arriving []*attest.Attestation
	// Standing are of changes that wait to be merged. They count blob for blob,
	// and only for a person.
	Standing []*attest.Attestation
}

// OpenStateless reads the settings and the policy, and touches no state. Such a
// boundary can only Judge and say what is Precedented.
func OpenStateless(home config.Home) (*Boundary, error) {
	r, err := loadRules(home)
	if err != nil {
		return nil, err
	}
	b := &Boundary{home: home}
	b.rules.Store(r)
	return b, nil
}

// TrustedAtForge returns the keys whose attestations of an approval count at a
// forge: the local ones and forge.trusted_keys, unless they are revoked.
func (b *Boundary) TrustedAtForge(ctx context.Context) ([]attest.PublicKey, error) {
	var listed, trusted []attest.PublicKey
	for i, entry := range b.Settings().Forge.TrustedKeys {
		keys, err := attest.ParsePublicKeys([]byte(entry))
		if err != nil {
			return nil, fmt.Errorf("%s: entry %d of forge.trusted_keys: %w; \"git escrow key\" prints an installation's key", b.home.File(), i+1, err)
		}
		listed = append(listed, keys...)
	}
	if b.ledger == nil {
		return listed, nil
	}
	for _, key := range append(listed, b.keys.Trusted()...) {
		if revoked, err := b.ledger.IsRevoked(ctx, ledger.AKey, key.ID()); err != nil {
			return nil, err
		} else if !revoked {
			trusted = append(trusted, key)
		}
	}
	return trusted, nil
}

// carried maps each person whose earlier approval counts to the keys of the
// findings that it covers.
type carried map[string][]string

// Precedented reports whether earlier approvals cover all that holds a push.
func (b *Boundary) Precedented(ctx context.Context, desc *Description, decision facts.Decision) (bool, error) {
	people, err := b.carry(ctx, desc, decision)
	return len(people) > 0, err
}

// carry returns the earlier approvals behind a held push, or none unless each
// finding has its quorum of them.
func (b *Boundary) carry(ctx context.Context, desc *Description, decision facts.Decision) (carried, error) {
	if desc.Precedents == nil || decision.Verdict != facts.Hold {
		return nil, nil
	}
	precedents, err := desc.Precedents(ctx)
	if err != nil {
		return nil, err
	}
	people := carried{}
	behind := guarded.Carried(desc.Input.Changes, decision.Findings, precedents.Standing)
	for i, f := range decision.Findings {
		by := b.approvedAsItIs(desc.Input.Update, f, precedents.Arriving)
		if by == nil && !desc.Input.Actor.Agent {
			by = behind[i]
		}
		if len(by) == 0 {
			return nil, nil
		}
		for _, a := range by {
			names, err := b.goodApprovers(ctx, a, desc.Input.Actor)
			if err != nil || len(names) < quorum(b.Settings().Approval, f.Rule) {
				return nil, err
			}
			for _, name := range names {
				people[name] = append(people[name], f.Key())
			}
		}
	}
	return people, nil
}

// approvedAsItIs finds the attestation of this update in which people accepted
// the finding, no longer ago than a pass is good for.
func (b *Boundary) approvedAsItIs(u *facts.Update, f facts.Finding, arriving []*attest.Attestation) []*attest.Attestation {
	for _, a := range arriving {
		if a.Ref == u.Ref && a.Old == u.Old && a.New == u.New && time.Since(a.Time) < b.Settings().Approval.PassTTL.Duration &&
			slices.ContainsFunc(a.Findings, func(shown facts.Finding) bool { return shown.Key() == f.Key() }) {
			return []*attest.Attestation{a}
		}
	}
	return nil
}

// goodApprovers names an attestation's approvers who may approve for the actor.
func (b *Boundary) goodApprovers(ctx context.Context, a *attest.Attestation, actor facts.Actor) (names []string, err error) {
	for _, approver := range a.Approvers {
		revoked := false
		if b.ledger != nil {
			if revoked, err = b.ledger.IsRevoked(ctx, ledger.AKey, approver.Key); err != nil {
				return nil, err
			}
		}
		if !revoked && b.mayApprove(approver.Name, actor) == nil && !slices.Contains(names, approver.Name) {
			names = append(names, approver.Name)
		}
	}
	return names, nil
}

// carriedGrants turns earlier approvals into passes for this action, so that it
// is admitted as any other is.
func (b *Boundary) carriedGrants(ctx context.Context, c *change, r *ledger.Record, people carried) ([]grant, error) {
	var passes []attest.Pass
	for _, name := range slices.Sorted(maps.Keys(people)) {
		p := Draft(r, name, attest.RoleCarried, c.Now, policyPassTTL)
		p.Findings = slices.Compact(slices.Sorted(slices.Values(people[name])))
		if err := p.Sign(b.Key()); err != nil {
			return nil, err
		}
		passes = append(passes, p)
	}
	return b.grants(ctx, c, r, passes)
}
