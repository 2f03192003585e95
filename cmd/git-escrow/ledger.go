package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger/backup"
	"example.com/git-escrow/internal/text"
)

func ledgerCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "ledger",
		Usage: "back the ledger up, restore it, or move it to PostgreSQL",
		Subcommands: []*cli.Command{
			{Name: "backup", Usage: "write the ledger, the keys and what waits to a new folder", ArgsUsage: "DIR", Action: runBackup},
			{Name: "restore", Usage: "fill an empty ledger from a backup, and revoke its passes", ArgsUsage: "DIR", Action: runRestore},
			{Name: "copy", Usage: "copy the SQLite ledger into the empty PostgreSQL one that ledger.url names", Action: withLog(copyLedger)},
		},
	}}
}

func runBackup(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	dir, err := backupFolder(c.Args().First())
	if err != nil {
		return err
	}
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	entries, err := backup.Save(c.Context, b, dir)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; name a folder that the owner of %s can reach and write", err, b.Home().State)
	} else if err == nil {
		fmt.Printf("backed up %d log entries to %s\n", entries, text.Line(dir))
		say("the backup holds the signing key and the settings, so keep it private")
	}
	return err
}

// backupFolder makes the folder while this process may still be root's, for the user that it will become.
func backupFolder(name string) (string, error) {
	dir, noPath := filepath.Abs(name)
	home, noHome := config.FindHome()
	if err := errors.Join(noPath, noHome); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
		if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
			return "", fmt.Errorf("%s is already there; name a new folder", dir)
		}
		return dir, nil
	} else if err != nil {
		return "", fmt.Errorf("cannot make the backup's folder: %w; name a new folder in one that you can write", err)
	}
	return dir, hooks.GiveToForgeUser(home, dir)
}

func runRestore(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	dir, noPath := filepath.Abs(c.Args().First())
	home, noHome := config.FindHome()
	if err := errors.Join(noPath, noHome); err != nil {
		return err
	}
	if err := hooks.BecomeRestorer(home, dir); err != nil {
		return err
	}
	entries, err := backup.Restore(c.Context, home, dir, approvers.LocalPerson())
	if err == nil {
		fmt.Printf("restored %d log entries\n", entries)
		say("what happened after the backup is not on record: revoke tokens, keys and agents again, and check what waits before you approve it")
		say("at a forge, now run \"git escrow hook install PATH\" again")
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
