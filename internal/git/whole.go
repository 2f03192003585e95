package git

import (
	"context"
	"fmt"
	"io"
	"strings"
)

// Whole reports whether the repository has the objects, and all that they lead
// to. It takes on trust what its refs lead to. Empty ids are ignored.
func (r *Repo) Whole(ctx context.Context, ids ...string) (bool, error) {
	var revisions strings.Builder
	for _, id := range ids {
		if IsID(id) {
			revisions.WriteString(id + "\n")
		} else if id != "" {
			return false, fmt.Errorf("not an object id: %q", id)
		}
	}
	c := r.git("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
	c.stdin, c.stdout = strings.NewReader(revisions.String()), io.Discard
	err := c.run(ctx)
	if gitSaid(err, "bad object", "Could not read", "missing blob", "bad tree object", "unable to read") {
		return false, nil
	}
	return err == nil, err
}
