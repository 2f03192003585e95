package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/ledger/search"
	"example.com/git-escrow/internal/text"
)

func logReports() []*cli.Command {
	return []*cli.Command{
		{Name: "report", Usage: "count what audit mode would have stopped, by rule and repository", Flags: append(logFilterFlags(), jsonFlag), Action: withLog(reportAudit)},
		{
			Name: "export", Usage: "print entries with the proof that a checkpoint covers them", Action: withLog(exportLog),
			Flags: append(logFilterFlags(), &cli.StringFlag{Name: "checkpoint", Usage: "prove them against the earlier checkpoint in `FILE`"}),
		},
		{
			Name: "check", Usage: "check an export and print its entries, with no ledger; exit 4 if it was altered", ArgsUsage: "FILE", Action: checkExport,
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "key", Usage: "the `FILE` with the gate's public key, as \"git escrow key --local\" prints it"},
				&cli.StringFlag{Name: "checkpoint", Usage: "demand the checkpoint that you kept in `FILE`"},
			},
		},
	}
}

func reportAudit(c *cli.Context, b *boundary.Boundary) error {
	query, err := logQuery(c)
	if err != nil {
		return err
	}
	var audit search.Audit
	wanted := query.Over(c.Context, b.Ledger())
	err = b.Ledger().Entries(c.Context, ledger.Span{}, func(e *ledger.Entry) error {
		ok, err := wanted(e)
		if ok {
			audit.Add(e)
		}
		return err
	})
	if err != nil {
		return err
	} else if c.Bool(jsonFlag.Name) {
		return printJSON(audit.Rows())
	}
	_, err = fmt.Print(cmp.Or(display.Audit(&audit), "audit mode has let nothing through that it would have stopped\n"))
	return err
}

func exportLog(c *cli.Context, b *boundary.Boundary) error {
	query, err := logQuery(c)
	if err != nil {
		return err
	}
	checkpoint, err := keptCheckpoint(c)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	err = b.Ledger().Export(c.Context, out, checkpoint, query.Over(c.Context, b.Ledger()))
	return cmp.Or(err, out.Flush())
}

func keptCheckpoint(c *cli.Context) (string, error) {
	if !c.IsSet("checkpoint") {
		return "", nil
	}
	kept, err := text.ReadFile(c.String("checkpoint"))
	if err != nil {
		return "", fmt.Errorf("cannot read the checkpoint: %w", err)
	}
	return strings.TrimSpace(string(kept)) + "\n", nil
}

func checkExport(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	} else if !c.IsSet("key") {
		return usagef(c, "check needs --key, since an export cannot vouch for itself")
	}
	pem, err := os.ReadFile(c.String("key"))
	if err != nil {
		return fmt.Errorf("cannot read the key: %w", err)
	}
	keys, err := attest.ParsePublicKeys(pem)
	if err != nil {
		return fmt.Errorf("%s: %w", c.String("key"), err)
	}
	checkpoint, err := keptCheckpoint(c)
	if err != nil {
		return err
	}
	export, err := os.Open(c.Args().First())
	if err != nil {
		return fmt.Errorf("cannot read the export: %w", err)
	}
	defer export.Close()
	var n int64
	size, err := ledger.CheckExport(text.Decode(export), keys, checkpoint, func(e *ledger.Entry) {
		n++
		fmt.Println(display.Entry(e))
	})
	switch {
	case errors.Is(err, ledger.ErrUnproven):
		return exitError{status: exitDenied, err: err}
	case err != nil:
	case n == size:
		fmt.Printf("the export is the whole log: all %d entries of its signed checkpoint\n", n)
	default:
		fmt.Printf("the export has %d of the %d entries of its signed checkpoint, unaltered; it says nothing of the others\n", n, size)
	}
	return err
}
