package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/text"
)

func credentialCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "credential",
		Usage: "lend a credential to tasks' requests without showing it to them",
		Subcommands: []*cli.Command{{
			Name:      "add",
			Usage:     "map a host to a credential",
			ArgsUsage: "HOST [-- COMMAND...]",
			Description: "The credential comes from a variable, a file or what COMMAND prints. With none of them it comes\n" +
				"from \"gh auth token\". The settings say where it is, and never hold it.",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "env", Usage: "read it from the variable `NAME`"},
				&cli.StringFlag{Name: "file", TakesFile: true, Usage: "read it from `FILE`"},
				&cli.StringFlag{Name: "header", Usage: "send it in the header `NAME`, and not as a bearer token"},
				&cli.StringFlag{Name: "user", Usage: "send it as the password of `NAME`"},
			},
			Action: addCredential,
		}, {
			Name:   "list",
			Usage:  "list the mapped hosts, and try to fetch each credential",
			Action: listCredentials,
		}},
	}}
}

func credentialFrom(c *cli.Context) (mapping config.Credential, err error) {
	if c.NArg() == 0 {
		return mapping, usagef(c, "add needs a host, such as api.github.com")
	}
	mapping = config.Credential{Env: c.String("env"), File: c.String("file"), Command: c.Args().Tail(), Header: c.String("header"), User: c.String("user")}
	if mapping.Host, err = config.ParsePlace(c.Args().First()); err != nil {
		return mapping, usagef(c, "%v", err)
	}
	if mapping.File != "" && !strings.HasPrefix(mapping.File, "~/") {
		mapping.File, err = filepath.Abs(mapping.File)
	}
	if mapping.Env == "" && mapping.File == "" && len(mapping.Command) == 0 {
		if mapping.Host.Host == "github.com" {
			mapping.Host.Host = "api.github.com"
		}
		mapping.Command = []string{"gh", "auth", "token", "--hostname", strings.TrimPrefix(mapping.Host.Authority(), "api.")}
	}
	if wrong := (config.Credentials{mapping}).Check(); wrong != nil {
		return mapping, usagef(c, "%v", wrong)
	}
	return mapping, err
}

func addCredential(c *cli.Context) error {
	mapping, err := credentialFrom(c)
	if err != nil {
		return err
	}
	home, err := homeToWrite()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(home.Config, 0o700); err != nil {
		return err
	}
	if err := outbox.TryCredential(c.Context, home, &mapping); err != nil {
		return fmt.Errorf("cannot get the credential for %s, so nothing was added: %w; log in, or name another source with --env or --file", mapping.Host, err)
	}
	if err := config.AddCredential(home, mapping); err != nil {
		return err
	}
	say("requests to %s now get the credential outside the sandbox; a task can read there whatever it can", mapping.Host)
	return nil
}

func listCredentials(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	settings, err := config.Load(home)
	if err != nil {
		return err
	}
	if len(settings.Credentials) == 0 {
		say("no host has a credential; add one with \"git escrow credential add HOST\"")
	}
	var failure error
	for _, mapping := range settings.Credentials {
		state := "ok"
		if err := outbox.TryCredential(c.Context, home, &mapping); err != nil {
			state, failure = text.Line(err.Error()), errors.New("a credential cannot be fetched; correct [[credentials]] in "+home.File())
		}
		fmt.Printf("%s\t%s\n", text.Line(mapping.Host.String()), state)
	}
	return failure
}
