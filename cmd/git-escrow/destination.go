package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/text"
)

var allowDestinationFlag = &cli.BoolFlag{
	Name: "allow-destination", DisableDefaultText: true,
	Usage: "for the rest of the task, do not hold what goes to the same remote or host because the task read a secret",
}

// allowable returns the destinations that --allow-destination would allow, if it was given.
func allowable(c *cli.Context, b source, records []*ledger.Record) (names []string) {
	for _, r := range records {
		if name := b.AllowableDestination(r); c.Bool(allowDestinationFlag.Name) && name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// checkAllowable refuses --allow-destination before anything is approved, if it would do nothing.
func checkAllowable(c *cli.Context, b source, subjects []subject) error {
	if c.Bool(allowDestinationFlag.Name) && !slices.ContainsFunc(subjects, func(s subject) bool { return len(allowable(c, b, s.records)) > 0 }) {
		return errors.New("nothing here waits because its task read a secret, so there is no destination to allow; approve it without --allow-destination")
	}
	return nil
}

// alsoAllowing extends an approval's question by what --allow-destination adds.
func alsoAllowing(c *cli.Context, b source, unit []*ledger.Record, question string) string {
	names := allowable(c, b, unit)
	if len(names) == 0 {
		return question
	}
	return fmt.Sprintf("%s, and allow %s for the rest of the task?", strings.TrimSuffix(question, "?"), strings.Join(names, " and "))
}

// allowDestinations carries out --allow-destination for the actions that have landed.
func allowDestinations(c *cli.Context, b *boundary.Boundary, unit []*ledger.Record, by string) error {
	if !c.Bool(allowDestinationFlag.Name) {
		return nil
	}
	err := b.AllowDestinations(c.Context, unit, by)
	if err == nil {
		sayAllowed(c, b, unit)
	}
	return err
}

func sayAllowed(c *cli.Context, b source, unit []*ledger.Record) {
	landed := slices.DeleteFunc(slices.Clone(unit), func(r *ledger.Record) bool { return r.State != ledger.Released })
	for _, name := range allowable(c, b, landed) {
		say("for the rest of task %.8s, the secret that it read holds nothing that goes to %s", landed[0].Task, text.Line(name))
	}
}
