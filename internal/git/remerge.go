package git

import (
	"context"
	"errors"
	"fmt"
)

// IsPlainMerge reports whether a merge's tree is what git makes of its parents
// by itself, with no conflict. It writes objects, so call it on a scratch view.
func (r *Repo) IsPlainMerge(ctx context.Context, merge Node) (bool, error) {
	if len(merge.Parents) < 2 {
		return false, nil
	}
	var tree string
	sofar := merge.Parents[0]
	for _, parent := range merge.Parents[1:] {
		var err error
		if tree, err = r.mergeTrees(ctx, sofar, parent); errors.Is(err, ErrOverlap) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		const nobody = "git-escrow <git-escrow@invalid> 0 +0000"
		step := fmt.Appendf(nil, "tree %s\nparent %s\nparent %s\nauthor %s\ncommitter %[4]s\n\n", tree, sofar, parent, nobody)
		if sofar, err = r.Writer(tree).Object("commit", step); err != nil {
			return false, err
		}
	}
	actual, err := r.Resolve(ctx, merge.ID+"^{tree}")
	return actual == tree, err
}
