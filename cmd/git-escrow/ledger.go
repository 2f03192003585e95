package main

import (
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/backup"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
)

func ledgerCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "ledger",
		Usage: "back the ledger up, restore it, or move it to PostgreSQL",
		Subcommands: []*cli.Command{
			{Name: "backup", Usage: "write the ledger, the keys and what waits to a new folder", ArgsUsage: "DIR", Action: withOne(backUp)},
			{Name: "restore", Usage: "fill an empty ledger from a backup, and revoke its passes", ArgsUsage: "DIR", Action: runRestore},
			{Name: "copy", Usage: "copy the SQLite ledger into the empty PostgreSQL one that ledger.url names", Action: withLog(copyLedger)},
		},
	}}
}

func backUp(c *cli.Context, b *boundary.Boundary, dir string) error {
	entries, err := backup.Save(c.Context, b, filepath.Clean(dir))
	if err == nil {
		fmt.Printf("backed up %d log entries to %s\n", entries, dir)
		say("the backup holds the signing key, so keep it private; it does not hold config.toml or policy/")
	}
	return err
}

func runRestore(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	entries, err := backup.Restore(c.Context, home, c.Args().First(), boundary.LocalPerson())
	if err == nil {
		fmt.Printf("restored %d log entries\n", entries)
		say("what happened after the backup is not on record: revoke tokens, keys and agents again, and check what waits before you approve it")
	}
	return err
}

func copyLedger(c *cli.Context, b *boundary.Boundary) error {
	entries, err := backup.Share(c.Context, b)
	if err == nil {
		fmt.Printf("copied %d log entries into PostgreSQL\n", entries)
		err = verifyLog(c, b)
	}
	return err
}
