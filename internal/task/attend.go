package task

import (
	"context"
	"os"
	"slices"
	"strings"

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
	return terminal.Run(ctx, c.Box, command, terminal.Options{
		Prompt: asking.Run, Holds: c.holds, Outdated: func(words string) bool { return c.tellsOfPastHold(ctx, words) },
	})
}

// tellsOfPastHold reports whether words ask for the approval of an action that no longer waits.
func (r *run) tellsOfPastHold(ctx context.Context, words string) bool {
	// If the ledger cannot be read, the words are printed.
	past, _ := r.Boundary.Ledger().Records(ctx, ledger.Filter{Task: r.task.ID, States: []ledger.State{ledger.Released, ledger.Discarded, ledger.Stale}})
	return slices.ContainsFunc(past, func(record *ledger.Record) bool { return strings.Contains(words, "git escrow approve "+record.Short()) })
}
