package main

import (
	"fmt"
	"math"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay"
)

func discardCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "discard",
		Usage:       "drop an action, or all of a task that has not landed",
		ArgsUsage:   "ID...",
		Description: "The checkout and the real remote stay as they are. \"git escrow gc\" frees the space.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "reason", Aliases: []string{"m"}, Usage: "tell the agent why, in `TEXT`"},
			serverFlag,
			signingKeyFlag,
		},
		Action: hereOrThere(runDiscard, discardThere),
	}}
}

func runDiscard(c *cli.Context) error {
	if err := wantArgs(c, 1, math.MaxInt); err != nil {
		return err
	}
	defer makeRoom()()
	// Recovery could finish the very release that the person wants to stop.
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	subjects, err := findSubjects(c.Context, b, c.Args().Slice())
	for _, s := range subjects {
		if err == nil {
			err = discardSubject(c, b, s)
		}
	}
	return err
}

func discardRecords(s subject, discard func(id string) error) error {
	for _, r := range s.records {
		if s.task != nil && (r.State == ledger.Released || r.State == ledger.Discarded) {
			continue
		}
		if err := discard(r.ID); err != nil {
			return err
		}
		fmt.Printf("discarded %s: %s\n", r.Short(), display.What(r))
	}
	return nil
}

func discardSubject(c *cli.Context, b *boundary.Boundary, s subject) error {
	err := discardRecords(s, func(id string) error { return b.Discard(c.Context, id, approvers.LocalPerson(), c.String("reason")) })
	if err != nil {
		return err
	}
	if s.task != nil {
		// An interrupted task has a workspace and no record.
		if err := overlay.Discard(b.Home(), s.task.ID); err != nil {
			return err
		}
		fmt.Printf("discarded task %.8s\n", s.task.ID)
		for _, r := range s.records {
			if r.State == ledger.Released && r.Kind == facts.KindFiles {
				say("its file changes were applied, and that stands; to take them back: git escrow undo %.8s", s.task.ID)
			} else if r.State == ledger.Released {
				say("%s has landed already, and stays: %s", r.Short(), display.What(r))
			}
		}
	}
	return nil
}
