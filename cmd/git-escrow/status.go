package main

import (
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task"
	"example.com/git-escrow/internal/text"
)

func statusCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "status",
		Usage: "list what waits for a person, in every repository",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Usage: "add what has ended", DisableDefaultText: true},
			jsonFlag,
			serverFlag,
			signingKeyFlag,
		},
		Action: hereOrThere(runStatus, statusThere),
	}}
}

func runStatus(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	if supervisor := task.Inside(); supervisor != nil {
		return statusInside(c, supervisor)
	}
	defer makeRoom()()
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	filter := ledger.Filter{States: ledger.Open}
	if c.Bool("all") {
		filter.States = nil
	}
	records, err := b.Ledger().Records(c.Context, filter)
	if err != nil {
		return err
	}
	if c.Bool(jsonFlag.Name) {
		return printStatus(c, records)
	}
	kept := task.Unproposed(c.Context, b)
	if len(records) > 0 || len(kept) == 0 {
		err = printStatus(c, records)
	}
	for _, t := range kept {
		sayKept(c.Context, b, t)
	}
	for _, t := range task.Running(c.Context, b) {
		say("task %.8s (%s) has run for %s in %q; \"git escrow show %.8[1]s\" has its changes so far", t.ID, text.Line(t.Command), display.Span(time.Since(t.StartedAt)), t.Checkout)
	}
	return err
}

func printStatus(c *cli.Context, records []*ledger.Record) error {
	if c.Bool(jsonFlag.Name) {
		return printJSON(display.Summaries(records))
	}
	err := printed(func(p *display.Printer) error {
		p.Queue(records)
		return nil
	})
	switch {
	case len(records) == 0:
		say("nothing waits for a person")
	case task.Inside() != nil:
		say("a person approves these outside the task; go on with other work")
	case !c.Bool("all"):
		say("look with \"git escrow show %sID\", then approve or discard it", there(c))
	}
	return err
}
