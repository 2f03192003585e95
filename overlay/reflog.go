package overlay

import (
	"context"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
)

// muteReflogs takes the words out of the reflog entries of a task with the secret label.
// Every commit opens the reflogs, so they cannot carry the label as other files do.
func (d *Door) muteReflogs(ctx context.Context, p *plan) error {
	task, err := d.boundary.Ledger().Task(ctx, p.stage.Task)
	if err != nil || !slices.Contains(task.Labels, facts.LabelSecret) {
		return err
	}
	for _, b := range p.repos {
		b.reflog = slices.Clone(b.reflog)
		for i, entry := range b.reflog {
			if !b.isSwitch(string(entry.Message)) {
				b.reflog[i].Message = "in a task that had read a secret"
			}
		}
	}
	return nil
}

// isSwitch reports whether a message only names two branches, as those do that "git switch -" goes by.
func (b *stagedRepo) isSwitch(message string) bool {
	isBranch := func(name string) bool {
		ref := "refs/heads/" + name
		return b.now[ref] != "" || slices.ContainsFunc(b.moves, func(m git.Move) bool { return string(m.Key) == ref })
	}
	branches, found := strings.CutPrefix(message, "checkout: moving from ")
	from, to, _ := strings.Cut(branches, " to ")
	return found && isBranch(from) && isBranch(to)
}
