package task

import (
	"context"
	"os"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/editor"
	"example.com/git-escrow/internal/task/prompt"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/terminal"
)

// noteHolds has the task's new holds announced. What an atomic task stages is not for deciding yet.
func (r *run) noteHolds() {
	r.holds = make(chan string, 16)
	var news prompt.News
	id, atomic := r.task.ID, r.task.Atomic
	r.Boundary.Watch(func(record ledger.Record) {
		if record.Task == id && !atomic && news.Is(&record) {
			select {
			case r.holds <- prompt.Notice(&record):
			default: // the bell has enough to ring for, or there is none
			}
		}
	})
}

// attend runs the command for whoever is at the other end: a person, an editor or a script.
func (c *confinement) attend(ctx context.Context, command sandbox.Command) (int, error) {
	if c.Editor != nil {
		relay, err := editor.Connect(c.Editor, editor.Ends{In: os.Stdin, Out: os.Stdout, Root: c.Checkout.Root, Workspace: c.workspace.Root(), Say: c.Say})
		if err != nil {
			return 0, err
		}
		defer relay.Close()
		command.Stdin, command.Stdout = relay.Stdin, relay.Stdout
	} else if terminal.Interactive() && !c.task.Atomic {
		c.Say("the bell rings when something is held; %s shows it, and lets you decide", terminal.PromptKey)
	}
	asking := prompt.Prompt{Boundary: c.Boundary, Answers: c.Answers, Task: c.task.ID}
	return terminal.Run(ctx, c.Box, command, terminal.Options{Prompt: asking.Run, Holds: c.holds})
}
