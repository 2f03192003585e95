package overlay

import (
	"context"
	"io"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/overlay/internal/gitstate"
	"example.com/git-escrow/overlay/internal/journal"
	"example.com/git-escrow/overlay/internal/pool"
)

// Export runs inside a sandbox, and answers the request on in with the task's git state.
func Export(ctx context.Context, in io.Reader, out io.Writer) error {
	return gitstate.Export(ctx, in, out)
}

// Import runs inside a sandbox, and makes the user's moves that in asks for.
func Import(ctx context.Context, in io.Reader) error { return gitstate.Import(ctx, in) }

// Recover finishes or takes back each change to a checkout that was interrupted.
func Recover(ctx context.Context, home config.Home) error { return journal.Recover(ctx, home) }

// Unfinished reports whether a task has a workspace to resume.
func Unfinished(home config.Home, task string) bool { return pool.Unfinished(home, task) }

// Discard drops what a task has in its workspace.
func Discard(home config.Home, task string) error { return pool.Discard(home, task) }

// Sweep frees the space that no task needs, and counts the workspaces and scratch folders among it.
func Sweep(ctx context.Context, home config.Home, dryRun bool) pool.Swept {
	return pool.Sweep(ctx, home, dryRun)
}
