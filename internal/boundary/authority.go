package boundary

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

const (
	// policyPassTTL is how long recovery may finish an allowed action without a person.
	policyPassTTL = 10 * time.Minute
	// clockSkew is how far a signer's clock may be ahead of the ledger's.
	clockSkew = time.Minute
)

// Draft returns the unsigned pass for an action as its record shows it.
func Draft(r *ledger.Record, issuer, role string, now time.Time, ttl time.Duration) attest.Pass {
	keys := []string{}
	for _, f := range r.Findings {
		keys = append(keys, f.Key())
	}
	slices.Sort(keys)
	return attest.Pass{
		Version: attest.PassVersion, Action: r.Digest(), Attempt: r.ID, After: r.Receipt,
		Issuer: issuer, Role: role, Holder: r.Actor.Name,
		Repo: passRepo(r.Action), Target: r.Target, State: r.From, Content: r.Content,
		Findings: slices.Compact(keys), Changes: r.Changes, Policy: r.Policy,
		NotBefore: now.Add(-clockSkew).UnixMilli(), NotAfter: now.Add(ttl).UnixMilli(), Nonce: randomID(),
	}
}

// passRepo is how a pass names its repository. That of a push is published, in the attestation.
func passRepo(a ledger.Action) text.Raw {
	if a.Kind == facts.KindPush {
		return PublicName(a.Repo)
	}
	return a.Repo
}

func randomID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// AnyActor stands for whoever proposes an action, in a pass that is issued ahead of time.
var AnyActor = facts.Actor{Name: attest.AnyHolder, Agent: true}

func forAnyActor(a ledger.Action) ledger.Action {
	a.Actor = AnyActor
	return a
}

// A grant is a pass that is good for an action, with the scopes of its issuer.
type grant struct {
	attest.Pass
	entries  []approver
	accepted map[string]bool
}

func (g grant) covers(f facts.Finding) bool {
	return g.Role != attest.RolePolicy && g.accepted[f.Key()] && slices.ContainsFunc(g.entries, func(a approver) bool { return within(a.Rules, f.Governing()) })
}

// checkPass checks all of a pass but whether it was used. An invalidPass error
// means that it is no good for this action now.
func (b *Boundary) checkPass(ctx context.Context, c *change, r *ledger.Record, p attest.Pass) (grant, error) {
	entries, key := b.entriesFor(&p)
	if len(entries) == 0 {
		return grant{}, invalidPass{fmt.Errorf("%q with key %.8q is %w", p.Issuer, p.Key, ErrNotAnApprover)}
	}
	if err := p.Verify(key, c.Now); err != nil {
		return grant{}, invalidPass{err}
	}
	action := r.Action
	if p.Attempt == "" && p.Holder == attest.AnyHolder {
		action = forAnyActor(action)
	}
	repo, content := passRepo(action), action.Content
	if p.Version == 1 {
		repo, content = action.Repo, ""
	}
	_, badNonce := hex.DecodeString(p.Nonce)
	if p.Action != action.Digest() || p.Holder != action.Actor.Name || p.Repo != repo || p.Content != content || p.Target != r.Target || p.State != r.From ||
		p.Attempt != "" && p.Attempt != r.ID || badNonce != nil || len(p.Nonce) != 32 {
		return grant{}, invalidPass{errors.New("the pass is for another action")}
	}
	// Whoever stands behind a carried pass was checked against the change's first proposer.
	if err := b.mayApprove(p.Issuer, r.Actor); err != nil && p.Role != attest.RolePolicy && p.Role != attest.RoleCarried {
		return grant{}, invalidPass{err}
	}
	g := grant{Pass: p, accepted: setOf(p.Findings)}
	if g.entries = slices.DeleteFunc(entries, func(a approver) bool { return !a.reaches(r.Action) }); len(g.entries) == 0 {
		return grant{}, invalidPass{fmt.Errorf("%q does not approve for %s in %s; ask another approver", p.Issuer, text.Line(r.Target), text.Line(r.Repo))}
	}
	for kind, name := range map[ledger.Revocable]string{ledger.APass: p.Nonce, ledger.AKey: p.Key} {
		if revoked, err := c.IsRevoked(ctx, kind, name); err != nil {
			return grant{}, err
		} else if revoked {
			return grant{}, invalidPass{fmt.Errorf("%s %.8s is revoked", kind, name)}
		}
	}
	return g, nil
}

func setOf(keys []string) map[string]bool {
	set := make(map[string]bool, len(keys))
	for _, key := range keys {
		set[key] = true
	}
	return set
}

type invalidPass struct{ error }

func (e invalidPass) Unwrap() error { return e.error }

// grants keeps the passes that are good for an action now.
func (b *Boundary) grants(ctx context.Context, c *change, r *ledger.Record, passes []attest.Pass) ([]grant, error) {
	var good []grant
	for _, p := range passes {
		g, err := b.checkPass(ctx, c, r, p)
		if err == nil {
			good = append(good, g)
		} else if !errors.As(err, &invalidPass{}) {
			return nil, err
		}
	}
	return good, nil
}

// storedGrants returns people's unused passes for an action. One that was signed
// before the action's last admission did not know how that ended, and is void.
func (b *Boundary) storedGrants(ctx context.Context, c *change, r *ledger.Record) ([]grant, error) {
	stored, err := c.Passes(ctx, r.Digest(), forAnyActor(r.Action).Digest())
	if err != nil {
		return nil, err
	}
	var unused []attest.Pass
	for _, p := range stored {
		if p.UsedBy == "" && p.Role != attest.RolePolicy && p.Role != attest.RoleCarried && (p.Attempt == "" || p.After == r.Receipt) {
			unused = append(unused, p.Pass)
		}
	}
	return b.grants(ctx, c, r, unused)
}

// A shortfall means that an action lacks the passes that it needs.
type shortfall struct{ reason string }

func (s *shortfall) Error() string { return "it needs approval" }

// enough returns a shortfall unless the grants cover every finding, each by its quorum.
func (b *Boundary) enough(r *ledger.Record, grants []grant) error {
	if len(grants) == 0 || r.Verdict != facts.Allow && (r.Verdict != facts.Hold || len(r.Findings) == 0) {
		return &shortfall{}
	}
	for _, f := range r.Findings {
		if f.Verdict == facts.Allow {
			continue
		}
		var names []string
		for _, g := range grants {
			if g.covers(f) {
				names = append(names, g.Issuer)
			}
		}
		rule, people := f.Governing(), distinctPeople(names)
		what := "the rule " + rule
		if f.Loosens != "" {
			what = "loosening " + what
		}
		switch need := quorum(b.Settings().Approval, rule); {
		case len(people) == 0:
			return &shortfall{"no approval so far covers " + what}
		case len(people) < need && isUnnamed(people[0]):
			return &shortfall{fmt.Sprintf("%s takes %d approvers with keys on this list, and a trusted key counts as one person at most", what, need)}
		case len(people) < need:
			return &shortfall{fmt.Sprintf("%s takes %d approvers, and has %s", what, need, strings.Join(people, " and "))}
		}
	}
	return nil
}

// distinctPeople returns as many of the names as are surely different people.
// The holder of an unlisted key may be any of the others, or hold several keys.
func distinctPeople(names []string) (people []string) {
	for _, name := range names {
		if !isUnnamed(name) && !slices.ContainsFunc(people, func(other string) bool { return strings.EqualFold(other, name) }) {
			people = append(people, name)
		}
	}
	if len(people) == 0 && len(names) > 0 {
		return names[:1]
	}
	return people
}
