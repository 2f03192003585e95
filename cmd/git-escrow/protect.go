package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/service/protect"
	"example.com/git-escrow/internal/text"
)

func protectCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "protect",
		Usage:     "guard a repository's merges, so that a branch need not wait for what matters only there",
		ArgsUsage: "[PATH | URL]",
		Description: "With the PATH of a bare repository or a forge's folder, it installs the hooks. With the URL of a repository on GitHub, GitLab\n" +
			"or Gitea, it makes escrow's check on pull requests a required one. The default is this checkout's origin. It lists each\n" +
			"change and asks first, and can be run again. It exits 3 if something is left for you to do.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "forge", Usage: "`KIND` is github, gitlab or gitea; for a PATH, as in hook install"},
			&cli.StringFlag{Name: "token-file", TakesFile: true, Usage: "for a URL: `FILE` holds a token of an admin of the repository, and must stay there"},
			&cli.StringSliceFlag{Name: "reviewer", Usage: "for a URL: count the reviews of `LOGIN`; NAME=LOGIN for an approver who is listed"},
			&cli.StringFlag{Name: "source", Usage: "for a URL: run the check in a workflow, which builds git-escrow from `URL@COMMIT`"},
			&cli.StringFlag{Name: "api", Usage: "for a URL: the forge's API is at `ROOT`, and not in the usual place"},
			&cli.StringSliceFlag{Name: "approver", Usage: "for a PATH: add an approver, as `NAME=FILE` with their public key"},
			&cli.StringSliceFlag{Name: "agent", Usage: "for a PATH: add a user `NAME` or glob to the agents"},
			yesFlag,
		},
		Action: runProtect,
	}}
}

func runProtect(c *cli.Context) (err error) {
	if err := wantArgs(c, 0, 1); err != nil {
		return err
	}
	remote := c.Args().First()
	checkout, _ := git.Here(c.Context) // only the default and a workflow need one
	if remote == "" && checkout == nil {
		return usagef(c, "give a repository's PATH or URL, or run this in a checkout")
	} else if remote == "" {
		if remote, err = checkout.PushURL(c.Context, "origin"); err != nil {
			return usagef(c, "this checkout has no origin; give a repository's PATH or URL")
		}
	}
	if info, err := os.Stat(git.RepoName(remote)); err == nil && info.IsDir() {
		return protectPath(c, git.RepoName(remote))
	}
	if err := refuseFlags(c, "a URL", "approver", "agent"); err != nil {
		return err
	}
	b, err := openAsItIs(c)
	if err != nil {
		return err
	}
	defer b.Close()
	plan, err := protect.ForCheck(c.Context, b, protect.Request{
		Remote: remote, Forge: c.String("forge"), API: c.String("api"), TokenFile: c.String("token-file"),
		Reviewers: c.StringSlice("reviewer"), Source: c.String("source"), Checkout: checkout,
	})
	if err != nil {
		return err
	}
	return carryOut(c, plan, git.RepoName(remote))
}

func refuseFlags(c *cli.Context, with string, flags ...string) error {
	for _, flag := range flags {
		if c.IsSet(flag) {
			return usagef(c, "--%s does not go with %s", flag, with)
		}
	}
	return nil
}

func protectPath(c *cli.Context, path string) error {
	if err := refuseFlags(c, "a PATH", "token-file", "reviewer", "source", "api"); err != nil {
		return err
	}
	setup, err := hookSetup(c)
	if err != nil {
		return err
	}
	target, install, err := prepareHookInstall(c, setup, path)
	if err != nil {
		return err
	}
	plan, err := protect.ForHooks(c.Context, setup.Home, target, func(context.Context) error { return install() }, c.IsSet("approver") || c.IsSet("agent"))
	if err != nil {
		return err
	}
	return carryOut(c, plan, path)
}

func carryOut(c *cli.Context, plan *protect.Plan, repo string) error {
	if len(plan.Steps) > 0 {
		fmt.Println("escrow will:")
		for _, step := range plan.Steps {
			fmt.Println("  " + text.Line(step.What))
		}
		if err := confirm(c, "Make these changes?", func() error { return nil }); err != nil {
			return err
		}
	}
	if err := plan.Apply(c.Context); err != nil {
		return err
	}
	for _, left := range plan.Left {
		say("left to do: %s", text.Line(left))
	}
	if len(plan.Left) > 0 {
		return exitError{status: exitHeld, err: errors.New("until then, a push with any finding is held")}
	}
	fmt.Printf("guarded: %s; a branch whose findings matter only at its merge now lands, and its merge waits\n", text.Line(repo))
	for _, note := range plan.Notes {
		say("%s", text.Line(note))
	}
	return nil
}

// protectedRepos returns the entry for an address, or all if it is empty.
func protectedRepos(settings *config.Config, address string) ([]config.Protected, error) {
	if address == "" && len(settings.Protected) > 0 {
		return settings.Protected, nil
	} else if entry := settings.ProtectedRepo(git.RepoName(address)); entry != nil {
		return []config.Protected{*entry}, nil
	}
	what := "any repository"
	if address != "" {
		what = "that repository"
	}
	return nil, fmt.Errorf("the settings do not list %s under [[protected]]; \"git escrow protect URL\" does that", what)
}
