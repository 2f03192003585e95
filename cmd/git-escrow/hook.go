package main

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/cmd/git-escrow/internal/early"
	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/service/handover"
)

func switchFlag(name, usage string) *cli.BoolFlag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func hookCommands() []*cli.Command {
	forge := &cli.StringFlag{Name: "forge", Usage: "`KIND` is bare, gitea, forgejo, gitlab or gitolite; by default the repositories tell"}
	prePush := switchFlag("pre-push", "the advising hook of your own clone, which PATH is in")
	audit := switchFlag("audit", "record what would be stopped, and refuse nothing")
	home := &cli.StringFlag{Name: "home", Usage: "the state `FOLDER`, in place of ESCROW_HOME"}
	settings := &cli.StringFlag{Name: "settings", Usage: "the `FOLDER` of config.toml and policy/, if it is not the state folder"}
	probe := &cli.BoolFlag{Name: "probe", Hidden: true}
	receive := []cli.Flag{
		&cli.StringFlag{Name: "forge", Value: "bare", Usage: "`KIND` is bare, gitea, forgejo, gitlab, gitolite, github or bitbucket"},
		home, settings, audit, probe,
	}
	return []*cli.Command{{
		Name:  "hook",
		Usage: "judge the pushes to a forge or a bare repository",
		Subcommands: []*cli.Command{{
			Name: "install", Usage: "gate a bare repository, or all under a folder", ArgsUsage: "PATH",
			Description: "The hooks remember this program and the ESCROW_HOME of this moment. Hooks that are there keep running.\n" +
				"Run it again to change the mode, or after moving the program.",
			Flags: []cli.Flag{
				forge, audit, prePush,
				&cli.StringSliceFlag{Name: "approver", Usage: "add an approver, as `NAME=FILE` with their public key"},
				&cli.StringSliceFlag{Name: "agent", Usage: "add a user `NAME` or glob to the agents, who get the rules on refs too"},
			},
			Action: runHookInstall,
		}, {
			Name: "uninstall", Usage: "remove the hooks, and put back those that were there", ArgsUsage: "PATH",
			Flags: []cli.Flag{forge, prePush}, Action: runHookUninstall,
		}, {
			Name: "status", Usage: "run the hooks, and fail if a repository is not gated or holds what they would have stopped", ArgsUsage: "[PATH]",
			Flags: []cli.Flag{forge, jsonFlag}, Action: runHookStatus,
		}, {
			Name: "pre-receive", Usage: "judge a push; git runs this", Action: runReceiveHook,
			Flags: append([]cli.Flag{switchFlag("stateless", "use no ledger and no key, and refuse what would be held")}, receive...),
		},
			{Name: "post-receive", Hidden: true, Flags: receive, Action: runReceiveHook},
			{Name: "pre-push", Hidden: true, Flags: []cli.Flag{home, settings, probe}, Action: runPrePushHook},
		},
	}}
}

// hookHome returns the folders that a hook was installed with.
func hookHome(c *cli.Context) (home config.Home, err error) {
	switch {
	case c.IsSet("home"):
		home = config.HomeAt(c.String("home"))
	case !c.Bool("stateless") || os.Getenv("ESCROW_HOME") != "":
		home, err = config.FindHome()
	}
	home.Config = cmp.Or(c.String("settings"), home.Config)
	return home, err
}

func probeHook(c *cli.Context, home config.Home) error {
	answer, err := hooks.Probe(c.Context, home, c.Command.Name)
	if err == nil {
		fmt.Println(answer)
	}
	return err
}

func runReceiveHook(c *cli.Context) error {
	home, err := hookHome(c)
	if err != nil {
		return err
	}
	if c.Bool("probe") {
		return probeHook(c, home)
	}
	reply, err := receive(c, home)
	if err != nil {
		return err
	}
	if fmt.Fprint(os.Stderr, reply.Text); reply.Refuse {
		return exitError{status: exitFailed}
	}
	return nil
}

func receive(c *cli.Context, home config.Home) (handover.Reply, error) {
	if early.Unanswered != nil {
		return hooks.Receive(c.Context, home, *early.Unanswered), nil
	}
	call := handover.Call{Hook: c.Command.Name, Forge: c.String("forge"), Settings: home.Config, Audit: c.Bool("audit")}
	if err := call.FromProcess(); err != nil {
		return handover.Reply{}, fmt.Errorf("cannot read the push: %w", err)
	}
	if c.Bool("stateless") {
		return hooks.ReceiveStateless(c.Context, home, call), nil
	}
	if reply, answered := handover.Send(home.State, call); answered {
		return reply, nil
	}
	return hooks.Receive(c.Context, home, call), nil
}

func runPrePushHook(c *cli.Context) error {
	home, err := hookHome(c)
	if err == nil && c.Bool("probe") {
		return probeHook(c, home)
	}
	if input, unread := io.ReadAll(os.Stdin); err == nil && unread == nil {
		fmt.Fprint(os.Stderr, hooks.Advise(c.Context, home, ".", c.Args().First(), string(input)))
	}
	return nil
}
