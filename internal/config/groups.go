package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Group makes approvers of the people that the sign-in provider has in it.
type Group struct {
	Name  string   `toml:"name" doc:"The group, exactly as the provider writes it."`
	Repos []string `toml:"repos,omitempty" doc:"Globs of the repositories that its members approve for; empty means all."`
	Refs  []string `toml:"refs,omitempty" doc:"Globs of the full ref names that they approve pushes to; empty means all."`
	Rules []string `toml:"rules,omitempty" doc:"Globs of the rules whose findings they approve; empty means all."`
}

func (c *Config) checkGroups() error {
	a := c.Approval
	for i := range a.Groups {
		g := &a.Groups[i]
		lower(g.Rules)
		shorten(g.Repos, "")
		shorten(g.Refs, "")
		if g.Name = strings.TrimSpace(g.Name); g.Name == "" {
			return fmt.Errorf("group %d needs a name", i+1)
		}
	}
	switch {
	case len(a.Groups) == 0:
		return nil
	case c.Review.OIDC.Issuer == "":
		return errors.New("approval.groups come from a sign-in provider, so name one under [review.oidc]")
	case !a.SelfApproval && c.Review.OIDC.NameClaim == "":
		return errors.New("with groups and without self_approval, review.oidc.name_claim must say which claim has the name that a person pushes under")
	}
	for _, person := range a.Approvers {
		if !slices.ContainsFunc(a.Approvers, func(entry Approver) bool { return entry.Name == person.Name && entry.Identity != "" }) {
			return fmt.Errorf("approver %q needs an identity, or could count a second time as a member of a group", person.Name)
		}
	}
	return nil
}
