package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/lineage"
	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/profile"
	"example.com/git-escrow/internal/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay"
)

// A confinement is a run with a sandbox.
type confinement struct {
	*run
	base      view // what every sandbox of the task holds
	inside    view // what the command's holds
	workspace *overlay.Workspace
	tracker   *lineage.Tracker
	proxy     *outbox.Proxy
	visit     *profile.Visit // nil without a profile
	hangUp    func()         // stops the shadow remotes
	closeView func()         // lets go of the mounted checkout
}

// confined runs the command in the sandbox.
func (r *run) confined(ctx context.Context) (*Result, error) {
	c := &confinement{run: r}
	status, err := 0, c.prepare(ctx)
	if err == nil {
		status, err = c.command(ctx)
	}
	if err != nil && status == 0 { // the command never ran
		c.abandon(ctx)
		return nil, errors.Join(err, r.markEnded(ctx))
	}
	closing, failure := c.end(ctx, status)
	c.workspace.Close() // which drops an overlay that holds nothing
	return r.finish(ctx, status, closing, errors.Join(err, failure))
}

// abandon removes what was made for a command that could not start.
func (c *confinement) abandon(ctx context.Context) {
	c.Box.Close()
	if c.proxy != nil {
		_ = c.proxy.Close(ctx)
	}
	if c.workspace != nil && c.Resume == "" {
		c.workspace.Close()
		_ = overlay.Discard(c.Boundary.Home(), c.task.ID) // it holds nothing
	}
}

// prepare builds the sandbox and connects it. The command may start after it.
func (c *confinement) prepare(ctx context.Context) (err error) {
	settings := c.Boundary.Settings()
	survey := sync.OnceValues(func() (*lineage.Files, error) { return lineage.Survey(ctx, c.Checkout.Root, settings.Lineage) })
	go func() { _, _ = survey() }()
	door, err := overlay.DoorOf(c.Boundary)
	if err != nil {
		return err
	}
	if c.workspace, err = overlay.Open(ctx, door, c.task, c.Checkout.Checkout); err != nil {
		return err
	}
	c.atEnd(c.workspace.Close)
	if c.tracker, err = lineage.Open(ctx, c.Boundary.Ledger(), c.task.ID); err != nil {
		return err
	}
	if c.base, err = c.baseView(); err != nil {
		return err
	}
	c.inside = view{env: c.base.env}
	c.inside.Add(c.base.Spec)
	c.inside.Files = append(c.inside.Files, gitShim(c.remotes)...)
	if err := c.furnish(); err != nil {
		return err
	}
	if err := c.connect(); err != nil {
		return err
	}
	files, err := survey()
	if err != nil {
		return err
	}
	covers := nestedSettings(c.Checkout.Root, files.GitDirs)
	for _, path := range files.Hidden {
		covers = append(covers, sandbox.File{Path: filepath.Join(c.Checkout.Root, path)})
	}
	c.inside.Files, c.base.Files = append(c.inside.Files, covers...), append(c.base.Files, covers...)
	mounts, err := c.build(c.Box, c.inside.Spec)
	if err != nil {
		return err
	}
	return c.watch(ctx, files, mounts)
}

// furnish adds the caches, the agent's state and the user's variables.
func (c *confinement) furnish() error {
	scratch, err := c.newScratch()
	if err != nil {
		return err
	}
	caches, err := sandbox.Caches(userHome(), c.Checkout.Root, scratch, append(sandbox.Installable(userHome(), c.base.toolchains), c.grants.Caches...))
	if err != nil {
		return err
	}
	c.inside.Add(caches)
	var variables []string
	if c.Profile != nil {
		folder := filepath.Join(scratch, "profile")
		if err := os.Mkdir(folder, 0o700); err != nil {
			return err
		}
		if c.visit, err = c.Profile.Enter(userHome(), c.Checkout.folder, folder); err != nil {
			return err
		}
		c.atEnd(c.visit.Close)
		c.inside.Add(c.visit.Spec)
		variables, c.inside.env = c.visit.Variables, slices.Concat(c.inside.env, c.visit.Env)
	}
	c.inside.env = sandbox.Override(c.userVariables(variables), c.inside.env...)
	c.inside.env = sandbox.Override(c.inside.env, "PWD="+c.Checkout.folder, idVariable+"="+c.task.ID)
	return nil
}

// build makes a sandbox of spec and the checkout, and returns the checkout's mounts.
func (c *confinement) build(box *sandbox.Box, spec sandbox.Spec) ([]sandbox.Mount, error) {
	mounts, err := c.workspace.Mounts()
	if err != nil {
		return nil, err
	}
	spec.Mounts = slices.Concat(spec.Mounts, mounts)
	return mounts, box.Build(spec)
}

// watch has lineage follow the checkout as the command will see it.
func (c *confinement) watch(ctx context.Context, files *lineage.Files, mounts []sandbox.Mount) error {
	checkout, err := c.Box.Open(c.Checkout.Root)
	if err != nil {
		return err
	}
	c.closeView = sync.OnceFunc(func() { _ = checkout.Close() })
	c.atEnd(c.closeView)
	for _, m := range mounts {
		if m.Kind == sandbox.Overlay && m.Target == c.Checkout.Root {
			c.tracker.WritesIn(m.Upper)
		}
	}
	return c.tracker.Watch(ctx, files, fmt.Sprintf("/proc/self/fd/%d", checkout.Fd()))
}

// command runs the user's command. With an error, the status is 0 only if it never ran.
func (c *confinement) command(ctx context.Context) (int, error) {
	if c.task.InPlace {
		c.Say("in place: file changes reach the checkout at once and unjudged; pushes and requests are still judged")
	}
	if c.signer().enabled() {
		c.Say("commits are signed outside the sandbox, with your key; tags are not")
	}
	defer sandbox.Attend(func(signal syscall.Signal) { _ = c.Box.Signal(signal) })()
	status, err := c.Box.Run(ctx, sandbox.Command{
		Args: c.Args, Env: c.inside.env, Dir: c.Checkout.folder, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
	})
	switch {
	case errors.Is(err, sandbox.ErrEnded):
		return 128 + int(syscall.SIGKILL), err
	case errors.Is(err, sandbox.ErrNotFound), errors.Is(err, os.ErrNotExist):
		return 0, fmt.Errorf("%q, or what runs it, is not in the sandbox; put its folder on PATH, or under sandbox.read in %s", c.Args[0], c.Boundary.Home().File())
	case err != nil:
		return 0, fmt.Errorf("cannot start %q: %w", c.Args[0], err)
	}
	return status, nil
}

// end proposes what the command has left. Order matters: every effect on its way
// ends and every label is on record before the files are judged.
func (c *confinement) end(ctx context.Context, status int) (closing []*ledger.Record, err error) {
	c.hangUp()
	err = errors.Join(c.Remotes.Drain(ctx), c.proxy.Close(ctx), c.tracker.Close(ctx))
	c.closeView()
	c.Box.Kill()
	c.sayAll(c.proxy.Notices())
	settings, settingsErr := c.leaveProfile(ctx)
	if settings != nil {
		closing = append(closing, settings)
	}
	if err == nil {
		err = c.workspace.Collect(ctx, c.export)
	}
	if err != nil {
		return closing, errors.Join(err, settingsErr)
	}
	files, err := c.workspace.Propose(ctx, overlay.Ending{Actor: c.actor, Failed: status != 0, Group: c.group(), Known: c.tracker.Known()})
	if files != nil {
		closing = append(closing, files)
	}
	c.sayAll(c.workspace.Notes())
	return closing, errors.Join(err, settingsErr)
}

func (c *confinement) sayAll(lines []string) {
	for _, line := range lines {
		c.Say("%s", line)
	}
}

// leaveProfile proposes the changes to the agent's own settings, if there are any.
func (c *confinement) leaveProfile(ctx context.Context) (*ledger.Record, error) {
	if c.visit == nil {
		return nil, nil
	}
	changes, err := c.visit.Leave()
	if err != nil {
		c.Say("not all of the state of %s could be kept: %v", c.Profile.Name, err)
	}
	if changes == nil {
		return nil, nil
	}
	return profile.NewDoor(c.Boundary).Propose(ctx, c.actor, c.task.ID, c.group(), changes)
}

// export runs the overlay's export in a new sandbox with no way out, since git
// there obeys settings that the command may have written.
func (c *confinement) export(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	box, err := sandbox.Start()
	if err != nil {
		return err
	}
	defer box.Close()
	c.Box.Close() // an overlay must not be mounted twice at once
	spec := gitInside(c.Checkout.repositories[0], userHome(), nil)
	spec.Add(c.base.Spec)
	if _, err := c.build(box, spec); err != nil {
		return err
	}
	said := &shortText{}
	status, err := box.Run(ctx, sandbox.Command{
		Args: []string{ownProgram, "__export"}, Env: sandbox.Override(sandbox.Environment(nil), c.base.env...),
		Dir: c.Checkout.Root, Stdin: stdin, Stdout: stdout, Stderr: said,
	})
	if err == nil && status != 0 {
		reason := strings.TrimPrefix(strings.TrimSpace(string(*said)), "escrow: ")
		err = errors.New(text.Line(cmp.Or(reason, fmt.Sprintf("the export ended with status %d", status))))
	}
	return err
}

// shortText keeps the start of what is written to it.
type shortText []byte

func (s *shortText) Write(p []byte) (int, error) {
	*s = append(*s, p[:min(len(p), 2000-len(*s))]...)
	return len(p), nil
}
