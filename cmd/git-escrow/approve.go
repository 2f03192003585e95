package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
)

func approveCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "approve",
		Usage:     "look at a held action, sign a pass for it, and release it",
		ArgsUsage: "[ID...]",
		Description: "It reads the target and judges the action again first. A task's id means all that the task holds.\n" +
			"With no id it goes through the queue, task by task.\n" +
			"It exits 0 only if each action landed or, at a forge, if its pass was issued.",
		Flags: []cli.Flag{
			yesFlag,
			&cli.StringFlag{Name: "reason", Aliases: []string{"m"}, Usage: "put `TEXT` on record with the approval"},
			repoFlag,
			exceptFlag,
			exceptCommitFlag,
			toBranchFlag,
			markersFlag,
			signingKeyFlag,
			rememberFlag,
			allowDestinationFlag,
			serverFlag,
		},
		Action: hereOrThere(runApprove, approveThere),
	}}
}

func runApprove(c *cli.Context) error {
	if err := checkApproveArgs(c); err != nil {
		return err
	}
	if _, err := git.CheckVersion(c.Context); err != nil {
		return err
	}
	signer, err := chosenSigner(c)
	if err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	subjects, err := findSubjects(c.Context, b, c.Args().Slice())
	if err != nil {
		return err
	}
	if err := cmp.Or(checkRemember(c, subjects), checkAllowable(c, b, subjects)); err != nil {
		return err
	}
	issuer, err := b.Approvers().FindIssuer(signer)
	if err != nil {
		return err
	}
	issuer.Reason = c.String("reason")
	if amends(c) {
		return approveAmended(c, b, subjects, issuer)
	}
	defer func() {
		for _, s := range subjects {
			sayFilesWait(c, b, s)
		}
	}()
	return deskHere(c, b, issuer).approveSubjects(subjects)
}

func checkApproveArgs(c *cli.Context) error {
	switch {
	case c.NArg() > 0 && c.IsSet(repoFlag.Name):
		return usagef(c, "--repo is for going through the queue; leave it out, or leave out the id")
	case c.NArg() > 0:
		return nil
	case c.Bool(yesFlag.Name) || amends(c) || c.IsSet(rememberFlag.Name) || c.Bool(allowDestinationFlag.Name):
		return usagef(c, "approve needs an id with that option; \"git escrow status\" lists them")
	case !isTerminal(os.Stdin):
		return usagef(c, "approve needs an id, or a terminal on which to go through the queue")
	}
	return nil
}

// deskHere is the desk of this machine's queue.
func deskHere(c *cli.Context, b *boundary.Boundary, issuer approvers.Issuer) desk {
	return desk{
		c: c, source: b,
		show:    func(records []*ledger.Record) error { return showRecords(c, b, records) },
		approve: func(unit []*ledger.Record) ([]*ledger.Record, error) { return approveHere(c, b, unit, issuer) },
		apart:   func(r *ledger.Record) func() error { return offerToJoin(c, b, r, issuer) },
		withFiles: func(r *ledger.Record) []*ledger.Record {
			asks := isTerminal(os.Stdin) && !c.Bool(yesFlag.Name) && !c.Bool(allowDestinationFlag.Name)
			if both, err := queue.DecidedWith(c.Context, b, r); asks && err == nil && r.Ref() != "" && r.Group == "" && len(both) > 1 {
				return both
			}
			return nil
		},
		discard: func(records []*ledger.Record, reason string) error {
			return b.DiscardAll(c.Context, records, issuer.Name, reason)
		},
		waiting: func() ([]queue.Item, error) {
			items, err := queue.Load(c.Context, b, "", statusFilter(c))
			return slices.DeleteFunc(items, func(item queue.Item) bool {
				can, failed := queue.CanAdd(c.Context, b, issuer.Name, item.Record)
				return !can && failed == nil // else the approval names the error
			}), err
		},
	}
}

// approveOne shows an action's unit, asks, and approves it.
func approveOne(c *cli.Context, b *boundary.Boundary, r *ledger.Record, issuer approvers.Issuer) error {
	d := deskHere(c, b, issuer)
	return d.approveShown([]*ledger.Record{r}, d.yesOrNo)
}

func approveHere(c *cli.Context, b *boundary.Boundary, shown []*ledger.Record, issuer approvers.Issuer) (unit []*ledger.Record, err error) {
	if span := rememberedFor(c); span != "" {
		var grants []attest.Pass
		unit, grants, err = b.Remember(c.Context, shown, issuer, span)
		defer func() {
			for _, p := range grants {
				say("%s", display.Granted(p, shown))
			}
		}()
	} else {
		unit, err = b.Approve(c.Context, shown, issuer)
	}
	if err != nil {
		return nil, approvalError(c, err, shown[0])
	}
	exit := reportApproval(c, unit)
	return unit, cmp.Or(allowDestinations(c, b, unit, issuer.Name), exit)
}

// approvalError gives a refused approval its exit status.
func approvalError(c *cli.Context, err error, r *ledger.Record) error {
	var ended *boundary.Ended
	switch {
	case errors.As(err, &ended) && ended.Record.State == ledger.Denied:
		return exitError{status: exitDenied, err: err}
	case errors.Is(err, boundary.ErrNewFindings):
		return exitError{status: exitHeld, err: fmt.Errorf("%w with \"git escrow show %s%s\"", err, there(c), r.Short())}
	}
	return err
}

// reportApproval says what became of each action. Nil means that all have landed, or wait only for their pusher.
func reportApproval(c *cli.Context, unit []*ledger.Record) error {
	status := exitDone
	for _, r := range unit {
		switch {
		case r.State == ledger.Released:
			fmt.Printf("released %s: %s\n", r.Short(), display.What(r))
		case r.State == ledger.Admitted, r.State == ledger.Held && (r.Reason == "" || r.LeftToPusher):
			fmt.Printf("approved %s: %s\n", r.Short(), display.What(r))
			if r.LeftToPusher {
				say("%s", text.Line(r.Reason))
			}
			say("it has not landed yet; %s", display.AfterApproval(r))
		case r.State == ledger.Held:
			say("%s is still held: %s", r.Short(), text.Line(r.Reason))
			status = worse(status, exitHeld)
		default:
			say("%s is %s: %s", r.Short(), r.State, text.Line(r.Reason))
			status = exitFailed
		}
	}
	if i := slices.IndexFunc(unit, (*ledger.Record).IsOpen); i >= 0 && status == exitFailed {
		say("it is kept; \"git escrow approve %s%s\" tries again", there(c), unit[i].Short())
	}
	return exitWith(status)
}

// sayFilesWait names the files that still wait after a push of their task has landed by itself.
func sayFilesWait(c *cli.Context, b *boundary.Boundary, s subject) {
	if s.task != nil || s.records[0].Task == "" || s.records[0].Ref() == "" {
		return
	}
	_, records, _ := b.Find(c.Context, s.records[0].Task)
	landed := slices.ContainsFunc(records, func(r *ledger.Record) bool { return r.ID == s.records[0].ID && r.State == ledger.Released })
	if files := overlay.LatestFiles(records, true); landed && files != nil && files.State == ledger.Held && !slices.Contains(c.Args().Slice(), files.Short()) {
		say("the task's files hold more than the push showed, and still wait: git escrow approve %s", files.Short())
	}
}
