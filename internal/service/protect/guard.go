// Package protect sets up the guard on a repository's merges, and confirms that it is there.
package protect

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"example.com/git-escrow/hooks"
	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/text"
)

// Guard returns what confirms the guard of a real remote. It asks each time.
func Guard(b *boundary.Boundary) func(ctx context.Context, repo string, of boundary.Deferral) error {
	return func(ctx context.Context, repo string, of boundary.Deferral) error {
		entry := b.Settings().ProtectedRepo(repo)
		switch {
		case filepath.IsAbs(repo):
			return hooks.ConfirmGuard(ctx, repo)
		case entry == nil:
			return fmt.Errorf("nothing is known to guard the merges of %s; \"git escrow protect\" sets that up", text.Line(repo))
		case len(of.Protected) > 0:
			return errors.New("the check on pull requests guards only the default branch, and protected_branches names more")
		}
		return forge.Confirm(ctx, *entry, b.Settings().Forge, of.Branch, forge.Merges, forge.Tags)
	}
}
