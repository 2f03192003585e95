package boundary

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// An approver is an entry of the operator's list. The zero approver has no limits.
type approver struct {
	config.Approver
	keys []attest.PublicKey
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
			if a.keys, err = attest.ParsePublicKeys([]byte(entry.Key)); err != nil {
				return nil, fmt.Errorf("the key of approver %q: %w", entry.Name, err)
			}
		}
		for _, key := range a.keys {
			credentials = append(credentials, "key "+key.ID())
		}
		if entry.Identity != "" {
			credentials = append(credentials, "identity "+strings.ToLower(entry.Identity))
		}
		// Otherwise one person could make up a quorum.
		for _, credential := range credentials {
			if owner, taken := owners[credential]; taken && !strings.EqualFold(owner, entry.Name) {
				return nil, fmt.Errorf("approvers %q and %q have the same key or identity", owner, entry.Name)
			}
			owners[credential] = entry.Name
		}
		approvers, globs = append(approvers, a), slices.Concat(globs, entry.Repos, entry.Refs, entry.Rules)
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
	return within(a.Repos, string(action.Repo)) && (len(a.Refs) == 0 || action.Kind == facts.KindPush && within(a.Refs, string(action.Target)))
}

// quorum returns how many people must accept a finding of a rule.
func quorum(settings config.Approval, rule string) int {
	need := 1
	for glob, n := range settings.Quorum {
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
	Signer attest.Signer
}

// ErrNotAnApprover means that a key or an identity is not on the operator's list.
var ErrNotAnApprover = errors.New("not an approver")

// approverWithKey names the person who approves with a key. While the operator
// lists nobody, that is the local person with the local key.
func (b *Boundary) approverWithKey(key attest.PublicKey) (string, error) {
	approvers := b.rules.Load().approvers
	if len(approvers) == 0 && key == b.Key().Public() {
		return LocalPerson(), nil
	}
	for _, a := range approvers {
		if slices.Contains(a.keys, key) {
			return a.Name, nil
		}
	}
	return "", fmt.Errorf("key %.8s is %w's; list it under [[approval.approvers]] in %s", key.ID(), ErrNotAnApprover, b.home.File())
}

// IssuerFor returns the person who approves with a signer's key.
func (b *Boundary) IssuerFor(signer attest.Signer) (Issuer, error) {
	name, err := b.approverWithKey(signer.Public())
	return Issuer{Name: name, Role: attest.RolePerson, Signer: signer}, err
}

// SignedIn returns the person who has proved one of these identities to the
// review pages. The local key signs for them.
func (b *Boundary) SignedIn(identities ...string) (Issuer, error) {
	for _, a := range b.rules.Load().approvers {
		if a.Identity != "" && slices.ContainsFunc(identities, func(identity string) bool { return sameIdentity(a.Identity, identity) }) {
			return Issuer{Name: a.Name, Role: attest.RoleSignedIn, Signer: b.Key()}, nil
		}
	}
	return Issuer{}, fmt.Errorf("%q is %w; the operator lists identities under [[approval.approvers]]", identities, ErrNotAnApprover)
}

// sameIdentity ignores the case of an ASCII email address, and of nothing else.
func sameIdentity(listed, given string) bool {
	return listed == given || strings.Contains(listed, "@") && len(listed) == len(given) && strings.EqualFold(listed, given)
}

// Approvers names the listed people whose approval counts for an action.
func (b *Boundary) Approvers(r *ledger.Record) []string {
	var names []string
	for _, a := range b.rules.Load().approvers {
		if a.helps(r) && b.mayApprove(a.Name, r.Actor) == nil && !slices.Contains(names, a.Name) {
			names = append(names, a.Name)
		}
	}
	return names
}

// helps reports whether the approver's scope has the action and one of its findings.
func (a approver) helps(r *ledger.Record) bool {
	return a.reaches(r.Action) && (r.Verdict == facts.Allow || slices.ContainsFunc(r.Findings, func(f facts.Finding) bool { return within(a.Rules, f.Governing()) }))
}

func (b *Boundary) mayApprove(name string, actor facts.Actor) error {
	switch {
	case !strings.EqualFold(name, actor.Name):
		return nil
	case actor.Agent:
		return fmt.Errorf("%q is an agent, and an agent never approves; ask another approver", name)
	case !b.Settings().Approval.SelfApproval:
		return fmt.Errorf("%q proposed this, and approval.self_approval is off; ask another approver", name)
	}
	return nil
}

// Recognizes reports whether the key that signed a pass still approves.
func (b *Boundary) Recognizes(p attest.Pass) bool {
	entries, key := b.entriesFor(&p)
	return len(entries) > 0 && key.ID() == p.Key
}

// entriesFor returns the entries of the list that stand behind a pass, and the key that must have signed it.
func (b *Boundary) entriesFor(p *attest.Pass) ([]approver, attest.PublicKey) {
	listed, local := b.rules.Load().approvers, b.Key().Public()
	if p.Role == attest.RolePolicy || p.Role == attest.RoleCarried || len(listed) == 0 && p.Role == attest.RolePerson {
		return []approver{{}}, local
	}
	var entries []approver
	key := local
	for _, a := range listed {
		i := slices.IndexFunc(a.keys, func(key attest.PublicKey) bool { return key.ID() == p.Key })
		switch {
		case a.Name != p.Issuer:
		case p.Role == attest.RolePerson && i >= 0:
			entries, key = append(entries, a), a.keys[i]
		case p.Role == attest.RoleSignedIn && a.Identity != "":
			entries = append(entries, a)
		}
	}
	return entries, key
}
