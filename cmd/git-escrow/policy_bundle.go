package main

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/policies"
)

func runPolicyUpdate(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	home, err := homeToWrite()
	if err != nil {
		return err
	}
	settings, err := config.Load(home)
	if err != nil {
		return err
	} else if settings.Bundle.URL == "" {
		return fmt.Errorf("there is no bundle to fetch; set bundle.url and bundle.key_file in %s", home.File())
	}
	settings.Bundle.Refresh.Duration = 0
	policy, err := policies.Load(home, settings)
	if err != nil {
		return err
	}
	fmt.Printf("revision %d is in force, with the digest %s\n", policy.Bundle().Revision, policy.Bundle().Digest)
	return policy.BundleFault()
}

// policyOnTrial returns the policy that replay's flags name, or nil for each decision's own.
func policyOnTrial(c *cli.Context, b *boundary.Boundary) (*policies.Policy, error) {
	switch {
	case c.IsSet("bundle") && c.Bool("current"):
		return nil, usagef(c, "give --bundle or --current, and not both")
	case c.Bool("current"):
		return b.Policy(), b.Policy().Compile(c.Context)
	case !c.IsSet("bundle"):
		return nil, nil
	}
	archive, err := os.ReadFile(c.String("bundle"))
	if err != nil {
		return nil, fmt.Errorf("cannot read the bundle: %w", err)
	}
	return policies.LoadWith(b.Home(), b.Settings(), archive)
}

func runPolicyHelpers(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	_, err := fmt.Print(policies.Helpers())
	return err
}
