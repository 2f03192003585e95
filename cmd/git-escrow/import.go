package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"example.com/git-escrow/internal/provenance"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

func importCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "import",
		Usage:     "accept a history that was made elsewhere, with secrets that have been replaced",
		ArgsUsage: "ID|PATH",
		Description: "ID is a push that secrets in its commits deny: it becomes a hold, which you then approve.\n" +
			"PATH is a forge's repository that a mirror or a migration has filled, as \"hook status\" names it.\n" +
			"Either takes the approvers and the quorum of any approval, and is logged with the reason.",
		Flags: []cli.Flag{
			yesFlag, signingKeyFlag,
			&cli.StringFlag{Name: "reason", Usage: "`TEXT` for the log, such as when each secret was replaced"},
		},
		Action: runImport,
	}}
}

func runImport(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	if strings.TrimSpace(c.String("reason")) == "" {
		return usagef(c, "say with --reason why this history is safe, such as when each secret was replaced")
	}
	if _, err := os.Stat(c.Args().First()); err == nil || strings.Contains(c.Args().First(), "/") {
		return asApprover(c, open, importArrivals)
	}
	return asApprover(c, open, importPush)
}

func importPush(c *cli.Context, b *boundary.Boundary, issuer approvers.Issuer) error {
	denied, err := b.Ledger().Record(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	unit, err := b.Import(c.Context, denied, issuer, c.String("reason"))
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(unit, func(r *ledger.Record) bool { return r.Verdict == facts.Deny }); i >= 0 {
		return exitError{status: exitDenied, err: errors.New(strings.TrimPrefix(strings.Join(display.Explain(unit[i], "its remote"), "\n"), "escrow: "))}
	}
	say("%s is now held as %s", denied.Short(), unit[0].Short())
	return approveOne(c, b, unit[0], issuer)
}

func importArrivals(c *cli.Context, b *boundary.Boundary, issuer approvers.Issuer) error {
	found, err := hooks.FindImport(c.Context, b, c.Args().First())
	if err != nil {
		return err
	} else if len(found.Reviews) == 0 {
		return fmt.Errorf("nothing in %s waits for an approver", text.Line(found.Repo.Dir))
	}
	name := func(review provenance.Review) string {
		return fmt.Sprintf("%s of %s", text.Count(len(review.Input.Commits), "commit"), text.Line(review.Ref))
	}
	write := func(p *display.Printer) error {
		for _, review := range found.Reviews {
			if err := p.Landed(c.Context, found.Repo, name(review), review.Input, review.Decision.Findings, b.Settings().Limits); err != nil {
				return err
			}
		}
		return nil
	}
	if c.Bool(yesFlag.Name) {
		err = printed(write)
	} else {
		err = confirm(c, "Import this history?", func() error { return paged(write) })
	}
	if err != nil {
		return err
	}
	status := exitDone
	for _, review := range found.Reviews {
		switch err := found.Accept(c.Context, review, issuer, c.String("reason")); {
		case errors.Is(err, boundary.ErrMoreApprovers):
			say("your review of %s is on record, and %v; the next runs the same command", name(review), err)
			status = worse(status, exitHeld)
		case err != nil:
			status = worse(status, report(fmt.Errorf("cannot import %s: %w", name(review), err)))
		default:
			fmt.Printf("imported %s, as reviewed afterwards by %s\n", name(review), text.Line(issuer.Name))
		}
	}
	return exitWith(status)
}
