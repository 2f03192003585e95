package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

func passCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "pass",
		Usage: "approve commits before they are pushed, and look at passes",
		Subcommands: []*cli.Command{
			passIssueCommand(),
			{
				Name: "list", Usage: "list the passes and grants that can still be used", Action: withOpen(runPassList),
				Flags: []cli.Flag{&cli.BoolFlag{Name: "all", Usage: "add those that are used, expired or revoked", DisableDefaultText: true}, jsonFlag},
			},
			{Name: "show", Usage: "print a pass as JSON", ArgsUsage: "ID", Action: withOne(showPass)},
		},
	}}
}

func runPassList(c *cli.Context, b *boundary.Boundary) error {
	passes, err := b.Ledger().Passes(c.Context)
	if err != nil {
		return err
	}
	passes = slices.DeleteFunc(passes, func(p ledger.StoredPass) bool {
		return !c.Bool("all") && b.Approvers().PassState(c.Context, p) != "good"
	})
	if c.Bool(jsonFlag.Name) {
		return printJSON(passes)
	}
	for _, p := range passes {
		if p.Content == attest.GrantContent {
			fmt.Printf("%.8s  %-7s %s (a grant by %s)\n", p.Nonce, b.Approvers().PassState(c.Context, p), display.Grant(p.Pass), text.Line(p.Issuer))
			continue
		}
		fmt.Println(text.Line(fmt.Sprintf("%.8s  %-7s %s in %s (by %s for %s, until %s)",
			p.Nonce, b.Approvers().PassState(c.Context, p), p.Target, p.Repo, p.Issuer, p.Holder, p.Expiry().Local().Format(time.DateTime))))
	}
	if len(passes) == 0 {
		say("no pass waits to be used, and no grant is in force")
	}
	return nil
}

func showPass(c *cli.Context, b *boundary.Boundary, id string) error {
	p, err := findPass(c, b, id)
	if err != nil {
		return err
	}
	say("pass %.8s is %s", p.Nonce, b.Approvers().PassState(c.Context, p))
	return printJSON(p.Pass)
}

func findPass(c *cli.Context, b *boundary.Boundary, id string) (ledger.StoredPass, error) {
	passes, err := b.Ledger().Passes(c.Context)
	if err != nil {
		return ledger.StoredPass{}, err
	}
	passes = slices.DeleteFunc(passes, func(p ledger.StoredPass) bool { return id == "" || !strings.HasPrefix(p.Nonce, strings.ToLower(id)) })
	switch len(passes) {
	case 0:
		return ledger.StoredPass{}, fmt.Errorf("no pass has the id %q; \"git escrow pass list --all\" lists them", id)
	case 1:
		return passes[0], nil
	}
	return ledger.StoredPass{}, fmt.Errorf("%q starts the ids of %d passes; give more of it", id, len(passes))
}
