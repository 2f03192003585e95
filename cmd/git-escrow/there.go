package main

import (
	"cmp"
	"io"
	"math"
	"os"
	"slices"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/queue"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/api"
)

// This file holds the commands as they work with --server. None opens a ledger here.

var serverFlag = &cli.StringFlag{Name: "server", Usage: "work on the queue of the service at `URL`, and sign with your own key"}

func hereOrThere(here, there cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		if c.IsSet(serverFlag.Name) {
			return there(c)
		}
		return here(c)
	}
}

// there is what a command that we suggest needs to reach the same service.
func there(c *cli.Context) string {
	if !c.IsSet(serverFlag.Name) {
		return ""
	}
	return "--server " + c.String(serverFlag.Name) + " "
}

// connect signs with the key that --key names, else with the first that the
// service knows of the local key and those of ssh-agent.
func connect(c *cli.Context) (*api.Client, error) {
	service, err := config.ParseOrigin(c.String(serverFlag.Name))
	if err != nil {
		return nil, usagef(c, "--server: %v", err)
	}
	chosen, err := chosenSigner(c)
	if err != nil {
		return nil, err
	} else if chosen != nil {
		return api.Connect(c.Context, service, chosen)
	}
	var signers []attest.AnySigner
	if home, err := config.FindHome(); err == nil {
		file, _ := os.ReadFile(home.KeyFile())
		if key, err := attest.ParseKey(file, nil); err == nil {
			signers = append(signers, key)
		}
	}
	return api.Connect(c.Context, service, append(signers, approvers.AgentSigners()...)...)
}

// subjectsThere connects, and looks up a command's ids, of which it takes from least to most.
func subjectsThere(c *cli.Context, least, most int) (*api.Client, []subject, error) {
	if err := wantArgs(c, least, most); err != nil {
		return nil, nil, err
	}
	service, err := connect(c)
	if err != nil {
		return nil, nil, err
	}
	subjects, err := findSubjects(c.Context, service, c.Args().Slice())
	return service, subjects, err
}

func statusThere(c *cli.Context) error {
	service, _, err := subjectsThere(c, 0, 0)
	if err != nil {
		return err
	}
	items, err := service.Items(c.Context, c.Bool("all"))
	if err != nil {
		return err
	}
	return printStatus(c, statusFilter(c).Keep(items))
}

func showThere(c *cli.Context) error {
	service, subjects, err := subjectsThere(c, 1, 1)
	if err != nil {
		return err
	}
	return showSubject(c, subjects[0],
		func(records []*ledger.Record) error { return showRecordsThere(c, service, records) },
		func(r *ledger.Record, w io.Writer) ([]string, error) { return service.Patch(c.Context, r, w) })
}

func showRecordsThere(c *cli.Context, service *api.Client, records []*ledger.Record) error {
	return paged(func(p *display.Printer) error { return service.Show(c.Context, p, records) })
}

func approveThere(c *cli.Context) error {
	if amends(c) {
		return usagef(c, "--except and --to-branch work on the queue's own machine, without --server; the review pages can leave parts out too")
	} else if err := checkApproveArgs(c); err != nil {
		return err
	}
	service, subjects, err := subjectsThere(c, 0, math.MaxInt)
	if err == nil {
		err = cmp.Or(checkRemember(c, subjects), checkAllowable(c, service, subjects))
	}
	if err != nil {
		return err
	}
	return desk{
		c: c, source: service,
		show: func(records []*ledger.Record) error { return showRecordsThere(c, service, records) },
		approve: func(shown []*ledger.Record) ([]*ledger.Record, error) {
			unit, err := service.Approve(c.Context, shown, c.String("reason"), c.Bool(allowDestinationFlag.Name))
			if err != nil {
				return nil, approvalError(c, err, shown[0])
			}
			sayAllowed(c, service, unit)
			return unit, reportApproval(c, unit)
		},
		withFiles: func(*ledger.Record) []*ledger.Record { return nil },
		apart:     func(*ledger.Record) func() error { return nil },
		discard: func(records []*ledger.Record, reason string) error {
			return service.DiscardAll(c.Context, records, reason)
		},
		waiting: func() ([]queue.Item, error) {
			items, err := service.Items(c.Context, false)
			return slices.DeleteFunc(statusFilter(c).Keep(items), func(item queue.Item) bool { return !queue.Waits(item.Record) }), err
		},
	}.approveSubjects(subjects)
}

func discardThere(c *cli.Context) error {
	if err := checkDiscardArgs(c); err != nil {
		return err
	}
	service, subjects, err := subjectsThere(c, 0, math.MaxInt)
	discard := func(id, reason string) error { return service.Discard(c.Context, id, reason) }
	if err == nil && len(subjects) == 0 {
		items, err := service.Items(c.Context, true)
		if err != nil {
			return err
		}
		return discardLeftovers(c, items, discard)
	}
	for _, s := range subjects {
		if err == nil {
			err = discardRecords(s, func(id string) error { return discard(id, c.String("reason")) })
		}
	}
	return err
}

func noteThere(c *cli.Context) error {
	if err := wantArgs(c, 2, 2); err != nil {
		return err
	}
	service, err := connect(c)
	if err != nil {
		return err
	}
	return leaveNote(c, service, func(id, words string) error { return service.Note(c.Context, id, words) })
}
