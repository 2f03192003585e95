package task

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/task/profile"
	"example.com/git-escrow/internal/task/toolenv"
)

// enterProfile adds the agent's state and variables.
func (c *confinement) enterProfile(ctx context.Context, scratch string) (err error) {
	if c.Profile == nil {
		spec, err := profile.Plain(c.Checkout.Root)
		c.inside.Add(spec)
		return err
	}
	task := profile.Task{
		Home: userHome(), Root: c.Checkout.Root, Main: c.Checkout.Root, Folder: c.Checkout.folder,
		Scratch: filepath.Join(scratch, "profile"), ModelHosts: c.grants.ModelHosts, Notes: c.notes,
	}
	if filepath.Base(c.Checkout.CommonDir) == ".git" {
		task.Main = filepath.Dir(c.Checkout.CommonDir)
	}
	if !c.Box.Mounts() {
		task.Workspace = c.workspace.Root()
	}
	if err := os.Mkdir(task.Scratch, 0o700); err != nil {
		return err
	}
	if c.agent, err = profile.NewDoor(c.Boundary).Enter(ctx, c.Profile, task); err != nil {
		return err
	}
	c.atEnd(c.agent.Close)
	c.agent.Follow(c.tracker)
	c.inside.Add(c.agent.Spec)
	c.inside.env = slices.Concat(c.inside.env, c.agent.Env)
	return nil
}

// leaveProfile proposes the changes to the agent's own settings and memory.
func (c *confinement) leaveProfile(ctx context.Context) ([]*ledger.Record, error) {
	if c.agent == nil {
		return nil, nil
	}
	records, lost, err := c.agent.Leave(ctx, c.actor, c.task.ID, c.group())
	if lost != nil {
		c.Say("not all of the state of %s could be kept: %v", c.Profile.Name, lost)
	}
	return records, err
}

// addServerVariables adds those that the agent's MCP servers need. One that the task has keeps its value, unless that is gh's placeholder.
func (c *confinement) addServerVariables() {
	if c.agent == nil {
		return
	}
	for _, entry := range c.agent.Servers.Env {
		name, value, _ := strings.Cut(entry, "=")
		isCredential := slices.ContainsFunc(c.Boundary.Settings().Credentials, func(mapped config.Credential) bool { return mapped.Env == name })
		if had := proxy.Environment(c.inside.env).First(name); (had == "" || had == forgeapi.Placeholder) && (!isCredential || c.agent.Servers.StandIns.Find(value) != nil) {
			c.inside.env = toolenv.Override(c.inside.env, entry)
		}
	}
}
