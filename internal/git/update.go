package git

import (
	"context"
	"fmt"
	"io"
	"strings"
)

// A RefUpdate moves a ref from Old to New. An empty id means "does not exist".
type RefUpdate struct{ Ref, Old, New string }

// UpdateRefs applies all updates or none. Each ref must be at its Old.
func (r *Repo) UpdateRefs(ctx context.Context, updates ...RefUpdate) error {
	return r.updateRefs(ctx, strings.NewReader(updateScript(updates)))
}

func (r *Repo) updateRefs(ctx context.Context, script io.Reader) error {
	c := r.git("update-ref", "--no-deref", "-z", "--stdin")
	c.stdin = script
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

// An Updater is UpdateRefs whose first git starts while the caller works the
// updates out. It is for one goroutine at a time, and must be closed.
type Updater struct {
	repo   *Repo
	ctx    context.Context
	script io.WriteCloser // nil once that git has been used
	ended  chan error
}

// Updater starts the git.
func (r *Repo) Updater(ctx context.Context) *Updater {
	read, write := io.Pipe()
	u := &Updater{repo: r, ctx: ctx, script: write, ended: make(chan error, 1)}
	go func() {
		u.ended <- r.updateRefs(ctx, read)
		_ = read.Close() // in case git never started
	}()
	return u
}

// Update is UpdateRefs.
func (u *Updater) Update(updates ...RefUpdate) error {
	if u.script == nil {
		return u.repo.UpdateRefs(u.ctx, updates...)
	}
	_, _ = io.WriteString(u.script, updateScript(updates)) // git says why it did not take it
	_, u.script = u.script.Close(), nil
	return <-u.ended
}

// Close ends a git that was given nothing to do.
func (u *Updater) Close() {
	if u.script != nil {
		_ = u.Update()
	}
}
