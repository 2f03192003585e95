package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/task/lineage/unlabel"
)

func labelsCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "labels",
		Usage: "list what tasks that read a secret have left in this checkout, or approve it",
		Description: "A task that reads one of these files or commits is treated as if it had read the secret.\n" +
			"They lose the label when a person approves a push that holds them, pushes them, or approves them here.",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "approve", DisableDefaultText: true, Usage: "take the label off all that is listed"},
			yesFlag,
			signingKeyFlag,
		},
		Action: withOpen(runLabels),
	}}
}

func runLabels(c *cli.Context, b *boundary.Boundary) error {
	checkout, err := git.Here(c.Context)
	if err != nil {
		return err
	}
	marks, err := lineage.LabelledIn(c.Context, b.Store(), checkout)
	switch {
	case err != nil:
		return err
	case marks.IsEmpty():
		say("nothing here has a label")
		return nil
	case !c.Bool("approve"):
		fmt.Print(unlabel.List(c.Context, checkout, marks))
		return nil
	}
	signer, err := chosenSigner(c)
	if err != nil {
		return err
	}
	issuer, err := b.Approvers().FindIssuer(signer)
	if err != nil {
		return err
	}
	record, err := unlabel.NewDoor(b).Propose(c.Context, checkout, marks)
	if err != nil {
		return err
	}
	return approveOne(c, b, record, issuer)
}
