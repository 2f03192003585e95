package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
)

func revokeCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "revoke",
		Usage: "end the use of a pass, a key or an agent",
		Subcommands: []*cli.Command{
			{Name: "pass", Usage: "void one pass or grant", ArgsUsage: "ID", Action: withOne(revokePass)},
			{Name: "key", Usage: "void every pass that a key has signed or will sign", ArgsUsage: "FILE|ID", Action: withOne(revokeKey)},
			{
				Name: "agent", Usage: "release nothing more for an agent", ArgsUsage: "NAME", Action: withOne(revokeAgent),
				Flags: []cli.Flag{&cli.BoolFlag{Name: "lift", Usage: "let the agent work again", DisableDefaultText: true}},
			},
		},
	}}
}

// withOne makes a command of a function of the boundary and one argument. It
// leaves out recovery, which could use what is about to be revoked.
func withOne(do func(*cli.Context, *boundary.Boundary, string) error) cli.ActionFunc {
	return opening(openAsItIs, 1, func(c *cli.Context, b *boundary.Boundary) error { return do(c, b, c.Args().First()) })
}

func revokePass(c *cli.Context, b *boundary.Boundary, id string) error {
	p, err := findPass(c, b, id)
	if err != nil {
		return err
	}
	if err := b.Revoke(c.Context, ledger.APass, p.Nonce, approvers.LocalPerson()); err != nil {
		return err
	}
	if fmt.Printf("revoked pass %.8s\n", p.Nonce); p.UsedBy != "" {
		say("it was already used; what has landed under it stays")
	}
	return nil
}

func revokeKey(c *cli.Context, b *boundary.Boundary, name string) error {
	keys := slices.DeleteFunc(b.Approvers().KnownKeys(), func(key attest.Verifier) bool {
		return len(name) < 4 || !strings.HasPrefix(key.ID(), strings.ToLower(name))
	})
	if file, err := os.ReadFile(name); err == nil {
		if keys, err = attest.ParseVerifiers(file); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if keys = slices.Compact(keys); len(keys) != 1 {
		return fmt.Errorf("%q names %d keys, and must name one; give the file of a public key, or its id", name, len(keys))
	}
	if err := b.Revoke(c.Context, ledger.AKey, keys[0].ID(), approvers.LocalPerson()); err != nil {
		return err
	}
	fmt.Printf("revoked key %.8s\n", keys[0].ID())
	return nil
}

func revokeAgent(c *cli.Context, b *boundary.Boundary, name string) error {
	var err error
	done := "revoked"
	if c.Bool("lift") {
		done, err = "reinstated", b.Reinstate(c.Context, name, approvers.LocalPerson())
	} else {
		err = b.Revoke(c.Context, ledger.AnAgent, name, approvers.LocalPerson())
	}
	if err != nil {
		return err
	}
	fmt.Printf("%s agent %q\n", done, name)
	if n, err := b.Ledger().Count(c.Context, ledger.Filter{Actor: name}); err == nil && n == 0 {
		say("no action on record is by %q, so check the spelling; your own tasks run as %q", name, approvers.LocalAgent().Name)
	}
	return nil
}
