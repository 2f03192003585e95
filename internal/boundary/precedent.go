package boundary

import (
	"bytes"
	"context"
	"errors"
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
// door has checked that a key of TrustedAtForge signed each attestation.
type Precedents struct {
	// Arriving come with the push. One counts for the very update that it names.
	Arriving []*attest.Attestation
	// Standing are of changes that wait to be merged. They count blob for blob,
	// and only for a person.
	Standing []*attest.Attestation
	// Same are held records of this very merge, which someone else asked for.
	Same []*ledger.Record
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

// carried is what earlier approvals say of a push.
type carried struct {
	accepted map[string][]string // by person, the keys of the findings that their approval covers
	passes   []attest.Pass       // their own, which the new attestation hands on
	same     []*ledger.Record
}

func (c *carried) add(f facts.Finding, people []signatory) {
	for _, person := range people {
		c.accepted[person.name] = append(c.accepted[person.name], f.Key())
		for _, own := range person.own {
			if !slices.ContainsFunc(c.passes, func(p attest.Pass) bool { return bytes.Equal(p.Signature, own.Signature) }) {
				c.passes = append(c.passes, own)
			}
		}
	}
}

// Precedented reports whether earlier approvals cover all that holds a push.
func (b *Boundary) Precedented(ctx context.Context, action ledger.Action, desc *Description, decision facts.Decision) (bool, error) {
	earlier, err := b.carry(ctx, action, desc, decision)
	var grants []grant
	for name, keys := range earlier.accepted {
		grants = append(grants, grant{Pass: attest.Pass{Issuer: name, Role: attest.RoleCarried}, entries: []approver{{}}, accepted: setOf(keys)})
	}
	return err == nil && b.enough(&ledger.Record{Decision: decision}, grants) == nil, err
}

// carry returns the earlier approvals behind a held push, which may not be enough.
func (b *Boundary) carry(ctx context.Context, action ledger.Action, desc *Description, decision facts.Decision) (carried, error) {
	if desc.Precedents == nil || decision.Verdict != facts.Hold {
		return carried{}, nil
	}
	precedents, err := desc.Precedents(ctx)
	if err != nil {
		return carried{}, err
	}
	earlier := carried{accepted: map[string][]string{}, same: precedents.Same}
	if err := b.carryArriving(ctx, &earlier, action, desc.Input.Update, decision.Findings, precedents.Arriving); err != nil || action.Actor.Agent {
		return earlier, err
	}
	return earlier, b.carryStanding(ctx, &earlier, action, desc.Input.Changes, decision.Findings, precedents.Standing)
}

// carryArriving adds the people who accepted a finding of this very update, no
// longer ago than a pass is good for.
func (b *Boundary) carryArriving(ctx context.Context, earlier *carried, action ledger.Action, u *facts.Update, findings []facts.Finding, arriving []*attest.Attestation) error {
	for _, a := range arriving {
		if a.Ref != u.Ref || a.Old != u.Old || a.New != u.New || time.Since(a.Time) >= b.Settings().Approval.PassTTL.Duration {
			continue
		}
		people, err := b.signatories(ctx, a, action, true)
		if err != nil {
			return err
		}
		for _, f := range findings {
			earlier.add(f, accepting(people, f.Governing(), f))
		}
	}
	return nil
}

// carryStanding adds the people behind approvals that lead, blob for blob, to a
// finding's change. Each of those approvals must have the rule's quorum.
func (b *Boundary) carryStanding(ctx context.Context, earlier *carried, action ledger.Action, changes []facts.Change, findings []facts.Finding, standing []*attest.Attestation) (err error) {
	signed := make([][]signatory, len(standing))
	for i, a := range standing {
		if signed[i], err = b.signatories(ctx, a, action, false); err != nil {
			return err
		}
	}
	byRule := map[string][]facts.Finding{}
	for _, f := range findings {
		byRule[f.Governing()] = append(byRule[f.Governing()], f)
	}
	for _, rule := range slices.Sorted(maps.Keys(byRule)) {
		var quorate []*attest.Attestation
		people := map[*attest.Attestation][]signatory{}
		for i, a := range standing {
			shown := slices.DeleteFunc(slices.Clone(a.Findings), func(f facts.Finding) bool { return f.Governing() != rule })
			if people[a] = accepting(signed[i], rule, shown...); len(people[a]) >= quorum(b.Settings().Approval, rule) {
				quorate = append(quorate, a)
			}
		}
		for i, behind := range guarded.Carried(changes, byRule[rule], quorate) {
			for _, a := range behind {
				earlier.add(byRule[rule][i], people[a])
			}
		}
	}
	return nil
}

// carriedGrants turns earlier approvals into passes for this action, so that it
// is admitted as any other is.
func (b *Boundary) carriedGrants(ctx context.Context, c *change, r *ledger.Record, earlier carried) ([]grant, error) {
	var passes []attest.Pass
	for _, name := range slices.Sorted(maps.Keys(earlier.accepted)) {
		p := Draft(r, name, attest.RoleCarried, c.Now, policyPassTTL)
		p.Findings = slices.Compact(slices.Sorted(slices.Values(earlier.accepted[name])))
		if err := p.Sign(b.Key()); err != nil {
			return nil, err
		}
		passes = append(passes, p)
	}
	grants, err := b.grants(ctx, c, r, passes)
	for _, same := range earlier.same {
		stored, failed := b.storedGrants(ctx, c, same)
		grants, err = append(grants, stored...), errors.Join(err, failed)
	}
	return grants, err
}

// staleSame ends the other requests for a merge that has been admitted.
func (c *change) staleSame(ctx context.Context, it *item) error {
	for _, r := range it.carried.same {
		if err := c.stale(ctx, r, "the same merge was admitted as "+it.Short()); err != nil {
			return err
		}
	}
	return nil
}
