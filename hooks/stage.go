package hooks

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"example.com/git-escrow/internal/boundary"
)

// keepObjects packs into the object folder dest all of a push that the default
// branch lacks. So it outlasts git's refusal of the push, and the deletion of a
// branch that it builds on.
func (p *push) keepObjects(ctx context.Context, dest string) error {
	var tips []string
	for _, u := range p.updates {
		tips = append(tips, u.Old, u.New)
	}
	packs := filepath.Join(dest, "pack")
	err := os.MkdirAll(packs, 0o700)
	if err == nil {
		err = p.quarantined().WithObjects(dest).PackInto(ctx, packs, present(tips...), present(p.refs.Tips[p.defaultRef("")]))
	}
	if err != nil {
		return fmt.Errorf("cannot keep the pushed objects in the state folder: %w", err)
	}
	return nil
}

// present leaves out the ids that stand for no object.
func present(ids ...string) []string {
	return slices.DeleteFunc(ids, func(id string) bool { return id == "" })
}

// prunedBase explains a stage whose default branch was rewritten, and the old commits removed.
const prunedBase = "the history that it builds on has been removed from the repository, so only its pusher has all of it"

var errPrunedBase = fmt.Errorf("%w: %s", boundary.ErrStale, prunedBase)
