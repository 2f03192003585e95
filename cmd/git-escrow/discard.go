package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
)

func discardCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "discard",
		Usage:       "drop an action, or all of a task that has not landed",
		ArgsUsage:   "[ID...]",
		Description: "The checkout and the real remote stay as they are. \"git escrow gc\" frees the space.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "reason", Aliases: []string{"m"}, Usage: "tell the agent why, in `TEXT`"},
			&cli.BoolFlag{Name: "stale", Usage: "with no id: all that is stale; lists it and asks", DisableDefaultText: true},
			&cli.StringFlag{Name: "older-than", Usage: "with no id: all that has not landed and is older than `AGE`, such as 7d; lists it and asks"},
			repoFlag,
			yesFlag,
			serverFlag,
			signingKeyFlag,
		},
		Action: hereOrThere(runDiscard, discardThere),
	}}
}

func runDiscard(c *cli.Context) error {
	if err := checkDiscardArgs(c); err != nil {
		return err
	}
	defer makeRoom()()
	// Recovery could finish the very release that the person wants to stop.
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	if c.NArg() == 0 {
		return discardLeftoversHere(c, b)
	}
	subjects, err := findSubjects(c.Context, b, c.Args().Slice())
	for _, s := range subjects {
		if err == nil {
			err = discardSubject(c, b, s)
		}
	}
	return err
}

func checkDiscardArgs(c *cli.Context) error {
	switch picks := c.Bool("stale") || c.IsSet("older-than"); {
	case c.NArg() == 0 && !picks:
		return usagef(c, "discard needs an id, or --stale or --older-than AGE")
	case c.NArg() > 0 && (picks || c.IsSet(repoFlag.Name)):
		return usagef(c, "--stale, --older-than and --repo pick the actions, so they go with no id")
	}
	_, err := ageFlag(c, "older-than")
	return err
}

func discardLeftoversHere(c *cli.Context, b *boundary.Boundary) error {
	items, err := queue.Load(c.Context, b, "", queue.Filter{States: queue.NotLanded})
	if err != nil {
		return err
	}
	for i, item := range items {
		if c.Bool("stale") {
			items[i].Outlook = queue.Forecast(c.Context, b, item.Record, true)
		}
	}
	return discardLeftovers(c, items, func(id, reason string) error { return b.Discard(c.Context, id, approvers.LocalPerson(), reason) })
}

// discardLeftovers lists the items that --stale and --older-than pick, and discards them once a person agrees.
func discardLeftovers(c *cli.Context, items []queue.Item, discard func(id, reason string) error) error {
	age, err := ageFlag(c, "older-than")
	if err != nil {
		return err
	}
	filter := statusFilter(c)
	filter.States = queue.NotLanded
	items = slices.DeleteFunc(filter.Keep(items), func(item queue.Item) bool {
		return (!c.Bool("stale") || !item.IsStale()) && (age == 0 || !item.IsOlder(age))
	})
	if len(items) == 0 && c.Bool("stale") {
		say("nothing is left to discard")
		return nil
	} else if len(items) == 0 {
		say("no work that has not landed is older than %s", c.String("older-than"))
		return nil
	}
	for _, r := range items {
		state := r.State
		if r.IsStale() {
			state = ledger.Stale
		}
		fmt.Printf("%s  %-6s  %s  %s\n", r.Short(), state, r.ProposedAt.Local().Format(time.DateOnly), display.What(r.Record))
	}
	if c.Bool("dry-run") {
		return nil
	}
	if err := confirm(c, fmt.Sprintf("Discard %s for good?", text.Count(len(items), "action")), func() error { return nil }); err != nil {
		return err
	}
	for _, r := range items {
		why := "it was older than " + c.String("older-than")
		if age == 0 || !r.IsOlder(age) {
			why = "it was stale"
		}
		err = errors.Join(err, discard(r.ID, cmp.Or(c.String("reason"), why)))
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
