// Command git-escrow stages what a coding agent does, and releases only what
// the policy allows or a person approves. This package is wiring and printing.
package main

import (
	"context"
	"os"
	"runtime/debug"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/process/child"
	"example.com/git-escrow/internal/process/waiting"
	"example.com/git-escrow/internal/task/editor"
)

// version is set by the release build.
var version string

func main() {
	paceCollector(0)
	os.Exit(runMain(os.Args))
}

func runMain(args []string) int {
	app := newApp()
	defer child.Close()
	ctx := waiting.Telling(context.Background(), func(line string) { say("%s", line) })
	args, err := editor.Unwrap(args)
	if err != nil {
		return report(err)
	}
	return report(app.RunContext(ctx, flagsFirst(app, args)))
}

// commands lists every command, in the order of the help text.
func commands() []*cli.Command {
	return slices.Concat[[]*cli.Command](
		// One line for each file of commands.
		demoCommands(),
		runCommands(),
		allowCommands(),
		statusCommands(),
		showCommands(),
		approveCommands(),
		watchCommands(),
		discardCommands(),
		noteCommands(),
		reviewCommands(),
		verifyCommands(),
		attestCommands(),
		importCommands(),
		keyCommands(),
		passCommands(),
		revokeCommands(),
		logCommands(),
		ledgerCommands(),
		noticeCommands(),
		filesCommands(),
		labelsCommands(),
		trustedCommands(),
		checkCommands(),
		policyCommands(),
		doctorCommands(),
		insideCommands(),
		serveCommands(),
		joinCommands(),
		repoCommands(),
		tokenCommands(),
		gcCommands(),
		hookCommands(),
		protectCommands(),
		pullsCommands(),
		credentialCommands(),
		manualCommands(),
	)
}

func newApp() *cli.App {
	app := &cli.App{
		Name:  "git-escrow",
		Usage: "stage what a coding agent does, and land only what is allowed or approved",
		Description: "A coding agent runs with no credentials, and its files, pushes and HTTP writes are staged. What the policy allows lands\n" +
			"at once, and the rest waits for a person. Start with \"git escrow demo\", then \"git escrow run -- AGENT\" in a checkout.",
		Version:        buildVersion(),
		Commands:       commands(),
		Action:         needsSubcommand,
		OnUsageError:   onUsageError,
		ExitErrHandler: func(*cli.Context, error) {},
		// A comma is part of a glob or a path.
		DisableSliceFlagSeparator: true,
	}
	setUsageErrors(app.Commands)
	refuseInside(app.Commands)
	return app
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
