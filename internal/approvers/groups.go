package approvers

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
)

const memberBucket = "group-members/v1"

// A Member is what the sign-in provider last said of a person.
type Member struct {
	Issuer     string    `json:"issuer"`
	Subject    string    `json:"subject"`
	Name       string    `json:"name"`       // as at their first sign-in, so that a new one makes no second person
	Identities []string  `json:"identities"` // all that they have ever proved, for the same reason
	Groups     []string  `json:"groups"`
	Until      time.Time `json:"until"`

	Unverified string `json:"-"` // an address that the provider does not vouch for
}

// groupEntry stands for a group in the list. It has no key and no identity, so no pass counts under it.
func groupEntry(g config.Group) approver {
	return approver{Approver: config.Approver{Name: "group:" + g.Name, Repos: g.Repos, Refs: g.Refs, Rules: g.Rules}}
}

// withMembers returns the entries, and one more for each group of each member.
// If the ledger cannot be read, there are no members.
func (l *List) withMembers() []approver {
	if len(l.settings.Approval.Groups) == 0 {
		return l.entries
	}
	members, _ := ledger.List[Member](context.Background(), l.records, memberBucket)
	entries := slices.Clone(l.entries)
	for _, m := range members {
		name, ok := l.nameOf(m)
		if !ok || m.Issuer != l.settings.Review.OIDC.Issuer || !l.records.Now().Before(m.Until) {
			continue
		}
		for _, g := range l.settings.Approval.Groups {
			if slices.Contains(m.Groups, g.Name) {
				entry := groupEntry(g)
				entry.Name, entry.Identity = name, m.Subject
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// nameOf returns the name under which the operator lists a member, or else their own unless that is somebody else's.
func (l *List) nameOf(m *Member) (name string, ok bool) {
	ok = m.Name != "" && !strings.HasPrefix(strings.ToLower(m.Name), "group:") && !isUnnamed(m.Name)
	for _, a := range l.settings.Approval.Approvers {
		if a.Identity != "" && slices.ContainsFunc(m.Identities, func(identity string) bool { return sameIdentity(a.Identity, identity) }) {
			return a.Name, true
		}
		ok = ok && !strings.EqualFold(a.Name, m.Name)
	}
	return m.Name, ok
}

// NoteMember keeps which of the listed groups a person is in, for as long as their
// session and a pass from its last moment can last.
func (l *List) NoteMember(ctx context.Context, store *ledger.Store, m Member) error {
	if len(l.settings.Approval.Groups) == 0 {
		return nil
	}
	m.Issuer = l.settings.Review.OIDC.Issuer
	m.Groups = slices.DeleteFunc(slices.Clone(m.Groups), func(name string) bool {
		return !slices.ContainsFunc(l.settings.Approval.Groups, func(g config.Group) bool { return g.Name == name })
	})
	// A listed person who cannot prove their address must not come in as somebody new.
	name, _ := l.nameOf(&m)
	if listed, _ := l.nameOf(&Member{Identities: []string{m.Unverified}}); listed != "" && listed != name {
		m.Groups = nil
	}
	return store.Edit(ctx, func(tx *ledger.Edit) error {
		var last Member
		key := m.Issuer + " " + m.Subject
		known, err := tx.Get(ctx, memberBucket, key, &last)
		if err != nil || !known && len(m.Groups) == 0 {
			return err
		} else if known {
			m.Name, m.Identities = last.Name, slices.Compact(slices.Sorted(slices.Values(slices.Concat(last.Identities, m.Identities))))
		}
		if err := l.claimName(ctx, tx, &m, key); err != nil {
			return err
		}
		if !known || !slices.Equal(last.Groups, m.Groups) {
			if _, err := tx.Append(ctx, ledger.Entry{Event: "member", By: m.Name, Reason: fmt.Sprintf("the provider has them in the groups %q", m.Groups)}); err != nil {
				return err
			}
		}
		m.Until = tx.Now.Add(l.settings.Review.SessionTTL.Duration + l.PassTTL())
		return tx.Put(ctx, memberBucket, key, m)
	})
}

// claimName keeps a name for one subject, who would otherwise share another's groups.
func (l *List) claimName(ctx context.Context, tx *ledger.Edit, m *Member, key string) error {
	const bucket = "group-member-names/v1"
	name, ok := l.nameOf(m)
	owner, slot := key, m.Issuer+" "+strings.ToLower(name)
	if _, err := tx.Get(ctx, bucket, slot, &owner); err != nil {
		return err
	} else if !ok || owner != key {
		return fmt.Errorf("the provider's name for you, %q, is empty or another person's, so you are %w; the operator can list your subject, %q, under a name of its own",
			name, ErrNotAnApprover, m.Subject)
	}
	return tx.Put(ctx, bucket, slot, key)
}
