package git

import (
	"context"
	"fmt"
	"strings"
)

// A RefUpdate moves a ref from Old to New. An empty id means "does not exist".
type RefUpdate struct{ Ref, Old, New string }

// UpdateRefs applies all updates or none. Each ref must be at its Old.
func (r *Repo) UpdateRefs(ctx context.Context, updates ...RefUpdate) error {
	c := r.git("update-ref", "--no-deref", "-z", "--stdin")
	c.stdin = strings.NewReader(updateScript(updates))
	return c.run(ctx)
}

func updateScript(updates []RefUpdate) string {
	var script strings.Builder
	for _, u := range updates {
		switch {
		case u.Old == u.New:
			fmt.Fprintf(&script, "verify %s\x00%s\x00", u.Ref, u.Old)
		case u.New == "":
			fmt.Fprintf(&script, "delete %s\x00%s\x00", u.Ref, u.Old)
		case u.Old == "":
			fmt.Fprintf(&script, "create %s\x00%s\x00", u.Ref, u.New)
		default:
			fmt.Fprintf(&script, "update %s\x00%s\x00%s\x00", u.Ref, u.New, u.Old)
		}
	}
	return script.String()
}
