package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/boundary"
)

func noteCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "note",
		Usage:       "write to the agent about an action or a task, and decide nothing",
		ArgsUsage:   "ID TEXT",
		Description: "The agent is told when its task is resumed, as it is of each reason for an approval or a discard.",
		Flags:       []cli.Flag{serverFlag, signingKeyFlag},
		Action: hereOrThere(opening(open, 2, func(c *cli.Context, b *boundary.Boundary) error {
			return leaveNote(c, b, func(id, words string) error { return b.Note(c.Context, id, approvers.LocalPerson(), words) })
		}), noteThere),
	}}
}

// leaveNote puts the note on the action, or on a task's last.
func leaveNote(c *cli.Context, b source, note func(id, words string) error) error {
	s, err := findSubject(c.Context, b, c.Args().First())
	if err != nil {
		return err
	} else if len(s.records) == 0 {
		return fmt.Errorf("task %.8s has proposed nothing to write about", s.task.ID)
	}
	r := s.records[len(s.records)-1]
	if err = note(r.ID, c.Args().Get(1)); err == nil && r.Task != "" {
		say("the agent is told when you run: git escrow run --resume %.8s -- COMMAND", r.Task)
	}
	return err
}
