package config

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"
)

// Approval says whose signature releases a held action.
type Approval struct {
	Approvers    []Approver     `toml:"approvers" doc:"The people who approve. While the list is empty, the local key does."`
	Groups       []Group        `toml:"groups" doc:"Groups at the sign-in provider, whose members approve on the review pages."`
	Quorum       map[string]int `toml:"quorum" doc:"For a rule's name or a glob of names, how many different approvers it takes."`
	SelfApproval bool           `toml:"self_approval" doc:"Whether a person may approve their own push."`
	PassTTL      Duration       `toml:"pass_ttl" doc:"How long an approval stays good if it is not used at once."`
	At           string         `toml:"at" doc:"push, or merge to let a branch land with findings that matter only at its merge, wherever escrow has confirmed that the merge is guarded."`
}

// AtMerge reports whether findings may wait for the merge.
func (a Approval) AtMerge() bool { return strings.EqualFold(strings.TrimSpace(a.At), "merge") }

// An Approver is a person with a key.
type Approver struct {
	Name     string   `toml:"name" doc:"The name on record. At a forge, use the person's user name."`
	Key      string   `toml:"key,omitempty" doc:"An Ed25519, ECDSA, RSA or hardware (sk-) public key, as an SSH public key line or as PEM."`
	Repos    []string `toml:"repos,omitempty" doc:"Globs of the repositories that they approve for; empty means all."`
	Refs     []string `toml:"refs,omitempty" doc:"Globs of the full ref names that they approve pushes to; empty means all."`
	Rules    []string `toml:"rules,omitempty" doc:"Globs of the rules whose findings they approve; empty means all."`
	Identity string   `toml:"identity,omitempty" doc:"The verified email address or subject with which they sign in to the review pages."`
	Accounts []string `toml:"accounts,omitempty" doc:"Their accounts at forges, each as HOST/LOGIN#ID. A review of a pull request from one counts as their approval."`
}

var defaultApproval = Approval{SelfApproval: true, PassTTL: Duration{24 * time.Hour}, At: "push"}

// check also trims names: with a stray space, a person would not be known as
// the pusher, and a quorum would match no rule.
func (a Approval) check() error {
	people := map[string]bool{}
	for i := range a.Approvers {
		approver := &a.Approvers[i]
		approver.Name, approver.Identity = strings.TrimSpace(approver.Name), strings.TrimSpace(approver.Identity)
		lower(approver.Rules)
		shorten(approver.Repos, "")
		shorten(approver.Refs, "")
		if approver.Name == "" || approver.Key == "" && approver.Identity == "" && len(approver.Accounts) == 0 {
			return fmt.Errorf("approver %d needs a name, and a key, an identity or an account", i+1)
		}
		people[approver.Name] = true
	}
	written := maps.Clone(a.Quorum)
	clear(a.Quorum)
	for rule, n := range written {
		name := strings.ToLower(strings.TrimSpace(rule))
		if strings.HasPrefix(name, "!") {
			return fmt.Errorf("the quorum for %q cannot leave rules out; list those that need it", rule)
		}
		a.Quorum[name] = max(n, a.Quorum[name])
		if most := max(1, len(people)); n < 1 || n > most && len(a.Groups) == 0 {
			return fmt.Errorf("the quorum for %q is %d, and must be from 1 to the number of approvers, %d", rule, n, most)
		}
	}
	if !a.AtMerge() && !strings.EqualFold(strings.TrimSpace(a.At), "push") {
		return fmt.Errorf("approval.at is %q, and must be \"push\" or \"merge\"", a.At)
	}
	if a.PassTTL.Duration <= 0 {
		return errors.New("approval.pass_ttl must be more than 0")
	}
	return nil
}
