package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
)

func approveCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "approve",
		Usage:     "look at a held action, sign a pass for it, and release it",
		ArgsUsage: "ID...",
		Description: "It reads the target and judges the action again first. A task's id means all that the task holds.\n" +
			"It exits 0 only if each action landed or, at a forge, if its pass was issued.",
		Flags: []cli.Flag{
			yesFlag,
			exceptFlag,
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
	if err := wantArgs(c, 1, math.MaxInt); err != nil {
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
	if amends(c) {
		return approveAmended(c, b, subjects, issuer)
	}
	return approveEach(subjects, func(r *ledger.Record) ([]*ledger.Record, error) { return approveOrJoin(c, b, r, issuer) })
}

// approveEach calls approve for one action of each unit that the subjects have
// waiting. It says why one does not land, goes on, and ends with the worst status.
func approveEach(subjects []subject, approve func(*ledger.Record) ([]*ledger.Record, error)) error {
	status := exitDone
	tried := map[string]bool{}
	for _, s := range subjects {
		records, err := boundary.ToApprove(s.task, s.records)
		status = worse(status, report(err))
		for _, r := range records {
			if tried[r.ID] || tried[unitID(r)] {
				continue
			}
			outcome, err := approve(r)
			if errors.Is(err, errNoTerminal) {
				return err
			}
			status = worse(status, report(err))
			tried[unitID(r)] = true
			for _, r := range outcome {
				tried[r.ID] = true
			}
		}
	}
	return exitWith(status)
}

// unitID is the same for the actions that stand or fall together.
func unitID(r *ledger.Record) string {
	if r.Group != "" && r.IsOpen() {
		return "group " + r.Group
	}
	return r.ID
}

// agreeTo returns an action's unit once the person has seen it and said yes.
func agreeTo(c *cli.Context, b queue, r *ledger.Record, show func([]*ledger.Record) error) ([]*ledger.Record, error) {
	// With --yes, the person approves what "show" printed. Submit refuses if more is found now.
	unit, err := b.Unit(c.Context, r)
	if err == nil && !c.Bool(yesFlag.Name) {
		unit, err = b.Examine(c.Context, r.ID)
	} else if err == nil {
		unit, err = overlay.WithMerges(c.Context, unit, b.Examine)
	}
	if err == nil {
		err = confirm(c, alsoAllowing(c, b, unit, display.RememberQuestion(unit, rememberedFor(c))), func() error { return show(unit) })
	}
	return unit, err
}

func approveOne(c *cli.Context, b *boundary.Boundary, r *ledger.Record, issuer approvers.Issuer) ([]*ledger.Record, error) {
	unit, err := agreeTo(c, b, r, func(unit []*ledger.Record) error { return showRecords(c, b, unit) })
	if span, shown := rememberedFor(c), unit; err == nil && span != "" {
		var grants []attest.Pass
		unit, grants, err = b.Remember(c.Context, unit, issuer, span)
		defer func() {
			for _, p := range grants {
				say("%s", display.Granted(p, shown))
			}
		}()
	} else if err == nil {
		unit, err = b.Approve(c.Context, unit, issuer)
	}
	if err != nil {
		return nil, approvalError(c, err, r)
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
