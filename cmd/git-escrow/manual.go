package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/cmd/git-escrow/internal/manual"
)

func manualCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "manual",
		Usage: "print the man page, or install it so that \"git help escrow\" works",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "install", Usage: "write it to share/man beside the program's bin folder, where man looks", DisableDefaultText: true},
		},
		Action: runManual,
	}, {
		Name:      "completion",
		Usage:     "print the completion script for a shell",
		ArgsUsage: strings.Join(manual.Shells, "|"),
		Action:    runCompletion,
	}}
}

func runManual(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	page := manual.Man(newApp())
	if !c.Bool("install") {
		_, err := fmt.Print(page)
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	path := filepath.Join(program, "../../share/man/man1/git-escrow.1")
	if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
		err = os.WriteFile(path, []byte(page), 0o644)
	}
	if err != nil {
		return fmt.Errorf("cannot install the man page: %w; run this as the owner of that folder", err)
	}
	fmt.Println("installed", path)
	return nil
}

func runCompletion(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	script, err := manual.Completion(newApp(), c.Args().First())
	if err != nil {
		return usagef(c, "%v", err)
	}
	_, err = fmt.Print(script)
	return err
}
