package git

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
)

// DefaultBranch returns the default branch of a repository with that HEAD and
// those tips, for the judgement of an update of ref. A bare repository's HEAD often
// names a branch that nobody ever pushed. The one that people use then counts too.
func DefaultBranch(head string, tips map[string]string, ref string) string {
	if head != "" && (head == ref || tips[head] != "") {
		return head
	}
	for _, usual := range []string{"refs/heads/main", "refs/heads/master"} {
		if tips[usual] != "" {
			return usual
		}
	}
	return cmp.Or(head, "refs/heads/main")
}

// WentThrough reports whether a ref that is at now shows that an update of it
// took place: it is where the update puts it, or is a branch that has gone on from there.
func (r *Repo) WentThrough(ctx context.Context, u RefUpdate, now string) (bool, error) {
	if now == u.New || now == u.Old || now == "" || u.New == "" || !strings.HasPrefix(u.Ref, "refs/heads/") {
		return now == u.New, nil
	}
	objects := r.Objects(ctx)
	defer objects.Close()
	if _, err := objects.Stat(u.New); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	fork, err := r.ForkPoint(ctx, u.New, now)
	if err != nil || fork != u.New {
		return false, err
	}
	// After a rewind that never happened, the ref is past its target too.
	kept, err := r.ForkPoint(ctx, u.Old, u.New)
	return err == nil && kept != u.New, err
}
