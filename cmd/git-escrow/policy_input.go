package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/check"
	"example.com/git-escrow/policies"
)

func runPolicyInput(c *cli.Context) error {
	if err := wantArgs(c, 0, 1); err != nil {
		return err
	}
	policy, settings, err := loadPolicy()
	if err != nil {
		return err
	}
	repo, err := check.Open(c.Context, ".", settings.Limits)
	if err != nil {
		return err
	}
	span, err := repo.Span(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	in, err := repo.Input(c.Context, span)
	if err != nil {
		return err
	}
	if policy, err = withRepository(c, policy, repo, span.Base); err != nil {
		return err
	} else if err := policy.Wants().Fill(c.Context, &in); err != nil {
		return err
	}
	document, err := policies.Document(&in)
	if err != nil {
		return err
	}
	return printIndented(document)
}

func runPolicyCapabilities(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	encoded, err := policies.Capabilities()
	if err == nil {
		_, err = fmt.Printf("%s\n", encoded)
	}
	return err
}

func runPolicySchema(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	return printIndented(policies.Schema())
}

func printIndented(document any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(document)
}
