package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/service/server"
)

func joinCommands() []*cli.Command {
	return []*cli.Command{{
		Name:      "join",
		Usage:     "print the variables and the certificate with which a container works through \"serve\"",
		ArgsUsage: "URL",
		Description: "In the container, run: setup=$(git escrow join URL) && eval \"$setup\"\n" +
			"It proves who it is with --token-file, else ESCROW_TOKEN, else the identity token of its GitHub Actions job.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "token-file", TakesFile: true, Usage: "the token, or the identity token, is in `FILE`"},
			&cli.BoolFlag{Name: "insecure-http", DisableDefaultText: true, Usage: "allow plain HTTP beyond loopback, on a private network"},
		},
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 1, 1); err != nil {
				return err
			}
			script, err := server.Join(c.Context, c.Args().First(), c.String("token-file"), c.Bool("insecure-http"))
			if err == nil {
				_, err = fmt.Print(script)
			}
			return err
		},
	}}
}
