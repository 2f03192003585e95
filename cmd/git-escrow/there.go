package main

import (
	"cmp"
	"io"
	"math"
	"os"

	"example.com/git-escrow/internal/approvers"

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
	var signers []attest.Signer
	if home, err := config.FindHome(); err == nil {
		file, _ := os.ReadFile(home.KeyFile())
		if key, err := attest.ParseKey(file, nil); err == nil {
			signers = append(signers, key)
		}
	}
	return api.Connect(c.Context, service, append(signers, approvers.AgentSigners()...)...)
}

// subjectsThere connects, and looks up a command's ids, of which it takes up to most.
func subjectsThere(c *cli.Context, most int) (*api.Client, []subject, error) {
	if err := wantArgs(c, min(1, most), most); err != nil {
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
	service, _, err := subjectsThere(c, 0)
	if err != nil {
		return err
	}
	records, err := service.Records(c.Context, c.Bool("all"))
	if err != nil {
		return err
	}
	return printStatus(c, records)
}

func showThere(c *cli.Context) error {
	service, subjects, err := subjectsThere(c, 1)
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
		return usagef(c, "--except and --to-branch change a checkout, so they work on its machine, without --server")
	}
	service, subjects, err := subjectsThere(c, math.MaxInt)
	if err == nil {
		err = cmp.Or(checkRemember(c, subjects), checkAllowable(c, service, subjects))
	}
	if err != nil {
		return err
	}
	return approveEach(subjects, func(r *ledger.Record) ([]*ledger.Record, error) {
		unit, err := agreeTo(c, service, r, func(unit []*ledger.Record) error { return showRecordsThere(c, service, unit) })
		if err == nil {
			unit, err = service.Approve(c.Context, unit, c.Bool(allowDestinationFlag.Name))
		}
		if err != nil {
			return nil, approvalError(c, err, r)
		}
		sayAllowed(c, service, unit)
		return unit, reportApproval(c, unit)
	})
}

func discardThere(c *cli.Context) error {
	service, subjects, err := subjectsThere(c, math.MaxInt)
	for _, s := range subjects {
		if err == nil {
			err = discardRecords(s, func(id string) error { return service.Discard(c.Context, id, c.String("reason")) })
		}
	}
	return err
}
