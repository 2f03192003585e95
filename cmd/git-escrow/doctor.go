package main

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/packaging/apparmor"
)

func doctorCommands() []*cli.Command {
	return []*cli.Command{{
		Name:   "doctor",
		Usage:  "try each thing that run needs, and say what a task in this checkout will lack",
		Flags:  []cli.Flag{&cli.BoolFlag{Name: "apparmor", Usage: "print the AppArmor profile that allows the sandbox", DisableDefaultText: true}},
		Action: doctor,
	}}
}

func doctor(c *cli.Context) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	if c.Bool("apparmor") {
		_, err := fmt.Print(apparmor.Profile)
		return err
	}
	if home, err := config.FindHome(); err == nil && hooks.ActsForForge(home) {
		return fmt.Errorf("doctor tries what run needs, and %s is a forge's state; check that with \"git escrow hook status\"", home.State)
	}
	failed := 0
	for need := range task.Needs(c.Context) {
		state, said := "ok", need.Found
		if need.Err != nil {
			state, said = "FAIL", need.Err.Error()
			failed++
		} else if need.Lack {
			state = "note"
		}
		fmt.Printf("%-4s  %-12s  %s\n", state, need.Name, text.Line(said))
	}
	if failed > 0 {
		return fmt.Errorf("%s failed; each line says what to do", text.Count(failed, "check"))
	}
	return nil
}
