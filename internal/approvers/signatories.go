package approvers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// A Signatory is someone whose approval an attestation proves. Their name and
// their scope come from our own list, and never from the attestation.
type Signatory struct {
	Name     string
	entries  []approver
	accepted map[string]bool // the keys of findings
	Own      []attest.Pass   // the passes that they signed themselves
}

// unnamedPrefix starts what records call the holder of a trusted key that is no listed approver's.
const unnamedPrefix = "key:"

func unnamed(key attest.Verifier) string { return fmt.Sprintf("%s%.8s", unnamedPrefix, key.ID()) }

func isUnnamed(name string) bool { return strings.HasPrefix(name, unnamedPrefix) }

// Accepting returns the different people who approve a rule, and accepted these findings.
func Accepting(people []Signatory, rule string, findings ...facts.Finding) (found []Signatory) {
	var names []string
	for _, s := range people {
		if slices.ContainsFunc(s.entries, func(a approver) bool { return within(a.Rules, rule) }) &&
			!slices.ContainsFunc(findings, func(f facts.Finding) bool { return !s.accepted[f.Key()] }) {
			found, names = append(found, s), append(names, s.Name)
		}
	}
	var distinct []Signatory
	for _, name := range distinctPeople(names) {
		distinct = append(distinct, found[slices.Index(names, name)])
	}
	return distinct
}

// A signatureCheck finds out whose approval one attestation proves, for one action.
type signatureCheck struct {
	list     *List
	a        *attest.Attestation
	action   ledger.Action
	arriving bool
	ours     bool // one of the local keys signed it
	trusted  []attest.Verifier
	revoked  map[string]bool // key ids and nonces
}

// Signatories returns whose approval of an attested change counts for an action.
// An arriving attestation must be of the action's own update, with passes that are still good.
func (l *List) Signatories(ctx context.Context, a *attest.Attestation, action ledger.Action, arriving bool) (people []Signatory, err error) {
	c := &signatureCheck{list: l, a: a, action: action, arriving: arriving, ours: slices.Contains(l.localKeys(), a.SignedBy())}
	if c.revoked, err = l.revokedIn(ctx, a); err != nil {
		return nil, err
	}
	if c.trusted, err = l.TrustedAtForge(ctx); err != nil {
		return nil, err
	}
	for _, p := range a.Passes {
		if s, ok := c.byPass(p); ok {
			people = append(people, s)
		}
	}
	if s, ok := c.byAttestingKey(); ok {
		people = append(people, s)
	}
	for i := range people {
		people[i].entries = slices.DeleteFunc(people[i].entries, func(e approver) bool { return !e.reaches(action) })
	}
	return people, nil
}

func (l *List) localKeys() []attest.Verifier {
	if l.Keys == nil {
		return nil // it is stateless
	}
	return l.Keys.All()
}

// revokedIn returns those of an attestation's keys and passes that are revoked here.
func (l *List) revokedIn(ctx context.Context, a *attest.Attestation) (revoked map[string]bool, err error) {
	if l.records == nil {
		return nil, nil
	}
	named := map[ledger.Revocable][]string{}
	for _, approver := range a.Approvers {
		named[ledger.AKey] = append(named[ledger.AKey], approver.Key)
	}
	for _, p := range a.Passes {
		named[ledger.AKey], named[ledger.APass] = append(named[ledger.AKey], p.Key), append(named[ledger.APass], p.Nonce)
	}
	revoked = map[string]bool{}
	for kind, names := range named {
		for _, name := range names {
			if is, err := l.records.IsRevoked(ctx, kind, name); err != nil {
				return nil, err
			} else if is {
				revoked[name] = true
			}
		}
	}
	return revoked, nil
}

// sawProposer reports whether this gate itself saw who proposed the attested
// change. If so, whoever merges it later is not its proposer, and may have approved it.
func (c *signatureCheck) sawProposer() bool { return c.ours && !c.arriving && !c.a.ReviewedAfterwards }

// byPass returns the person behind a pass, if it is good for the attested change.
func (c *signatureCheck) byPass(p attest.Pass) (s Signatory, ok bool) {
	// This gate has tied a pass for its own action to that action's changes.
	admittedHere := c.ours && p.Action == c.a.Action
	switch {
	case c.arriving && !time.Now().Before(p.Expiry()):
		return s, false
	case !c.arriving && !admittedHere && !p.Accepts(&c.a.Predicate):
		return s, false
	case !c.sawProposer() && !p.Names(&c.a.Predicate):
		return s, false
	case p.Role == attest.RoleCarried:
		return c.byCarriedPass(p)
	}
	if s, ok = c.signer(p); !ok || c.list.MayApprove(s.Name, facts.Actor{Name: p.Holder}) != nil {
		return s, false
	}
	return s, c.sawProposer() || c.list.MayApprove(s.Name, c.action.Actor) == nil
}

// byCarriedPass returns the person whose approval this gate has counted before,
// as long as the key that they signed with is still listed or trusted.
func (c *signatureCheck) byCarriedPass(p attest.Pass) (Signatory, bool) {
	if !c.sawProposer() || !c.signedByOneOf(p, c.list.localKeys()) {
		return Signatory{}, false
	}
	if slices.ContainsFunc(c.trusted, func(key attest.Verifier) bool { return unnamed(key) == p.Issuer }) {
		return Signatory{Name: p.Issuer, entries: []approver{{}}, accepted: setOf(p.Findings)}, true
	}
	for _, own := range c.a.Passes {
		if s, ok := c.signer(own); ok && s.Name == p.Issuer {
			s.accepted = setOf(p.Findings)
			return s, true
		}
	}
	return Signatory{}, false
}

// signer returns the person who signed a pass, or for whom this gate signed it.
func (c *signatureCheck) signer(p attest.Pass) (Signatory, bool) {
	s := Signatory{accepted: setOf(p.Findings), Own: []attest.Pass{p}}
	listed, local := c.list.entries, c.signedByOneOf(p, c.list.localKeys())
	if len(listed) == 0 && local && p.Role == attest.RolePerson {
		s.Name, s.entries = p.Issuer, []approver{{}}
	}
	for _, entry := range listed {
		if p.Role == attest.RolePerson && c.signedByOneOf(p, entry.keys) ||
			local && entry.Name == p.Issuer && (p.Role == attest.RoleSignedIn && entry.Identity != "" || p.Role == attest.RoleVouched && len(entry.accounts) > 0) {
			s.Name, s.entries = entry.Name, append(s.entries, entry)
		}
	}
	return s, len(s.entries) > 0
}

func (c *signatureCheck) signedByOneOf(p attest.Pass, keys []attest.Verifier) bool {
	return !c.revoked[p.Key] && !c.revoked[p.Nonce] &&
		slices.ContainsFunc(keys, func(key attest.Verifier) bool { return p.VerifySignature(key) == nil })
}

// byAttestingKey returns the one person that the attestation's key counts as,
// if it says that someone approved whose own signature we cannot check.
func (c *signatureCheck) byAttestingKey() (s Signatory, ok bool) {
	if !slices.ContainsFunc(c.a.Approvers, c.isHearsay) {
		return s, false
	}
	s.accepted = map[string]bool{}
	for _, f := range c.a.Findings {
		s.accepted[f.Key()] = true
	}
	proposer := c.action.Actor
	if c.sawProposer() {
		proposer = c.a.Actor
	}
	for _, entry := range c.list.entries {
		if slices.Contains(entry.keys, c.a.SignedBy()) {
			s.Name, s.entries = entry.Name, append(s.entries, entry)
		}
	}
	if s.Name != "" {
		return s, c.list.MayApprove(s.Name, proposer) == nil
	}
	// Nothing shows that the key's holder is not the proposer.
	s.Name, s.entries = unnamed(c.a.SignedBy()), []approver{{}}
	return s, c.list.settings.Approval.SelfApproval || proposer.Agent
}

// isHearsay reports whether only the attestation's key vouches for an approver.
func (c *signatureCheck) isHearsay(named attest.Approver) bool {
	checkable := c.ours || slices.ContainsFunc(c.list.entries, func(entry approver) bool {
		return slices.ContainsFunc(entry.keys, func(key attest.Verifier) bool { return key.ID() == named.Key })
	})
	hasPass := slices.ContainsFunc(c.a.Passes, func(p attest.Pass) bool { return p.Key == named.Key && p.Issuer == named.Name })
	return !c.revoked[named.Key] && (!checkable || !hasPass)
}
