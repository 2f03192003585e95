package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay"
)

func filesCommands() []*cli.Command {
	return []*cli.Command{
		{
			Name:      "undo",
			Usage:     "take back the file changes that a task has applied",
			ArgsUsage: "TASK",
			Description: "Files, branches, the index and stashes return to how they were. What you have changed since stays: it is merged\n" +
				"or set aside, and named. " +
				"Pushes and requests that have left stay as they are.",
			Flags:  []cli.Flag{&cli.StringFlag{Name: "to", Usage: "keep the task's changes up to the action `ID`, which \"git escrow show TASK\" lists"}},
			Action: opening(open, 1, runUndo),
		},
		// These two run inside a task.
		{Name: "__export", Hidden: true, Action: func(c *cli.Context) error { return overlay.Export(c.Context, os.Stdin, os.Stdout) }},
		{Name: "__import", Hidden: true, Action: func(c *cli.Context) error { return overlay.Import(c.Context, os.Stdin) }},
	}
}

func runUndo(c *cli.Context, b *boundary.Boundary) error {
	s, err := findSubject(c.Context, b, c.Args().First())
	if err != nil {
		return err
	}
	task := ""
	if s.task != nil {
		task = s.task.ID
	} else if task = s.records[0].Task; !overlay.Proposed(s.records[0]) {
		return fmt.Errorf("%s is a %s, and only changes to a checkout can be taken back", s.records[0].Short(), s.records[0].Kind)
	}
	door, err := overlay.DoorOf(b)
	if err != nil {
		return err
	}
	to := &ledger.Record{}
	if c.IsSet("to") {
		if to, err = b.Ledger().Record(c.Context, c.String("to")); err != nil {
			return err
		}
	}
	undone, err := door.Undo(c.Context, task, to.ID, approvers.LocalPerson())
	for _, r := range undone {
		fmt.Printf("undid %s: %s\n", r.Short(), display.What(r))
	}
	return err
}

var (
	exceptFlag       = &cli.StringSliceFlag{Name: "except", Usage: "leave the changes at `PATH` out of a task's files or a push, and judge the rest afresh; can be repeated", KeepSpace: true}
	exceptCommitFlag = &cli.StringSliceFlag{Name: "except-commit", Usage: "leave the commit `ID` out of a push, and judge the rest afresh; can be repeated"}
	toBranchFlag     = &cli.StringFlag{Name: "to-branch", Usage: "commit a task's files to the new branch `NAME`, and leave the work tree alone"}
	markersFlag      = &cli.BoolFlag{Name: "markers", Usage: "apply a task's files with conflict markers where you have changed the same lines", DisableDefaultText: true}
)

func amends(c *cli.Context) bool {
	return c.IsSet(exceptFlag.Name) || c.IsSet(exceptCommitFlag.Name) || c.IsSet(toBranchFlag.Name) || c.Bool(markersFlag.Name)
}

// approveAmended proposes an action anew as the flags ask, and approves that.
func approveAmended(c *cli.Context, b *boundary.Boundary, subjects []subject, issuer approvers.Issuer) error {
	if len(subjects) != 1 || c.IsSet(toBranchFlag.Name) && c.String(toBranchFlag.Name) == "" {
		return usagef(c, "--except PATH, --except-commit ID, --to-branch NAME and --markers take one id")
	}
	s, amendment := subjects[0], overlay.Amendment{Branch: c.String(toBranchFlag.Name), Markers: c.Bool(markersFlag.Name)}
	onlyLeavesOut := amendment.Branch == "" && !amendment.Markers
	r := overlay.LatestFiles(s.records, s.task != nil)
	if onlyLeavesOut && (r == nil || c.IsSet(exceptCommitFlag.Name)) {
		pushes := slices.DeleteFunc(s.records, func(r *ledger.Record) bool { return r.Ref() == "" || s.task != nil && !r.IsOpen() })
		if len(pushes) > 1 {
			return fmt.Errorf("task %.8s has %d pushes waiting; give the id of one", s.task.ID, len(pushes))
		} else if len(pushes) == 1 {
			r = pushes[0]
		}
	}
	if r == nil {
		return errors.New("--except is for a task's file changes or a push, --to-branch and --markers for its file changes, and none wait under that id")
	} else if !onlyLeavesOut && c.IsSet(exceptCommitFlag.Name) {
		return usagef(c, "--except-commit is for a push, and --to-branch and --markers are for file changes; choose one")
	}
	if !c.Bool(yesFlag.Name) && !isTerminal(os.Stdin) {
		return errNoTerminal
	}
	root := string(r.Target)
	if t, err := b.Ledger().Task(c.Context, r.Task); r.Ref() != "" && err == nil {
		root = string(t.Checkout)
	}
	for _, name := range c.StringSlice(exceptFlag.Name) {
		var err error
		if filepath.IsAbs(root) {
			name, err = inCheckout(root, name)
		}
		if amendment.Except = append(amendment.Except, name); err != nil {
			return usagef(c, "%v", err)
		}
	}
	if !onlyLeavesOut {
		return amendAndApprove(c, b, r, amendment, issuer)
	}
	rest, err := b.LeaveOut(c.Context, r, boundary.Parts{Paths: amendment.Except, Commits: c.StringSlice(exceptCommitFlag.Name)}, issuer.Name)
	if err != nil {
		return err
	}
	return approveInPlaceOf(c, b, r, rest, issuer)
}

// offerToJoin returns nil, unless the user and a task have both committed to a branch.
// Then it returns the offer to put the task's commits on top, as a new action.
func offerToJoin(c *cli.Context, b *boundary.Boundary, r *ledger.Record, issuer approvers.Issuer) func() error {
	branches := overlay.ToJoin(c.Context, b, r)
	if len(branches) == 0 {
		return nil
	}
	return func() error {
		say("you and task %.8s have both committed to %s", r.Task, strings.Join(branches, ", "))
		if err := confirm(c, "Put the task's commits on top of yours, and judge that afresh?", func() error { return nil }); err != nil {
			return err
		}
		return amendAndApprove(c, b, r, overlay.Amendment{Join: true}, issuer)
	}
}

func amendAndApprove(c *cli.Context, b *boundary.Boundary, r *ledger.Record, amendment overlay.Amendment, issuer approvers.Issuer) error {
	door, err := overlay.DoorOf(b)
	if err != nil {
		return err
	}
	amended, err := door.Amend(c.Context, r, amendment)
	if err != nil {
		return err
	}
	return approveInPlaceOf(c, b, r, amended, issuer)
}

// approveInPlaceOf goes on with an action that was just proposed in place of another.
func approveInPlaceOf(c *cli.Context, b *boundary.Boundary, r, amended *ledger.Record, issuer approvers.Issuer) error {
	say("%s takes the place of %s; until gc, \"git escrow show --patch %[2]s\" has the whole change", amended.Short(), r.Short())
	if r.Ref() != "" {
		say("its commits are made anew and unsigned from the first that changes, so the branch that was pushed from still has the old ones")
	}
	unit := []*ledger.Record{amended}
	switch {
	case amended.State == ledger.Released:
		return reportApproval(c, unit)
	case amended.State == ledger.Held && c.Bool(yesFlag.Name) && overlay.NeedsSecondLook(r, amended):
		return approvalError(c, boundary.ErrNewFindings, amended)
	}
	return approveOne(c, b, amended, issuer)
}

// inCheckout returns a path that a person typed as the checkout has it. As in
// git, it is relative to the current folder; from outside, to the checkout's top.
func inCheckout(root, name string) (string, error) {
	full := name
	if !filepath.IsAbs(name) {
		dir, err := os.Getwd()
		if dir, _ = filepath.EvalSymlinks(dir); err != nil || !strings.HasPrefix(dir+"/", root+"/") {
			dir = root
		}
		full = filepath.Join(dir, name)
	}
	inside, err := filepath.Rel(root, full)
	if err != nil || inside == "." || !filepath.IsLocal(strings.TrimPrefix(inside, "../")) {
		return "", fmt.Errorf("%q is not a path in or beside the checkout %q", name, root)
	}
	return inside, nil
}
