// Package approvers knows whose word counts: the operator's list of people, the
// local keys, and whether a set of passes is enough for an action.
package approvers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// A List is the people who approve, under one reading of the settings.
type List struct {
	// Keys are the local keys. They are nil where there is no state folder.
	Keys *Keys

	entries  []approver
	settings *config.Config
	file     string       // of the settings
	records  *ledger.View // nil where there is no state folder
}

// Parse reads the list from the settings in a file.
func Parse(settings *config.Config, file string) (*List, error) {
	entries, err := parseApprovers(settings.Approval)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; correct it and try again", file, err)
	}
	return &List{entries: entries, settings: settings, file: file}, nil
}

// With returns the list with the local keys, and the ledger that knows what is revoked.
func (l List) With(keys *Keys, records *ledger.View) *List {
	l.Keys, l.records = keys, records
	l.entries = l.withMembers()
	return &l
}

// PassTTL is how long a person's pass is good for.
func (l *List) PassTTL() time.Duration { return l.settings.Approval.PassTTL.Duration }

// An approver is an entry of the operator's list. The zero approver has no limits.
type approver struct {
	config.Approver
	keys     []attest.Verifier
	accounts []config.Account
}

func parseApprovers(settings config.Approval) ([]approver, error) {
	var approvers []approver
	owners := map[string]string{}
	globs := slices.Collect(maps.Keys(settings.Quorum))
	for _, entry := range settings.Approvers {
		a := approver{Approver: entry}
		var credentials []string
		if entry.Key != "" {
			var err error
			if a.keys, err = attest.ParseVerifiers([]byte(entry.Key)); err != nil {
				return nil, fmt.Errorf("the key of approver %q: %w", entry.Name, err)
			}
		}
		for _, key := range a.keys {
			credentials = append(credentials, "key "+key.ID())
		}
		if entry.Identity != "" {
			credentials = append(credentials, "identity "+strings.ToLower(entry.Identity))
		}
		for _, written := range entry.Accounts {
			account, err := config.ParseAccount(written)
			if err != nil {
				return nil, fmt.Errorf("an account of approver %q: %w", entry.Name, err)
			}
			a.accounts, credentials = append(a.accounts, account), append(credentials, "account "+account.Host+" "+account.ID)
		}
		// Otherwise one person could make up a quorum.
		for _, credential := range credentials {
			if owner, taken := owners[credential]; taken && !strings.EqualFold(owner, entry.Name) {
				return nil, fmt.Errorf("approvers %q and %q have the same key, identity or account", owner, entry.Name)
			}
			owners[credential] = entry.Name
		}
		approvers, globs = append(approvers, a), slices.Concat(globs, entry.Repos, entry.Refs, entry.Rules)
	}
	for _, g := range settings.Groups {
		approvers, globs = append(approvers, groupEntry(g)), slices.Concat(globs, g.Repos, g.Refs, g.Rules)
	}
	for _, glob := range globs {
		if !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("%q under [approval] is not a glob", glob)
		}
	}
	return approvers, nil
}

func within(globs []string, name string) bool {
	return len(globs) == 0 || slices.ContainsFunc(globs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// reaches reports whether an action goes where the approver may approve.
func (a approver) reaches(action ledger.Action) bool {
	return within(a.Repos, string(action.Repo)) && (len(a.Refs) == 0 || action.Ref() != "" && within(a.Refs, cmp.Or(string(action.Into), action.Ref())))
}

// Quorum returns how many people must accept a finding of a rule.
func (l *List) Quorum(rule string) int {
	need := 1
	for glob, n := range l.settings.Approval.Quorum {
		if rule == facts.AnyRule || within([]string{strings.ToLower(glob)}, strings.ToLower(rule)) {
			need = max(need, n)
		}
	}
	return need
}

// An Issuer is a person who is about to sign passes.
type Issuer struct {
	Name   string
	Role   string
	Signer attest.AnySigner
	Reason string // goes on record with what they approve
}

// Sign returns the issuer's pass for an action as its record shows it.
func (by Issuer) Sign(r *ledger.Record, now time.Time, ttl time.Duration) (attest.Pass, error) {
	p := Draft(r, by.Name, by.Role, now, ttl)
	err := p.SignWith(by.Signer)
	return p, err
}

// ErrNotAnApprover means that a key or an identity is not on the operator's list.
var ErrNotAnApprover = errors.New("not an approver")

// approverWithKey names the person who approves with a key. While the operator
// lists nobody, that is the local person with the local key.
func (l *List) approverWithKey(key attest.Verifier) (string, error) {
	approvers := l.entries
	if len(approvers) == 0 && key == l.Keys.Current.Verifier() {
		return LocalPerson(), nil
	}
	for _, a := range approvers {
		if slices.Contains(a.keys, key) {
			return a.Name, nil
		}
	}
	return "", fmt.Errorf("key %.8s is %w's; list it under [[approval.approvers]] in %s", key.ID(), ErrNotAnApprover, l.file)
}

// IssuerFor returns the person who approves with a signer's key.
func (l *List) IssuerFor(signer attest.AnySigner) (Issuer, error) {
	name, err := l.approverWithKey(signer.Verifier())
	return Issuer{Name: name, Role: attest.RolePerson, Signer: signer}, err
}

// SignedIn returns the person who has proved one of these identities to the
// review pages. The local key signs for them.
func (l *List) SignedIn(identities ...string) (Issuer, error) {
	for _, a := range l.entries {
		if a.Identity != "" && slices.ContainsFunc(identities, func(identity string) bool { return sameIdentity(a.Identity, identity) }) {
			return Issuer{Name: a.Name, Role: attest.RoleSignedIn, Signer: l.Keys.Current}, nil
		}
	}
	return Issuer{}, fmt.Errorf("%q is %w; the operator lists identities under [[approval.approvers]]", identities, ErrNotAnApprover)
}

// sameIdentity ignores the case of an ASCII email address, and of nothing else.
func sameIdentity(listed, given string) bool {
	return listed == given || strings.Contains(listed, "@") && len(listed) == len(given) && strings.EqualFold(listed, given)
}

// Eligible names the listed people whose approval counts for an action.
func (l *List) Eligible(r *ledger.Record) []string {
	var names []string
	for _, a := range l.entries {
		if a.helps(r) && l.MayApprove(a.Name, r.Actor) == nil && !slices.Contains(names, a.Name) {
			names = append(names, a.Name)
		}
	}
	return names
}

// Counts reports whether a person's approval would count for an action.
func (l *List) Counts(name string, r *ledger.Record) bool {
	return len(l.entries) == 0 && l.MayApprove(name, r.Actor) == nil || slices.Contains(l.Eligible(r), name)
}

// helps reports whether the approver's scope has the action and one of its findings.
func (a approver) helps(r *ledger.Record) bool {
	return a.reaches(r.Action) && (r.Verdict == facts.Allow || slices.ContainsFunc(r.Findings, func(f facts.Finding) bool { return within(a.Rules, f.Governing()) }))
}

// MayApprove says why a person cannot approve what an actor has proposed, or returns nil.
func (l *List) MayApprove(name string, actor facts.Actor) error {
	switch {
	case !strings.EqualFold(name, actor.Name):
		return nil
	case actor.Agent:
		return fmt.Errorf("%q is an agent, and an agent never approves; ask another approver", name)
	case !l.settings.Approval.SelfApproval:
		return fmt.Errorf("%q proposed this, and approval.self_approval is off; ask another approver", name)
	}
	return nil
}

// recognizes reports whether the key that signed a pass still approves.
func (l *List) recognizes(p attest.Pass) bool {
	entries, key := l.entriesFor(&p)
	return len(entries) > 0 && key.ID() == p.Key
}

// entriesFor returns the entries of the list that stand behind a pass, and the key that must have signed it.
func (l *List) entriesFor(p *attest.Pass) ([]approver, attest.Verifier) {
	listed, local := l.entries, l.Keys.Current.Verifier()
	if p.Role == attest.RolePolicy || p.Role == attest.RoleCarried || len(listed) == 0 && p.Role == attest.RolePerson {
		return []approver{{}}, local
	}
	var entries []approver
	key := local
	for _, a := range listed {
		i := slices.IndexFunc(a.keys, func(key attest.Verifier) bool { return key.ID() == p.Key })
		switch {
		case a.Name != p.Issuer:
		case p.Role == attest.RolePerson && i >= 0:
			entries, key = append(entries, a), a.keys[i]
		case p.Role == attest.RoleSignedIn && a.Identity != "", p.Role == attest.RoleVouched && len(a.accounts) > 0:
			entries = append(entries, a)
		}
	}
	return entries, key
}

// Identify names the approver whom a key lets in from another machine.
// Unlike approverWithKey it refuses a revoked key, and its refusal is fit for a stranger.
func (l *List) Identify(ctx context.Context, key attest.Verifier) (string, error) {
	name, err := l.approverWithKey(key)
	if err != nil {
		return "", fmt.Errorf("key %.8s is %w's; the operator lists keys under [[approval.approvers]]", key.ID(), ErrNotAnApprover)
	}
	if revoked, err := l.records.IsRevoked(ctx, ledger.AKey, key.ID()); err != nil {
		return "", err
	} else if revoked {
		return "", fmt.Errorf("key %.8s is revoked, so it is %w's", key.ID(), ErrNotAnApprover)
	}
	return name, nil
}

// ErrOutOfScope means that an action goes where an approver does not approve.
var ErrOutOfScope = errors.New("outside the repositories and refs that you approve for; ask another approver")

// CheckScope returns ErrOutOfScope unless the named approver may read and discard every one of the actions.
func (l *List) CheckScope(name string, records ...*ledger.Record) error {
	listed := l.entries
	for _, r := range records {
		if len(listed) > 0 && !slices.ContainsFunc(listed, func(a approver) bool { return a.Name == name && a.reaches(r.Action) }) {
			return fmt.Errorf("%s is %w", r.Short(), ErrOutOfScope)
		}
	}
	return nil
}

// LocalPerson names the person who runs this process.
func LocalPerson() string {
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return cmp.Or(os.Getenv("USER"), fmt.Sprintf("uid-%d", os.Getuid()))
}

// LocalAgent is the one agent that all of that person's tasks count as.
func LocalAgent() facts.Actor { return facts.Actor{Name: LocalPerson() + "/agent", Agent: true} }
