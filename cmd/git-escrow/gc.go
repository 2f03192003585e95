package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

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
		if err := discardLeftoversHere(c, b); err != nil {
			return err
		}
	}
	if b.Settings().Ledger.KeepInputs.Duration > 0 {
		n, err := b.DropInputs(c.Context, c.Bool("dry-run"))
		if err != nil {
			return fmt.Errorf("cannot drop old inputs: %w", err)
		}
		fmt.Printf("%s %s older than ledger.keep_inputs\n", map[bool]string{true: "would drop", false: "dropped"}[c.Bool("dry-run")], text.Count(n, "input"))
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
