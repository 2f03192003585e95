package main

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/internal/task"
	"example.com/git-escrow/internal/text"
)

func statusCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "status",
		Usage: "list what waits for a person, by task",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Usage: "add what has ended", DisableDefaultText: true},
			repoFlag,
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
	filter := statusFilter(c)
	items, err := queue.Load(c.Context, b, "", filter)
	if err != nil {
		return err
	}
	if queue.AddOutlooks(c.Context, b, items); c.Bool(jsonFlag.Name) {
		return printStatus(c, items)
	}
	elsewhere := func(t *ledger.Task) bool {
		return !queue.Filter{Repo: filter.Repo, Checkout: filter.Checkout}.Picks(queue.Item{Record: &ledger.Record{}, TaskInfo: queue.Describe(b, t)})
	}
	kept := slices.DeleteFunc(task.Unproposed(c.Context, b), elsewhere)
	if len(items) > 0 || len(kept) == 0 {
		err = printStatus(c, items)
	}
	for _, t := range kept {
		sayKept(c.Context, b, t)
	}
	for _, t := range slices.DeleteFunc(task.Running(c.Context, b), elsewhere) {
		say("task %.8s (%s) has run for %s in %q; \"git escrow show %.8[1]s\" has its changes so far", t.ID, text.Line(t.Command), display.Age(t.StartedAt), t.Checkout)
	}
	return err
}

var repoFlag = &cli.StringFlag{Name: "repo", Usage: "only the repositories and checkouts whose name contains `TEXT`; \".\" is this checkout"}

// statusFilter picks what waits, or with --all everything, in the repository that --repo names.
func statusFilter(c *cli.Context) queue.Filter {
	filter := queue.Filter{States: ledger.Open, Repo: c.String(repoFlag.Name)}
	if c.Bool("all") {
		filter.States = nil
	}
	if filter.Repo == "." || filter.Repo == ".." || strings.HasPrefix(filter.Repo, "./") || strings.HasPrefix(filter.Repo, "../") {
		if checkout, err := git.Find(c.Context, filter.Repo); err == nil {
			filter.Repo, filter.Checkout = "", cmp.Or(checkout.Root, checkout.GitDir)
		} else {
			filter.Repo, _ = filepath.Abs(filter.Repo)
		}
	}
	return filter
}

func printStatus(c *cli.Context, items []queue.Item) error {
	if c.Bool(jsonFlag.Name) {
		return printJSON(display.Listed(items))
	}
	err := printed(func(p *display.Printer) error {
		p.Queue(items)
		return nil
	})
	switch {
	case len(items) == 0 && c.IsSet(repoFlag.Name):
		say("nothing waits for a person in what --repo %q picks", c.String(repoFlag.Name))
	case len(items) == 0:
		say("nothing waits for a person")
	case task.Inside() != nil:
		say("a person approves these outside the task; go on with other work")
	case !c.Bool("all"):
		say("look with \"git escrow show %sID\", then approve or discard it; with no id, approve goes through them all", there(c))
	}
	return err
}
