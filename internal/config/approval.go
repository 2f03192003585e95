package config

import (
	"errors"
	"fmt"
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

func (a Approval) check() error {
	people := map[string]bool{}
	for i, approver := range a.Approvers {
		if approver.Name == "" || approver.Key == "" && approver.Identity == "" {
			return fmt.Errorf("approver %d needs a name, and a key or an identity", i+1)
		}
		people[approver.Name] = true
	}
	for rule, n := range a.Quorum {
		if most := max(1, len(people)); n < 1 || n > most {
			return fmt.Errorf("the quorum for %q is %d, and must be from 1 to the number of approvers, %d", rule, n, most)
		}
	}
	if a.PassTTL.Duration <= 0 {
		return errors.New("approval.pass_ttl must be more than 0")
	}
	return nil
}
