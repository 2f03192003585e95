package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/display"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task"
	"example.com/git-escrow/internal/task/editor"
	"example.com/git-escrow/internal/task/profile"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/internal/text/glob"
	"example.com/git-escrow/overlay"
)

func runCommands() []*cli.Command {
	toggle := func(name, usage string) cli.Flag {
		return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
	}
	return []*cli.Command{{
		Name:      "run",
		Usage:     "run an agent, or any command, in the current checkout with no credentials",
		ArgsUsage: "-- COMMAND [ARGUMENT...]",
		Description: "The command runs in a sandbox, on a copy of the checkout that is its own. Its pushes, HTTP writes and\n" +
			"file changes are judged: what is allowed lands, and the rest waits for \"git escrow approve\".\n\n" +
			"The exit status is the command's if that is not 0, else 4 if its file changes were denied,\n" +
			"else 3 if anything of the task is held, else 0.",
		Flags: slices.Concat([]cli.Flag{
			toggle("atomic", "release nothing before the end, and then all or none"),
			toggle("in-place", "apply harmless file changes as they are made; the default on a terminal"),
			toggle("staged", "judge and apply all file changes together, at the end"),
			toggle("review", "hold all file changes for a look"),
			waitFlag,
			toggle("editor", "serve an editor on standard input and output, live; it reads, writes and runs nothing for the task"),
			&cli.StringFlag{Name: "resume", Usage: "go on with the unfinished `TASK`"},
			&cli.StringSliceFlag{Name: "branch", Usage: "hold pushes to branches outside `GLOB`", KeepSpace: true},
			&cli.StringSliceFlag{Name: "path", Usage: "hold changes to paths outside `GLOB`", KeepSpace: true},
		}, grantFlags(), []cli.Flag{
			&cli.StringFlag{Name: "profile", Usage: "treat the command as `AGENT`: " + strings.Join(profile.Builtin(), ", ") + ", or one of your own"},
			toggle("no-sandbox", "only route git through escrow; the command keeps your credentials"),
		}),
		Action: runTask,
	}}
}

func runTask(c *cli.Context) error {
	options, err := runOptions(c)
	if err != nil {
		return err
	}
	// The namespaces, the checkout and the ledger each take a while, and need nothing of each other.
	var starting sync.WaitGroup
	var boxErr, checkoutErr error
	if !c.Bool("no-sandbox") {
		starting.Go(func() { options.Box, boxErr = sandbox.Start() })
	}
	starting.Go(func() { options.Checkout, checkoutErr = task.FindCheckout(c.Context) })
	starting.Go(func() { options.Editor = editor.Find(options.Args, c.Bool("editor")) })
	b, err := open(c)
	if starting.Wait(); options.Box != nil {
		defer options.Box.Kill()
	}
	if err == nil {
		defer b.Close()
	}
	if err := cmp.Or(checkoutErr, err, boxErr); err != nil {
		return adviseOnSandbox(err)
	}
	if err := attended(c, b, &options); err != nil {
		return err
	}
	if options.Box != nil && options.Resume == "" {
		options.Resume = offerToResume(task.Unfinished(c.Context, b, options.Checkout.Root), options)
	}
	result, err := task.Run(c.Context, b, options)
	if result == nil {
		return adviseOnSandbox(err)
	}
	sayHowItEnded(result, options.Args[0])
	return taskExit(result, err)
}

func runOptions(c *cli.Context) (task.Options, error) {
	o := task.Options{
		Args: c.Args().Slice(), Resume: c.String("resume"),
		Scope:  facts.Scope{Branches: c.StringSlice("branch"), Paths: c.StringSlice("path")},
		Atomic: c.Bool("atomic"), InPlace: c.Bool("in-place"), Staged: c.Bool("staged"), Review: c.Bool("review"),
		Attended: isTerminal(os.Stdin) && isTerminal(os.Stdout),
		Say:      say,
	}
	if c.Args().First() == "" {
		return o, usagef(c, "run needs a command, as in: git escrow run -- claude")
	}
	if c.IsSet("resume") && o.Resume == "" {
		return o, usagef(c, "--resume needs a task's id")
	}
	home, err := config.FindHome()
	if err != nil {
		return o, err
	}
	if o.Profile, err = profile.Load(home, cmp.Or(c.String("profile"), c.Args().First())); err != nil {
		return o, err
	} else if o.Profile == nil && c.IsSet("profile") {
		return o, usagef(c, "there is no profile %q, only %s; add one as a TOML file in %s",
			c.String("profile"), strings.Join(profile.Names(home), ", "), profile.Dir(home))
	}
	for _, pair := range [][2]string{{"no-sandbox", "review"}, {"in-place", "review"}, {"in-place", "atomic"}, {"in-place", "staged"}, {"no-sandbox", "staged"}} {
		if c.Bool(pair[0]) && c.Bool(pair[1]) {
			return o, usagef(c, "--%s writes files at once, so --%s could not hold them; choose one", pair[0], pair[1])
		}
	}
	_, branchErr := glob.Names(o.Scope.Branches)
	_, err = glob.Paths(o.Scope.Paths)
	if err := errors.Join(branchErr, err); err != nil {
		return o, usagef(c, "%v", err)
	}
	o.Grants, err = grantsFrom(c)
	return o, err
}

func adviseOnSandbox(err error) error {
	if missing := new(sandbox.UnavailableError); errors.As(err, &missing) {
		say("there is no sandbox, so nothing was run: %v", missing.Cause)
		say("%s", missing.Remedy)
		return errors.New("\"git escrow run --no-sandbox\" works without one: pushes are judged, but the command keeps your credentials")
	} else if errors.Is(err, sandbox.ErrLeaks) {
		return fmt.Errorf("%w; so nothing was run. Check what you have granted, and run \"git escrow doctor\"", err)
	}
	return err
}

// offerToResume names the checkout's unfinished tasks. It returns the id of the
// latest if a person wants to go on with that.
func offerToResume(tasks []*ledger.Task, o task.Options) string {
	const most = 3
	if len(tasks) == 0 {
		return ""
	}
	if len(tasks) > most {
		say("this checkout has %d unfinished tasks, of which these are the latest", len(tasks))
	}
	for _, t := range tasks[max(0, len(tasks)-most):] {
		say("task %s (%s, %s) is unfinished, and its changes are not in the checkout; go on with it by --resume %[1]s",
			t.ID[:8], text.Line(t.Command), t.StartedAt.Local().Format(time.DateTime))
	}
	ownTerms := o.Atomic || o.InPlace || o.Staged || o.Review || len(o.Scope.Branches)+len(o.Scope.Paths) > 0
	if ownTerms || !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return ""
	}
	latest := tasks[len(tasks)-1].ID
	fmt.Fprintf(os.Stderr, "Resume %s now? [y/N] ", latest[:8])
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return ""
	}
	return latest
}

// sayKept names a task whose work would otherwise seem not to exist.
func sayKept(ctx context.Context, b *boundary.Boundary, t *ledger.Task) {
	why := "ended with changes that were denied or could not be staged, and they are kept"
	if t.EndedAt.IsZero() {
		why = "was cut off, and its changes are kept unjudged"
	}
	say("task %s %s; discard it, or in %q run: git escrow run --resume %[1]s -- %[4]s",
		t.ID[:8], why, overlay.RootOf(ctx, b.Home(), t), text.Line(t.Command))
}

func sayHowItEnded(result *task.Result, command string) {
	id := result.Task.ID[:8]
	for _, r := range result.Closing {
		switch {
		case result.Task.Atomic:
			sayPartOfUnit(r)
		case r.State != ledger.Released:
			say("%s", strings.TrimPrefix(strings.Join(display.Explain(r, placeOfFiles(r)), "\n"), "escrow: "))
		}
	}
	explained := !result.Task.Atomic && !slices.ContainsFunc(result.Waiting, func(r *ledger.Record) bool { return r.Kind != facts.KindFiles })
	if n := len(result.Waiting); n > 0 && !explained {
		next := "see \"git escrow status\", then \"git escrow approve %[1]s\" or \"git escrow discard %[1]s\""
		if result.Task.Atomic && result.Status != 0 {
			say("the command failed, so nothing that it staged was released")
		} else if result.Task.Atomic && slices.ContainsFunc(result.Closing, func(r *ledger.Record) bool { return !r.IsOpen() && r.State != ledger.Released }) {
			next = "it lands whole or not at all, so mend what stopped it by resuming, or discard that one action and run \"git escrow approve %[1]s\""
		}
		say("task %s left %s waiting: "+next, id, text.Count(n, "action"))
	}
	if result.Resumable {
		say("to go on with the task: git escrow run --resume %s -- %s", id, text.Line(command))
	}
}

func placeOfFiles(r *ledger.Record) string {
	if r.Door == profile.DoorName {
		return string(r.Target)
	}
	return "the checkout"
}

// sayPartOfUnit says what became of one action of an atomic task.
func sayPartOfUnit(r *ledger.Record) {
	line := fmt.Sprintf("%s %s: %s", r.State, r.Short(), display.What(r))
	if r.Reason != "" && r.State != ledger.Held {
		line += ": " + text.Line(r.Reason)
	}
	for _, finding := range r.Findings {
		if r.State != ledger.Released {
			line += "\n  " + finding.String()
		}
	}
	say("%s", line)
}

// taskExit gives the exit status of a task whose command has run.
func taskExit(result *task.Result, err error) error {
	closedAs := func(states ...ledger.State) bool {
		return slices.ContainsFunc(result.Closing, func(r *ledger.Record) bool { return slices.Contains(states, r.State) })
	}
	switch {
	case result.Status != 0:
		return exitError{status: result.Status, err: err}
	case err != nil, slices.ContainsFunc(result.Closing, func(r *ledger.Record) bool { return r.Error != "" }):
		return exitError{status: exitFailed, err: err}
	case closedAs(ledger.Denied):
		return exitFor(facts.Deny)
	case closedAs(ledger.Failed, ledger.Unknown, ledger.Stale, ledger.Admitted):
		return exitError{status: exitFailed}
	case len(result.Waiting) > 0:
		return exitFor(facts.Hold)
	}
	return nil
}
