package provenance

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// EarlierApprovals are those that people gave before a push reached a forge. The
// door has checked that a key of TrustedAtForge signed each attestation.
type EarlierApprovals struct {
	// Arriving come with the push. One counts for the very update that it names.
	Arriving []*attest.Attestation
	// Standing are of changes that wait to be merged. They count blob for blob,
	// and only for a person.
	Standing []*attest.Attestation
	// Same are held records of this very merge, which someone else asked for.
	Same []*ledger.Record
	// MergesNothing means that the action only lets a pull request be merged, so
	// what stands counts for an agent's too.
	MergesNothing bool
}

// Carried is what earlier approvals say of an action.
type Carried struct {
	Accepted map[string][]string // by person, the keys of the findings that their approval covers
	Passes   []attest.Pass       // their own, which the new attestation hands on
	Same     []*ledger.Record
}

func (c *Carried) add(f facts.Finding, people []approvers.Signatory) {
	for _, person := range people {
		c.Accepted[person.Name] = append(c.Accepted[person.Name], f.Key())
		for _, own := range person.Own {
			if !slices.ContainsFunc(c.Passes, func(p attest.Pass) bool { return bytes.Equal(p.Signature, own.Signature) }) {
				c.Passes = append(c.Passes, own)
			}
		}
	}
}

// Nonces names the people's own passes.
func (c Carried) Nonces() (nonces []string) {
	for _, own := range c.Passes {
		nonces = append(nonces, own.Nonce)
	}
	return nonces
}

// Enough reports whether they cover all that holds an action.
func (c Carried) Enough(list *approvers.List, decision facts.Decision) bool {
	var grants []approvers.Grant
	for name, keys := range c.Accepted {
		grants = append(grants, approvers.Carried(name, keys))
	}
	return list.Enough(&ledger.Record{Decision: decision}, grants) == nil
}

// Carry returns who is behind the approvals that count for a held push. They may not be enough.
func (found EarlierApprovals) Carry(ctx context.Context, list *approvers.List, action ledger.Action, in *facts.Input, findings []facts.Finding) (Carried, error) {
	earlier := Carried{Accepted: map[string][]string{}, Same: found.Same}
	u := cmp.Or(in.Update, &facts.Update{Ref: action.Target, Old: action.From, New: action.Content})
	if err := earlier.addArriving(ctx, list, action, u, findings, found.Arriving); err != nil || action.Actor.Agent && !found.MergesNothing {
		return earlier, err
	}
	err := earlier.addStanding(ctx, list, action, in.Changes, findings, found.Standing)
	return earlier, err
}

// addArriving adds the people who accepted a finding of this very update, no
// longer ago than a pass is good for.
func (c *Carried) addArriving(ctx context.Context, list *approvers.List, action ledger.Action, u *facts.Update, findings []facts.Finding, arriving []*attest.Attestation) error {
	for _, a := range arriving {
		if a.Ref != u.Ref || a.Old != u.Old || a.New != u.New || time.Since(a.Time) >= list.PassTTL() {
			continue
		}
		people, err := list.Signatories(ctx, a, action, true)
		if err != nil {
			return err
		}
		for _, f := range findings {
			c.add(f, approvers.Accepting(people, f.Governing(), f))
		}
	}
	return nil
}

// addStanding adds the people behind the attestations of changes that wait to be merged.
func (c *Carried) addStanding(ctx context.Context, list *approvers.List, action ledger.Action, changes []facts.Change, findings []facts.Finding, standing []*attest.Attestation) (err error) {
	signed := make([][]approvers.Signatory, len(standing))
	for i, a := range standing {
		if signed[i], err = list.Signatories(ctx, a, action, false); err != nil {
			return err
		}
	}
	c.addApproved(list, changes, findings, standing, signed, hasRule)
	return nil
}

// addApproved adds the people behind approvals that lead, blob for blob, to a finding's
// change, if one of those saw the finding. Each must have the rule's quorum.
func (c *Carried) addApproved(list *approvers.List, changes []facts.Change, findings []facts.Finding, standing []*attest.Attestation, signed [][]approvers.Signatory, saw sawFinding) {
	byRule := map[string][]facts.Finding{}
	for _, f := range findings {
		byRule[f.Governing()] = append(byRule[f.Governing()], f)
	}
	for _, rule := range slices.Sorted(maps.Keys(byRule)) {
		var quorate []*attest.Attestation
		people := map[*attest.Attestation][]approvers.Signatory{}
		for i, a := range standing {
			shown := slices.DeleteFunc(slices.Clone(a.Findings), func(f facts.Finding) bool { return f.Governing() != rule })
			if people[a] = approvers.Accepting(signed[i], rule, shown...); len(people[a]) >= list.Quorum(rule) {
				quorate = append(quorate, a)
			}
		}
		for i, behind := range approvalsBehind(changes, byRule[rule], quorate, saw) {
			for _, a := range behind {
				c.add(byRule[rule][i], people[a])
			}
		}
	}
}
