package approvers

import (
	"cmp"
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
	// PolicyPassTTL is how long recovery may finish an allowed action without a person.
	PolicyPassTTL = 10 * time.Minute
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
		Repo: r.PassRepo(), Target: r.Target, State: r.From, Content: r.Content,
		Findings: slices.Compact(keys), Changes: r.Changes, Policy: r.Policy,
		NotBefore: now.Add(-clockSkew).UnixMilli(), NotAfter: now.Add(ttl).UnixMilli(), Nonce: RandomID(),
	}
}

// RandomID returns a nonce, or the id of a receipt.
func RandomID() string {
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

// A Grant is a pass that is good for an action, with the scopes of its issuer.
type Grant struct {
	attest.Pass
	entries  []approver
	accepted map[string]bool
}

// Carried returns the grant of a person whose earlier approval covers the findings with these keys.
func Carried(name string, keys []string) Grant {
	return Grant{Pass: attest.Pass{Issuer: name, Role: attest.RoleCarried}, entries: []approver{{}}, accepted: setOf(keys)}
}

// Accepts reports whether the pass names a finding.
func (g Grant) Accepts(f facts.Finding) bool { return g.accepted[f.Key()] }

// Covers reports whether the issuer has accepted a finding, and may.
func (g Grant) Covers(f facts.Finding) bool {
	return g.Role != attest.RolePolicy && g.accepted[f.Key()] && slices.ContainsFunc(g.entries, func(a approver) bool { return within(a.Rules, f.Governing()) })
}

// Check checks all of a pass but whether it was used. An invalidPass error
// means that it is no good for this action now.
func (l *List) Check(ctx context.Context, c *ledger.Tx, r *ledger.Record, p attest.Pass) (Grant, error) {
	return l.check(ctx, c, c.Now, r, p)
}

// A passBook is the ledger, in a transaction or outside one.
type passBook interface {
	IsRevoked(ctx context.Context, kind ledger.Revocable, name string) (bool, error)
	Passes(ctx context.Context, digests ...string) ([]ledger.StoredPass, error)
}

func (l *List) check(ctx context.Context, c passBook, now time.Time, r *ledger.Record, p attest.Pass) (Grant, error) {
	entries, key := l.entriesFor(&p)
	if len(entries) == 0 {
		return Grant{}, invalidPass{fmt.Errorf("%q with key %.8q is %w", p.Issuer, p.Key, ErrNotAnApprover)}
	}
	if err := p.Verify(key, now); err != nil {
		return Grant{}, invalidPass{err}
	}
	action := r.Action
	if p.Attempt == "" && p.Holder == attest.AnyHolder {
		action = forAnyActor(action)
	}
	repo, content := action.PassRepo(), action.Content
	if p.Version == 1 {
		repo, content = action.Repo, ""
	}
	_, badNonce := hex.DecodeString(p.Nonce)
	if p.Action != action.Digest() || p.Holder != action.Actor.Name || p.Repo != repo || p.Content != content || p.Target != r.Target || p.State != r.From ||
		p.Attempt != "" && p.Attempt != r.ID || badNonce != nil || len(p.Nonce) != 32 {
		return Grant{}, invalidPass{errors.New("the pass is for another action")}
	}
	// Whoever stands behind a carried pass was checked against the change's first proposer.
	if err := l.MayApprove(p.Issuer, r.Actor); err != nil && p.Role != attest.RolePolicy && p.Role != attest.RoleCarried {
		return Grant{}, invalidPass{err}
	}
	g := Grant{Pass: p, accepted: setOf(p.Findings)}
	if g.entries = slices.DeleteFunc(entries, func(a approver) bool { return !a.reaches(r.Action) }); len(g.entries) == 0 {
		return Grant{}, invalidPass{fmt.Errorf("%q does not approve for %s in %s; ask another approver", p.Issuer, text.Line(r.Target), text.Line(r.Repo))}
	}
	for kind, name := range map[ledger.Revocable]string{ledger.APass: p.Nonce, ledger.AKey: p.Key} {
		if revoked, err := c.IsRevoked(ctx, kind, name); err != nil {
			return Grant{}, err
		} else if revoked {
			return Grant{}, invalidPass{fmt.Errorf("%s %.8s is revoked", kind, name)}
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

// Grants keeps the passes that are good for an action now.
func (l *List) Grants(ctx context.Context, c *ledger.Tx, r *ledger.Record, passes []attest.Pass) ([]Grant, error) {
	return l.grants(ctx, c, c.Now, r, passes)
}

func (l *List) grants(ctx context.Context, c passBook, now time.Time, r *ledger.Record, passes []attest.Pass) ([]Grant, error) {
	var good []Grant
	for _, p := range passes {
		g, err := l.check(ctx, c, now, r, p)
		if err == nil {
			good = append(good, g)
		} else if !errors.As(err, &invalidPass{}) {
			return nil, err
		}
	}
	return good, nil
}

// Stored returns people's unused passes for an action. One that was signed
// before the action's last admission did not know how that ended, and is void.
func (l *List) Stored(ctx context.Context, c *ledger.Tx, r *ledger.Record) ([]Grant, error) {
	passes, err := unused(ctx, c, r)
	if err != nil {
		return nil, err
	}
	return l.Grants(ctx, c, r, passes)
}

func unused(ctx context.Context, c passBook, r *ledger.Record) (passes []attest.Pass, err error) {
	stored, err := c.Passes(ctx, r.Digest(), forAnyActor(r.Action).Digest())
	for _, p := range stored {
		if p.UsedBy == "" && p.IsPersons() && (p.Attempt == "" || p.Attempt == r.ID && p.After == r.Receipt) {
			passes = append(passes, p.Pass)
		}
	}
	return passes, err
}

// Recount names the people whose approvals of a held action count now. If one has lapsed
// since the record was saved, it corrects what this copy of the record says of them.
func (l *List) Recount(ctx context.Context, r *ledger.Record) (names []string, err error) {
	if r.State != ledger.Held || r.LeftToPusher || r.Reason == "" && len(r.Approvers) == 0 {
		return nil, nil
	}
	passes, err := unused(ctx, l.records, r)
	if err != nil {
		return nil, err
	}
	good, err := l.grants(ctx, l.records, l.records.Now(), r, passes)
	for _, g := range good {
		if !slices.Contains(names, g.Issuer) {
			names = append(names, g.Issuer)
		}
	}
	if short := new(Shortfall); err == nil && len(good) < len(passes) && errors.As(l.Enough(r, good), &short) {
		r.Approvers, r.Reason = nil, cmp.Or(short.Reason, "an approval of it has expired or no longer counts")
	}
	return names, err
}

// A Shortfall means that an action lacks the passes that it needs.
type Shortfall struct {
	Reason string
	Signed []string // the people who have approved this very action so far
}

func (s *Shortfall) Error() string { return "it needs approval" }

// Enough returns a shortfall unless the grants cover every finding, each by its quorum.
// The policy's own grant is enough for a deferred push.
func (l *List) Enough(r *ledger.Record, grants []Grant) error {
	if r.Deferred && r.Verdict == facts.Hold && len(grants) == 1 && grants[0].Role == attest.RolePolicy {
		return nil
	}
	if len(grants) == 0 || r.Verdict != facts.Allow && (r.Verdict != facts.Hold || len(r.Findings) == 0) {
		return &Shortfall{}
	}
	for _, f := range r.Findings {
		if f.Verdict == facts.Allow {
			continue
		}
		var names []string
		for _, g := range grants {
			if g.Covers(f) {
				names = append(names, g.Issuer)
			}
		}
		rule, people := f.Governing(), distinctPeople(names)
		what := "the rule " + rule
		if f.Loosens != "" {
			what = "loosening " + what
		}
		switch need := l.Quorum(rule); {
		case len(people) == 0:
			return shortOf(r, grants, "no approval so far covers "+what)
		case len(people) < need && isUnnamed(people[0]):
			return shortOf(r, grants, fmt.Sprintf("%s takes %d approvers with keys on this list, and a trusted key counts as one person at most", what, need))
		case len(people) < need:
			return shortOf(r, grants, fmt.Sprintf("%s takes %d approvers, and has %s", what, need, strings.Join(people, " and ")))
		}
	}
	return nil
}

func shortOf(r *ledger.Record, grants []Grant, reason string) *Shortfall {
	var names []string
	for _, g := range grants {
		if g.Role != attest.RoleCarried && slices.ContainsFunc(r.Findings, g.Covers) {
			names = append(names, g.Issuer)
		}
	}
	return &Shortfall{Reason: reason, Signed: slices.Sorted(slices.Values(distinctPeople(names)))}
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

// PassState says whether a pass is good, used, revoked, expired, idle or void.
func (l *List) PassState(ctx context.Context, p ledger.StoredPass) string {
	switch keyRevoked, _ := l.records.IsRevoked(ctx, ledger.AKey, p.Key); {
	case p.UsedBy != "":
		return "used"
	case p.Revoked || keyRevoked:
		return "revoked"
	case !l.records.Now().Before(p.Expiry()):
		return "expired"
	case !l.recognizes(p.Pass):
		return "void" // its key was rotated, or taken off the list of approvers
	}
	if p.Content == attest.GrantContent && p.State != "" {
		if task, err := l.records.Task(ctx, p.State); err != nil || !task.EndedAt.IsZero() {
			return "idle" // until its task is resumed
		}
	}
	if r, err := l.records.Record(ctx, p.Attempt); err == nil && (!r.IsOpen() || r.Receipt != p.After) {
		return "void" // the attempt that it was for is over
	}
	return "good"
}
