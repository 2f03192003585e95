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
	Quorum       map[string]int `toml:"quorum" doc:"For a rule's name or a glob of names, how many different approvers it takes."`
	SelfApproval bool           `toml:"self_approval" doc:"Whether a person may approve their own push."`
	PassTTL      Duration       `toml:"pass_ttl" doc:"How long an approval stays good if it is not used at once."`
}

// An Approver is a person with a key.
type Approver struct {
	Name     string   `toml:"name" doc:"The name on record. At a forge, use the person's user name."`
	Key      string   `toml:"key" doc:"An Ed25519 public key, as an SSH public key line or as PEM."`
	Repos    []string `toml:"repos" doc:"Globs of the repositories that they approve for; empty means all."`
	Refs     []string `toml:"refs" doc:"Globs of the full ref names that they approve pushes to; empty means all."`
	Rules    []string `toml:"rules" doc:"Globs of the rules whose findings they approve; empty means all."`
	Identity string   `toml:"identity" doc:"The verified email address or subject with which they sign in to the review pages."`
}

var defaultApproval = Approval{SelfApproval: true, PassTTL: Duration{24 * time.Hour}}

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
		if approver.Name == "" || approver.Key == "" && approver.Identity == "" {
			return fmt.Errorf("approver %d needs a name, and a key or an identity", i+1)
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
		if most := max(1, len(people)); n < 1 || n > most {
			return fmt.Errorf("the quorum for %q is %d, and must be from 1 to the number of approvers, %d", rule, n, most)
		}
	}
	if a.PassTTL.Duration <= 0 {
		return errors.New("approval.pass_ttl must be more than 0")
	}
	return nil
}
