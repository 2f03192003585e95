package main

import (
	"os"
	"os/signal"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/cmd/git-escrow/internal/demo"
)

func demoCommands() []*cli.Command {
	return []*cli.Command{{
		Name:   "demo",
		Usage:  "watch the whole story on throw-away repositories",
		Action: runDemo,
	}}
}

func runDemo(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	// Ctrl-C still removes what the demo made.
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt)
	defer stop()
	return demo.Run(ctx, program, os.Stdout)
}
