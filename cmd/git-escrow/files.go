package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/overlay"
)

func filesCommands() []*cli.Command {
	return []*cli.Command{
		// These two run inside a task.
		{Name: "__export", Hidden: true, Action: func(c *cli.Context) error { return overlay.Export(c.Context, os.Stdin, os.Stdout) }},
		{Name: "__lift", Hidden: true, SkipFlagParsing: true, Action: func(c *cli.Context) error { return overlay.Lift(c.Args().Slice()) }},
	}
}
