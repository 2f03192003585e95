package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
)

// end proposes what the command has left. Order matters: every effect on its way
// ends and every label is on record before the files are judged.
func (c *confinement) end(ctx context.Context, status int) (closing []*ledger.Record, err error) {
	if c.hangUp(); c.live != nil {
		c.live.Stop()
	}
	err = errors.Join(c.Remotes.Drain(ctx), c.proxy.Close(ctx), c.tracker.Close(ctx))
	c.closeView()
	c.Box.Kill()
	c.sayAll(c.proxy.Notices())
	closing, settingsErr := c.leaveProfile(ctx)
	if err == nil && c.live != nil {
		err = c.live.Flush(ctx)
	}
	if err == nil {
		err = c.workspace.Collect(ctx, c.runInside)
	}
	if err != nil {
		return closing, errors.Join(err, settingsErr)
	}
	files, err := c.workspace.Propose(ctx, overlay.Ending{Actor: c.actor, Failed: status != 0, Group: c.group(), Known: c.tracker.Known()})
	closing = append(closing, files...)
	c.sayAll(c.workspace.Notes())
	return closing, errors.Join(err, settingsErr)
}

func (c *confinement) sayAll(lines []string) {
	for _, line := range lines {
		c.Say("%s", line)
	}
}

// runInside is an overlay.Inside. It takes a sandbox since git there obeys settings that the command may have written.
func (c *confinement) runInside(ctx context.Context, command string, mounts overlay.Mounter, stdin io.Reader, stdout io.Writer) error {
	box, err := c.Box.Another()
	if err != nil {
		return err
	}
	defer box.Close()
	spec := gitInside(c.Checkout.repositories[0], userHome(), nil)
	spec.Add(c.base.Spec)
	if spec, err = mounts(ctx, spec); err != nil {
		return err
	}
	if err := box.Build(spec); err != nil {
		return err
	}
	said := &shortText{}
	status, err := box.Run(ctx, sandbox.Command{
		Args: []string{ownProgram, command}, Env: toolenv.Override(toolenv.Environment(nil), c.base.env...),
		Dir: c.Checkout.Root, Stdin: stdin, Stdout: stdout, Stderr: said,
	})
	if err == nil && status != 0 {
		reason := strings.TrimPrefix(strings.TrimSpace(string(*said)), "escrow: ")
		err = errors.New(text.Line(cmp.Or(reason, fmt.Sprintf("%s ended with status %d", command, status))))
	}
	return err
}

// shortText keeps the start of what is written to it.
type shortText []byte

func (s *shortText) Write(p []byte) (int, error) {
	*s = append(*s, p[:min(len(p), 2000-len(*s))]...)
	return len(p), nil
}
