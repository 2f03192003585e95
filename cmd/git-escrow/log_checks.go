package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

func logChecks() []*cli.Command {
	return []*cli.Command{
		{Name: "verify", Usage: "check that no entry was edited, removed, reordered or cut; exit 4 if one was", Action: withLog(verifyLog)},
		{
			Name: "replay", Usage: "judge each recorded input with its recorded policy; exit 4 if a verdict differs", Action: withLog(replayLog),
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "bundle", Usage: "judge with the signed bundle in `FILE`, to see what it would change"},
				&cli.BoolFlag{Name: "current", Usage: "judge with the policy that is in force now", DisableDefaultText: true},
			},
		},
		{Name: "checkpoint", Usage: "print the latest signed checkpoint", Action: withLog(printCheckpoint)},
		{Name: "bundles", Usage: "print the attestation of every push that has landed, one on each line", Action: withLog(printBundles)},
		{
			Name: "reopen", Usage: "go on after a ledger was put back from a backup or altered", Action: withLog(reopenLog),
			Description: "It accepts the log as it stands, puts that on record, and revokes every pass.",
			Flags:       []cli.Flag{yesFlag, &cli.StringFlag{Name: "reason", Aliases: []string{"m"}, Usage: "say what happened, in `TEXT`"}},
		},
	}
}

// withLog makes a command that sees the ledger as it is: recovery would write to it.
func withLog(do func(*cli.Context, *boundary.Boundary) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := wantArgs(c, 0, 0); err != nil {
			return err
		}
		b, err := openAsItIs(c)
		if err == nil {
			defer b.Close()
			err = do(c, b)
		}
		if errors.Is(err, ledger.ErrAltered) {
			return exitError{status: exitDenied, err: err}
		}
		return err
	}
}

func verifyLog(c *cli.Context, b *boundary.Boundary) error {
	n, err := b.Ledger().Verify(c.Context)
	if err == nil {
		fmt.Printf("the log is whole: its signed checkpoint covers all %d entries\n", n)
	}
	return err
}

func replayLog(c *cli.Context, b *boundary.Boundary) error {
	trial, err := policyOnTrial(c, b)
	if err != nil {
		return err
	}
	differing := 0
	n, dropped, err := boundary.ReplayWith(c.Context, b.Ledger(), trial, func(e *ledger.Entry, why error) {
		differing++
		fmt.Printf("entry %d, action %.8s, %s in %s: %s\n", e.Index, text.Line(cmp.Or(e.Action, "-")), text.Line(e.Target), text.Line(e.Repo), text.Line(why.Error()))
	})
	if err != nil {
		return err
	}
	if dropped > 0 {
		fmt.Printf("passed over %s whose input was dropped\n", text.Count(dropped, "decision"))
	}
	if differing > 0 {
		return exitError{status: exitDenied, err: fmt.Errorf("%d of %s came out otherwise", differing, text.Count(n, "decision"))}
	}
	fmt.Printf("replayed %s, each to its recorded verdict\n", text.Count(n, "decision"))
	return nil
}

func printCheckpoint(c *cli.Context, b *boundary.Boundary) error {
	checkpoint, err := b.Ledger().Checkpoint(c.Context)
	if err == nil {
		_, err = fmt.Print(text.Block(checkpoint))
	}
	return err
}

func printBundles(c *cli.Context, b *boundary.Boundary) error {
	bundles, err := b.Ledger().Bundles(c.Context, "", "")
	for _, bundle := range bundles {
		if err == nil {
			_, err = os.Stdout.Write(append(bundle, '\n'))
		}
	}
	return err
}

func reopenLog(c *cli.Context, b *boundary.Boundary) error {
	if c.String("reason") == "" {
		return usagef(c, "reopen needs --reason, which goes on record")
	}
	err := confirm(c, "Reopen the log?", func() error {
		say("entries that are lost stay lost, every pass is revoked, and what waits may have landed already")
		return nil
	})
	if err == nil {
		err = b.WholeLedger().Reopen(c.Context, approvers.LocalPerson(), c.String("reason"))
	}
	if err == nil {
		fmt.Println("the log is reopened")
	}
	return err
}
