package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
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
		Usage: "let agents use \"serve\"",
		Subcommands: []*cli.Command{{
			Name:      "add",
			Usage:     "print a new token, this once; only its hash is kept",
			ArgsUsage: "AGENT",
			Flags: []cli.Flag{
				&cli.StringSliceFlag{Name: "repo", Usage: "the token opens the repository `NAME`, or all that match a glob such as 'team/*'"},
				&cli.StringFlag{Name: "ttl", Value: "30d", Usage: "the token expires after `DURATION`, such as 12h, or never"},
				&cli.BoolFlag{Name: "outbox", DisableDefaultText: true, Usage: "the agent may use the service as its proxy, and read what your [[credentials]] can"},
				&cli.StringFlag{Name: "profile", Usage: "the agent is `NAME`, such as claude, and gets stand-ins for the service's model keys"},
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
	access := server.Access{Agent: c.Args().First(), Repos: c.StringSlice("repo"), Outbox: c.Bool("outbox"), Profile: c.String("profile")}
	if access.Profile != "" && !access.Outbox {
		return usagef(c, "--profile needs --outbox")
	}
	ttl, ok := parseAge(c.String("ttl"))
	if (!ok || ttl == 0) && !strings.EqualFold(c.String("ttl"), "never") {
		return usagef(c, "--ttl needs a length of time such as 12h or 30d, or never, and not %q", c.String("ttl"))
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	if access.Profile != "" {
		if _, err := server.LoadProfile(b.Home(), access.Profile); err != nil {
			return err
		}
	}
	repos, err := server.Repos(c.Context, b.Store())
	if err != nil {
		return err
	}
	secret, token, err := server.AddToken(c.Context, b.Store(), access, ttl, approvers.LocalPerson())
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(repos, func(repo *server.Repo) bool { return token.Opens(repo.Name) }) {
		say("no repository matches it yet; * stops at a slash, and ** does not")
	}
	if !c.IsSet("ttl") && isTerminal(os.Stderr) {
		say("it expires in 30 days; --ttl sets another time")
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
	fmt.Fprintln(table, "ID\tAGENT\tREPOSITORIES\tEXPIRES\tOUTBOX\tRUN")
	for _, token := range tokens {
		expires := token.ExpiresAt.Local().Format("2006-01-02 15:04")
		if token.ExpiresAt.IsZero() {
			expires = "never"
		} else if token.Expired(b.Ledger().Now()) {
			expires = "expired"
		}
		outbox := "no"
		if token.Outbox {
			outbox = strings.TrimSuffix("yes, as "+token.Profile, ", as ")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", token.ID, token.Agent, strings.Join(token.Repos, ","), expires, outbox, cmp.Or(token.Run, "-"))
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
