package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
)

func showCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "show",
		Usage:       "print an action's findings, lineage, and diff or request",
		ArgsUsage:   "ID",
		Description: "An id can be shortened while it is unique. A task's id shows what the task has waiting.",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "patch", Usage: "print only the change, for git apply", DisableDefaultText: true},
			jsonFlag,
			serverFlag,
			signingKeyFlag,
		},
		Action: hereOrThere(opening(open, 1, runShow), showThere),
	}}
}

func runShow(c *cli.Context, b *boundary.Boundary) error {
	s, err := findSubject(c.Context, b, c.Args().First())
	if err != nil {
		return err
	}
	if s.task != nil && slices.ContainsFunc(task.Unproposed(c.Context, b), func(t *ledger.Task) bool { return t.ID == s.task.ID }) {
		defer sayKept(c.Context, b, s.task)
	}
	if s.task != nil && !c.Bool(jsonFlag.Name) && !c.Bool("patch") &&
		slices.ContainsFunc(task.Running(c.Context, b), func(t *ledger.Task) bool { return t.ID == s.task.ID }) {
		return showRunning(c, b, s)
	}
	return showSubject(c, s,
		func(records []*ledger.Record) error { return showRecords(c, b, records) },
		func(r *ledger.Record, w io.Writer) ([]string, error) { return writePatch(c.Context, b, r, w) })
}

// showRunning shows what a task has landed and what waits, and then the file changes that it still keeps.
func showRunning(c *cli.Context, b *boundary.Boundary, s subject) error {
	door, err := overlay.DoorOf(b)
	if err != nil {
		return err
	}
	say("task %.8s is running, and this is its work so far", s.task.ID)
	return paged(func(p *display.Printer) error {
		records := slices.DeleteFunc(s.records, func(r *ledger.Record) bool { return r.State == ledger.Stale || r.State == ledger.Discarded })
		if err := p.Actions(c.Context, b, records); err != nil || s.task.InPlace || !s.task.Confined {
			return err
		}
		return door.Peek(c.Context, s.task, func(r *ledger.Record, in *facts.Input) error { return p.Rehearsal(c.Context, b, r, in) })
	})
}

// A patcher writes an action's change for git apply, and returns the paths that it left out.
type patcher func(*ledger.Record, io.Writer) ([]string, error)

func showSubject(c *cli.Context, s subject, show func([]*ledger.Record) error, patch patcher) error {
	records := s.records
	if slices.ContainsFunc(records, (*ledger.Record).IsOpen) {
		records = slices.DeleteFunc(records, func(r *ledger.Record) bool { return !r.IsOpen() && r.State != ledger.Denied })
	}
	switch {
	case c.Bool(jsonFlag.Name) && s.task == nil:
		return printJSON(display.Summaries(records)[0])
	case c.Bool(jsonFlag.Name):
		return printJSON(display.Summaries(records))
	case len(records) == 0:
		say("task %.8s has proposed nothing", s.task.ID)
		return nil
	case c.Bool("patch"):
		return printPatch(cmp.Or(overlay.LatestFiles(records, s.task != nil), records[len(records)-1]), patch)
	}
	return show(records)
}

func showRecords(c *cli.Context, b *boundary.Boundary, records []*ledger.Record) error {
	return paged(func(p *display.Printer) error { return p.Actions(c.Context, b, records) })
}

func writePatch(ctx context.Context, b *boundary.Boundary, r *ledger.Record, w io.Writer) ([]string, error) {
	in, err := b.Ledger().Outline(ctx, r.Input)
	if err != nil {
		return nil, err
	}
	if r.Kind == facts.KindRequest {
		return nil, fmt.Errorf("%s is a request, and has no patch; leave out --patch", r.Short())
	}
	if len(display.Unmaskable(in)) > 0 {
		return nil, errors.New("the patch would print a secret that the task read; resume the task and take it out")
	}
	preview, err := overlay.PatchOf(ctx, b, r)
	if err != nil {
		return nil, err
	}
	if preview.Repo == nil {
		return nil, fmt.Errorf("%s changes no file, and has no patch", r.Short())
	}
	return change.Patch(ctx, preview.Repo, preview.Base, preview.Tip, change.Options{Limits: b.Settings().Limits}, w)
}

func printPatch(r *ledger.Record, write patcher) (err error) {
	var leftOut []string
	if isTerminal(os.Stdout) {
		var patch bytes.Buffer
		leftOut, err = write(r, &patch)
		fmt.Print(text.Block(patch.String()))
	} else {
		leftOut, err = write(r, os.Stdout)
	}
	for _, path := range leftOut {
		say("the patch leaves out %q, which holds a secret", path)
	}
	return err
}
