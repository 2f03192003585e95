package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/service/pulls"
)

func pullsCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "pulls",
		Usage:     "check the open pull requests of protected repositories, once",
		ArgsUsage: "[URL]",
		Description: "What passes gets a passing check, and what is held can then be approved here. A hold is no failure.\n" +
			"\"serve\" does this by itself, and so does the workflow that \"protect\" writes.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "commit", Usage: "check only those whose head has this full `ID`"},
			&cli.BoolFlag{Name: "report", DisableDefaultText: true, Usage: "also set the check of those that do not pass, and write the comment"},
		},
		Action: runPulls,
	}}
}

func runPulls(c *cli.Context) error {
	if err := wantArgs(c, 0, 1); err != nil {
		return err
	}
	b, err := open(c)
	if err != nil {
		return err
	}
	defer b.Close()
	entries, err := protectedRepos(b.Settings(), c.Args().First())
	options := pulls.Options{Report: c.Bool("report")}
	if commit := c.String("commit"); commit != "" {
		options.Commits = []string{commit}
	}
	for _, entry := range entries {
		outcomes, failed := pulls.Check(c.Context, b, entry, options)
		for _, o := range outcomes {
			if o.Err == nil {
				fmt.Printf("%s of %s: %s\n", o.Name(), entry.URL, o.Summary())
			}
		}
		if err = errors.Join(err, failed); len(outcomes) == 0 && failed == nil {
			say("%s has no such pull request into its default branch", entry.URL)
		}
	}
	return err
}
