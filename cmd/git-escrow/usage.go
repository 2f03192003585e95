package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// usagef returns a mistake in how a command was called.
func usagef(c *cli.Context, format string, args ...any) error {
	help := "git escrow help"
	if name := strings.TrimPrefix(c.Command.HelpName, c.App.HelpName); name != "" {
		help = "git escrow" + name + " -h"
	}
	return exitError{status: exitUsage, err: fmt.Errorf("%s; see %q", fmt.Sprintf(format, args...), help)}
}

// wantArgs checks that a command has from least to most arguments.
func wantArgs(c *cli.Context, least, most int) error {
	switch {
	case c.NArg() < least:
		return usagef(c, "%s needs %s", c.Command.Name, c.Command.ArgsUsage)
	case c.NArg() > most:
		return usagef(c, "unexpected argument %q", c.Args().Get(most))
	}
	return nil
}

func onUsageError(c *cli.Context, err error, _ bool) error { return usagef(c, "%v", err) }

func needsSubcommand(c *cli.Context) error {
	if c.NArg() == 0 {
		c.App.Writer = c.App.ErrWriter
		show := cli.ShowSubcommandHelp
		if c.Command.Name == c.App.Name {
			show = cli.ShowAppHelp
		}
		return exitError{status: exitUsage, err: show(c)}
	}
	return usagef(c, "unknown command %q", c.Args().First())
}

func setUsageErrors(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = onUsageError
		command.HideHelpCommand = true
		if command.Action == nil {
			command.Action = needsSubcommand
		}
		setUsageErrors(command.Subcommands)
	}
}

// flagsFirst moves a command's flags before its arguments, since the flag
// parser stops at the first argument and git's users do not. What follows the
// program's name in "run" is left alone: those flags are the program's.
func flagsFirst(app *cli.App, args []string) []string {
	var command *cli.Command
	at := 1
	for within := app.Commands; at < len(args); at++ {
		i := slices.IndexFunc(within, func(c *cli.Command) bool { return c.HasName(args[at]) })
		if i < 0 {
			break
		}
		command, within = within[i], within[i].Subcommands
	}
	if command == nil || command.Name == "run" || command.SkipFlagParsing {
		return args
	}
	flags, rest := slices.Clone(args[:at]), []string(nil)
	for ; at < len(args); at++ {
		switch arg := args[at]; {
		case arg == "--":
			return slices.Concat(flags, []string{"--"}, rest, args[at+1:])
		case len(arg) < 2 || arg[0] != '-':
			rest = append(rest, arg)
		case !takesValue(command, strings.TrimLeft(arg, "-")):
			flags = append(flags, arg)
		case at+1 == len(args):
			return append(flags, arg) // the parser names the missing value
		default:
			flags = append(flags, arg, args[at+1])
			at++
		}
	}
	return append(flags, rest...)
}

func takesValue(command *cli.Command, name string) bool {
	return slices.ContainsFunc(command.Flags, func(flag cli.Flag) bool {
		described, ok := flag.(cli.DocGenerationFlag)
		return ok && described.TakesValue() && slices.Contains(flag.Names(), name)
	})
}
