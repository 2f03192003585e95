package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/task"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
	"example.com/git-escrow/shadowremote"
)

func gcCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "gc",
		Usage: "free the space of released and discarded work, idle workspaces and tasks' caches, and repack the mirrors",
		Description: "Held, failed, denied and stale work stays, unless --older-than names it. The log always stays.\n" +
			"It is safe while tasks or \"serve\" run.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "older-than", Usage: "also discard work that has not landed and is older than `AGE`, such as 30d; lists it and asks"},
			&cli.BoolFlag{Name: "dry-run", Aliases: []string{"n"}, DisableDefaultText: true, Usage: "only say what would be removed"},
			yesFlag,
		},
		Action: collectGarbage,
	}}
}

func collectGarbage(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	age, err := ageFlag(c, "older-than")
	if err != nil {
		return err
	}
	defer makeRoom()()
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	if age > 0 {
		if err := discardNeglected(c, b, age); err != nil {
			return err
		}
	}
	stages, err := b.Stages().Sweep(c.Context, c.Bool("dry-run"))
	swept := overlay.Sweep(c.Context, b.Home(), c.Bool("dry-run"))
	idle := fmt.Sprintf("%s, and the scratch folders of %s", text.Count(swept.Workspaces, "idle workspace"), text.Count(swept.Scratch, "task"))
	if checkouts := task.DropCaches(b.Home(), 0, c.Bool("dry-run")); checkouts > 0 {
		idle += ", and what tasks cached in " + text.Count(checkouts, "checkout")
	}
	if c.Bool("dry-run") {
		fmt.Printf("would remove %s of work that is released or discarded already\nwould remove %s\n", text.Count(stages, "stage"), idle)
		return err
	}
	mirrors, cause := shadowremote.DoorOf(b).Compact(c.Context)
	fmt.Printf("removed %s and repacked %s\nremoved %s\n", text.Count(stages, "stage"), text.Count(mirrors, "mirror"), idle)
	return errors.Join(err, cause)
}

// discardNeglected lists old work that has not landed, and discards it once a person agrees.
func discardNeglected(c *cli.Context, b *boundary.Boundary, age time.Duration) error {
	records, err := b.Ledger().Neglected(c.Context, age)
	if err != nil {
		return err
	}
	if len(records) == 0 {
		say("no work that has not landed is older than %s", c.String("older-than"))
		return nil
	}
	for _, r := range records {
		fmt.Printf("%s  %-6s  %s  %s\n", r.Short(), r.State, r.ProposedAt.Local().Format(time.DateOnly), display.What(r))
	}
	if c.Bool("dry-run") {
		return nil
	}
	if err := confirm(c, fmt.Sprintf("Discard %s for good?", text.Count(len(records), "action")), func() error { return nil }); err != nil {
		return err
	}
	for _, r := range records {
		err = errors.Join(err, b.Discard(c.Context, r.ID, approvers.LocalPerson(), "it was older than "+c.String("older-than")))
	}
	return err
}
