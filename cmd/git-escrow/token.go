package main

import (
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/service/server"
)

func tokenCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "token",
		Usage: "let agents use the shadow remotes of \"serve\"",
		Subcommands: []*cli.Command{{
			Name:      "add",
			Usage:     "print a new token, this once; only its hash is kept",
			ArgsUsage: "AGENT",
			Flags: []cli.Flag{
				&cli.StringSliceFlag{Name: "repo", Usage: "the token opens the repository `NAME`"},
				&cli.StringFlag{Name: "ttl", Usage: "the token expires after `DURATION`, such as 12h or 30d", DefaultText: "never"},
			},
			Action: addToken,
		}, {
			Name: "list", Usage: "list the tokens, without their secrets", Flags: []cli.Flag{jsonFlag}, Action: withOpen(listTokens),
		}, {
			Name: "revoke", Usage: "end a token, or all of an agent's", ArgsUsage: "ID|AGENT", Action: opening(open, 1, revokeTokens),
		}},
	}}
}

func addToken(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	if len(c.StringSlice("repo")) == 0 {
		return usagef(c, "a token needs at least one --repo NAME")
	}
	ttl, err := ageFlag(c, "ttl")
	if err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	secret, _, err := server.AddToken(c.Context, b.Store(), c.Args().First(), c.StringSlice("repo"), ttl, approvers.LocalPerson())
	if err != nil {
		return err
	}
	_, err = fmt.Println(secret)
	return err
}

// ageFlag reads a length of time that may be given in days. It is 0 if the flag is not set.
func ageFlag(c *cli.Context, name string) (time.Duration, error) {
	if !c.IsSet(name) && c.String(name) == "" {
		return 0, nil
	}
	age, ok := parseAge(c.String(name))
	if !ok || age == 0 {
		return 0, usagef(c, "--%s needs a length of time such as 12h or 30d, and not %q", name, c.String(name))
	}
	return age, nil
}

// parseAge reads a length of time, which may be in days.
func parseAge(written string) (time.Duration, bool) {
	written, unit := strings.ToLower(strings.TrimSpace(written)), time.Duration(1)
	if days, ok := strings.CutSuffix(written, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		written, unit = days+"h", 24
	}
	const century = 100 * 365 * 24 * time.Hour
	age, err := time.ParseDuration(written)
	return age * unit, err == nil && age >= 0 && age <= century/unit
}

func listTokens(c *cli.Context, b *boundary.Boundary) error {
	tokens, err := server.Tokens(c.Context, b.Store())
	switch {
	case err != nil:
		return err
	case c.Bool(jsonFlag.Name):
		return printJSON(tokens)
	case len(tokens) == 0:
		say("there are no tokens; make one with: git escrow token add AGENT --repo NAME")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tAGENT\tREPOSITORIES\tEXPIRES")
	for _, token := range tokens {
		expires := token.ExpiresAt.Local().Format("2006-01-02 15:04")
		if token.ExpiresAt.IsZero() {
			expires = "never"
		} else if token.Expired(b.Ledger().Now()) {
			expires = "expired"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", token.ID, token.Agent, strings.Join(token.Repos, ","), expires)
	}
	return table.Flush()
}

func revokeTokens(c *cli.Context, b *boundary.Boundary) error {
	tokens, err := server.RevokeTokens(c.Context, b.Store(), c.Args().First(), approvers.LocalPerson())
	if err != nil {
		return err
	}
	for _, token := range tokens {
		say("revoked token %s of %s", token.ID, token.Agent)
	}
	return nil
}
