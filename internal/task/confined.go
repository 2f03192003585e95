package task

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/task/profile"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
	"example.com/git-escrow/overlay"
)

// A confinement is a run with a sandbox.
type confinement struct {
	*run
	base      view // what every sandbox of the task holds
	inside    view // what the command's holds
	workspace *overlay.Workspace
	live      *overlay.Live // nil for a staged task
	tracker   *lineage.Tracker
	proxy     *outbox.Proxy
	agent     *profile.Session // nil without a profile
	hangUp    func()           // stops the shadow remotes
	crossings *crossings
	adviser   *adviser
	withheld  []string // the user's settings that are left out
	scratch   string   // a folder that lasts for this run
	caches    *toolenv.Caches
	mounts    []sandbox.Mount // as the sandbox was built
	closeView func()          // lets go of the mounted checkout
}

// confined runs the command in the sandbox.
func (r *run) confined(ctx context.Context) (*Result, error) {
	c := &confinement{run: r, crossings: &crossings{box: r.Box, sockets: map[string]bool{}}}
	status, err := 0, c.prepare(ctx)
	if err == nil {
		status, err = c.command(ctx)
	}
	if err != nil && status == 0 { // the command never ran
		c.abandon(ctx)
		return nil, errors.Join(err, r.markEnded(ctx, nil))
	}
	closing, failure := c.end(ctx, status)
	if failure == nil {
		c.keepCaches(closing)
	}
	c.workspace.Close() // which gives up a copy that holds nothing
	defer c.markLeftovers(ctx)
	return r.finish(ctx, status, closing, errors.Join(err, failure))
}

// abandon removes what was made for a command that could not start.
func (c *confinement) abandon(ctx context.Context) {
	if c.Box.Close(); c.live != nil {
		c.live.Stop()
	}
	if c.proxy != nil {
		_ = c.proxy.Close(ctx)
	}
	c.keepCaches(nil)
	if c.workspace != nil && c.Resume == "" {
		c.workspace.Close()
		_ = overlay.Discard(c.Boundary.Home(), c.task.ID) // it holds nothing
	}
}

// prepare builds the sandbox and connects it. The command may start after it.
func (c *confinement) prepare(ctx context.Context) (err error) {
	door, err := overlay.DoorOf(c.Boundary)
	if err != nil {
		return err
	}
	if c.workspace, err = overlay.Open(ctx, door, c.task, c.Checkout.Checkout, overlay.Options{Home: userHome(), Settings: c.Checkout.repositories[0].settings, Say: c.Say, LetIn: c.letsIn, NoMounts: !c.Box.Mounts()}); err != nil {
		return err
	}
	c.atEnd(c.workspace.Close)
	if c.tracker, err = lineage.Open(ctx, c.Boundary.Store(), c.task.ID); err != nil {
		return err
	}
	if c.base, err = c.baseView(ctx); err != nil {
		return err
	}
	c.inside = view{env: c.base.env}
	c.inside.Add(c.base.Spec)
	c.inside.Files = append(c.inside.Files, gitShim(c.remotes)...)
	if err := c.furnish(ctx); err != nil {
		return err
	}
	if err := c.advise(); err != nil {
		return err
	}
	if err := c.connect(ctx); err != nil {
		return err
	}
	files, err := lineage.Survey(ctx, c.Checkout.Root, c.workspace.List, c.Boundary.Settings().Lineage)
	if err != nil {
		return err
	}
	if err := c.standIn(ctx, files); err != nil {
		return err
	}
	if err := c.tracker.Inherit(ctx, files, c.Checkout.Checkout); err != nil {
		return err
	}
	covers := nestedSettings(c.Checkout.Root, files.GitDirs)
	for _, path := range files.Hidden {
		covers = append(covers, sandbox.File{Path: filepath.Join(c.Checkout.Root, path)})
	}
	c.inside.Files, c.base.Files = append(c.inside.Files, covers...), append(c.base.Files, covers...)
	spec, err := c.workspace.Mounts(ctx, c.inside.Spec)
	if err != nil {
		return err
	}
	c.mounts = spec.Mounts
	if err := c.Box.Build(spec); err != nil {
		return err
	}
	c.adviseAtStart()
	c.takeGrants()
	return c.watch(ctx, files)
}

// furnish adds the caches, the agent's state and the user's variables.
func (c *confinement) furnish(ctx context.Context) error {
	scratch, err := c.newScratch()
	if err != nil {
		return err
	}
	c.scratch = scratch
	if err := c.mountCaches(scratch); err != nil {
		return err
	}
	settings, withheld := toolenv.ToolSettings(userHome(), c.Checkout.Root, c.grants.Read)
	c.inside.Add(settings)
	c.withheld = withheld
	if err := c.enterProfile(ctx, scratch); err != nil {
		return err
	}
	c.inside.env = toolenv.Override(c.userVariables(), c.inside.env...)
	c.inside.env = toolenv.Override(c.inside.env, "PWD="+c.followLink(), idVariable+"="+c.task.ID)
	return nil
}

// watch has lineage follow the checkout as the command will see it.
func (c *confinement) watch(ctx context.Context, files *lineage.Files) error {
	if !c.Box.Mounts() {
		c.closeView = func() {}
		return c.tracker.Watch(ctx, files, c.workspace.Root())
	}
	checkout, err := c.Box.Open(c.Checkout.Root)
	if err != nil {
		return err
	}
	c.closeView = sync.OnceFunc(func() { _ = checkout.Close() })
	c.atEnd(c.closeView)
	return c.tracker.Watch(ctx, files, fmt.Sprintf("/proc/self/fd/%d", checkout.Fd()))
}

// command runs the user's command. With an error, the status is 0 only if it never ran.
func (c *confinement) command(ctx context.Context) (int, error) {
	if c.task.InPlace {
		c.live = c.workspace.GoLive(ctx, c.actor, c.runInside, c.tracker)
	}
	if c.Attended && !c.Box.Mounts() {
		c.Say("the sandbox is %s, so the task has its copy of the checkout at %s, and $TMPDIR in the place of /tmp", c.Box.Name(), c.workspace.Root())
	}
	if c.Checkout.repositories[0].settings.on("commit.gpgsign") {
		c.Say("commits are signed outside the sandbox, with your key; tags are not")
	}
	args := c.Args
	if !c.Box.Mounts() {
		args = c.Profile.WithDefaults(args)
	}
	status, err := c.attend(ctx, sandbox.Command{Args: args, Env: c.inside.env, Dir: c.Checkout.folder})
	switch {
	case errors.Is(err, sandbox.ErrEnded):
		return 128 + int(syscall.SIGKILL), err
	case err != nil && c.Resume != "" && !c.hasFolder():
		return 0, fmt.Errorf("task %.8s has removed the folder %q; resume it from the top of the checkout", c.task.ID, c.Checkout.folder)
	case errors.Is(err, sandbox.ErrNotFound), errors.Is(err, os.ErrNotExist), errors.Is(err, os.ErrPermission) && !c.Box.Mounts() && isExecutable(c.program):
		return 0, fmt.Errorf("%q, or what runs it, is not in the sandbox; put its folder on PATH, or run \"git escrow allow --read FOLDER\"", c.Args[0])
	case err != nil:
		return 0, fmt.Errorf("cannot start %q: %w", c.Args[0], err)
	}
	c.adviser.after(ctx, Ending{Command: strings.Join(c.Args, " "), Dir: c.Checkout.folder, Failed: status != 0 && status != 128+int(syscall.SIGINT)})
	return status, nil
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// hasFolder reports whether the task's view may have the folder that the command starts in.
func (c *confinement) hasFolder() bool {
	folder, err := c.Box.Open(c.Checkout.folder + "/")
	if err == nil {
		_ = folder.Close()
	}
	return !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}
