package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/queue"
	"example.com/git-escrow/internal/task"
	"example.com/git-escrow/policies"
)

// worksInside lists the commands that a task can use, besides escrow's own hidden ones.
var worksInside = []string{"status", "check", "help"}

// refuseInside makes every other command say why it does not work in a task.
// That is a courtesy: what stops them is that escrow's state is out of reach.
func refuseInside(commands []*cli.Command) {
	if task.Inside() == nil {
		return
	}
	for _, command := range commands {
		if !command.Hidden && !slices.Contains(worksInside, command.Name) {
			command.Before = func(*cli.Context) error {
				return fmt.Errorf("%q is for a person, outside the task; in here, \"git escrow status\" and \"git escrow check\" work", "git escrow "+command.Name)
			}
		}
	}
}

// statusInside is status for the task's own actions.
func statusInside(c *cli.Context, supervisor *task.Supervisor) error {
	records, err := supervisor.Records(c.Context)
	if err != nil {
		return err
	}
	lines, _ := supervisor.Advice(c.Context) // a task with no sandbox has none
	defer sayEach(lines)
	var items []queue.Item
	for _, r := range records {
		if r.IsOpen() || c.Bool("all") {
			items = append(items, queue.Item{Record: r})
		}
	}
	return printStatus(c, items)
}

type evaluator func(context.Context, *facts.Input) (facts.Decision, error)

// evaluatorFor returns what judges for check. A task cannot read the operator's
// policy, so it asks the escrow that runs it.
func evaluatorFor(policy *policies.Policy, repoPolicy map[string][]byte) evaluator {
	supervisor := task.Inside()
	if supervisor == nil {
		return policy.With(repoPolicy).Evaluate
	}
	return func(ctx context.Context, input *facts.Input) (facts.Decision, error) {
		return supervisor.Judge(ctx, input, repoPolicy)
	}
}

// insideCommands are those that escrow's own scripts call in a task.
func insideCommands() []*cli.Command {
	return []*cli.Command{
		{Name: "__sign", Hidden: true, SkipFlagParsing: true, Action: signOutside},
		{Name: "__advise", Hidden: true, SkipFlagParsing: true, Action: adviseAgent},
	}
}

// adviseAgent takes a shell's exit status and its command. It adds nothing of its own to a failure.
func adviseAgent(c *cli.Context) error {
	if supervisor := task.Inside(); supervisor != nil {
		dir, _ := task.Absolute(".")
		lines, _ := supervisor.AdviceAfter(c.Context, task.Ending{Command: c.Args().Get(1), Dir: dir, Failed: c.Args().First() != "0"})
		sayEach(lines)
	}
	return nil
}

func sayEach(lines []string) {
	for _, line := range lines {
		say("%s", line)
	}
}

// signOutside stands in for gpg inside a task.
func signOutside(c *cli.Context) error {
	supervisor := task.Inside()
	if supervisor == nil || !slices.Contains(c.Args().Slice(), "-bsau") {
		return errors.New("a task can have its commits signed, and cannot check signatures")
	}
	object, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	signature, err := supervisor.Sign(c.Context, c.Args().Get(c.NArg()-1), object)
	if err != nil {
		// Git keeps to itself what its signing program says.
		if gits, openErr := os.OpenFile(fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), os.O_WRONLY|os.O_APPEND, 0); openErr == nil {
			os.Stderr = gits
		}
		return err
	}
	fmt.Fprint(os.Stderr, "\n[GNUPG:] SIG_CREATED \n") // what git takes for success
	_, err = os.Stdout.Write(signature)
	return err
}
