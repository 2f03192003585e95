package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/disclosure"
	"example.com/git-escrow/internal/text"
)

func trustedCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "trusted",
		Usage:       "list the hosts that approvals have trusted with this checkout's reads, or revoke one",
		Description: "Each line has the approved request, the host, and the secrets that may go there. Nothing that a task's reads tell such a host is counted. A repository in the list may be fetched with your login.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "revoke", Usage: "make `HOST` a stranger again, or end the fetches of a repository"},
			&cli.StringFlag{Name: "agent", Usage: "take the agent `NAME` at the service, in place of this checkout"},
		},
		Action: withOpen(runTrusted),
	}}
}

func runTrusted(c *cli.Context, b *boundary.Boundary) error {
	place, whose := ledger.AgentPlace(c.String("agent")), "that agent"
	if !c.IsSet("agent") {
		checkout, err := git.Here(c.Context)
		if err != nil {
			return err
		}
		place, whose = checkout.Root, "this checkout"
	}
	if c.IsSet("revoke") {
		host := strings.TrimSpace(c.String("revoke"))
		if !strings.Contains(host, "/") { // a repository's path has its own letter case
			host = strings.ToLower(host)
		}
		if err := disclosure.Revoke(c.Context, b.Store(), place, host, approvers.LocalPerson()); err != nil {
			return err
		}
		fmt.Printf("revoked the trust in %s\n", text.Line(host))
		return nil
	}
	trust, err := disclosure.Trusted(c.Context, b.Store(), place)
	if err == nil && len(trust.Hosts) == 0 {
		say("no approval has trusted a host for %s", whose)
	}
	for _, host := range slices.Sorted(maps.Keys(trust.Hosts)) {
		line := fmt.Sprintf("%.8s  %s", trust.Hosts[host].Action, text.Line(host))
		if formats := trust.Hosts[host].Secrets; len(formats) > 0 {
			line += "  with secrets: " + strings.Join(formats, ", ")
		}
		fmt.Println(line)
	}
	return err
}
