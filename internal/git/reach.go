package git

import (
	"context"
	"fmt"
	"strings"
)

// Covered reports whether every commit that tip reaches is reached by one of
// the others, of which there may be any number.
func (r *Repo) Covered(ctx context.Context, tip string, others []string) (bool, error) {
	for _, id := range append([]string{tip}, others...) {
		if !IsID(id) {
			return false, fmt.Errorf("not an object id: %q", id)
		}
	}
	c := r.git("rev-list", "--max-count=1", "--stdin")
	c.stdin = strings.NewReader(strings.Join(append([]string{tip}, others...), "\n^") + "\n")
	out, err := c.output(ctx)
	return err == nil && len(out) == 0, err
}
