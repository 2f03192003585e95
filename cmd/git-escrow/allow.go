package main

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task"
)

// grantFlags open the sandbox, for one run or for a checkout.
func grantFlags() []cli.Flag {
	list := func(name, usage string) cli.Flag {
		return &cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true}
	}
	return []cli.Flag{
		list("env", "give the task your variable `NAME`, or all that match it as a glob"),
		list("read", "show the task the file or folder `PATH`, read-only"),
		list("sibling", "show the task another project's `FOLDER`, read-only and without its keys, .env files and .git"),
		list("socket", "let the task reach the Unix socket at `PATH`"),
		&cli.IntSliceFlag{Name: "host-port", Usage: "let the task reach `PORT` on this machine's loopback"},
		list("publish", "show the task's `PORT` on this machine's loopback; 8080:3000 shows its 3000 as 8080"),
	}
}

func grantsFrom(c *cli.Context) (config.Grants, error) {
	g := config.Grants{Env: c.StringSlice("env"), HostPorts: c.IntSlice("host-port")}
	var failure error
	for flag, paths := range map[string]*[]string{"read": &g.Read, "sibling": &g.Siblings, "socket": &g.Sockets} {
		for _, written := range c.StringSlice(flag) {
			if written == "" {
				return g, usagef(c, "--%s needs a path", flag)
			}
			path, err := task.Absolute(config.ExpandHome(written))
			*paths, failure = append(*paths, path), errors.Join(failure, err)
		}
	}
	for _, written := range c.StringSlice("publish") {
		var port config.Published
		failure = errors.Join(failure, port.UnmarshalText([]byte(written)))
		g.Publish = append(g.Publish, port)
	}
	if failure == nil {
		failure = g.Check()
	}
	if failure != nil {
		return g, usagef(c, "%v", failure)
	}
	return g, nil
}

func allowCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "allow",
		Usage: "let this checkout's tasks have a variable, a folder, a port or a socket",
		Description: "It is added to your config.toml. Ports and sockets also open at once for the tasks that are running.\n" +
			"Nothing that goes through a port or a socket is judged.",
		Flags:  slices.Concat(grantFlags(), []cli.Flag{&cli.StringFlag{Name: "task", Usage: "open ports and sockets only for the running `TASK`, and store nothing"}}),
		Action: withOpen(allow),
	}}
}

func allow(c *cli.Context, b *boundary.Boundary) error {
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	grants, err := grantsFrom(c)
	if err != nil {
		return err
	} else if len(grants.Settings()) == 0 {
		return usagef(c, "allow needs something to allow, as in: git escrow allow --host-port 5432")
	}
	if c.IsSet("task") {
		if err = task.AllowTask(c.Context, b, c.String("task"), grants); err == nil {
			say("that is open until the task's command ends")
		}
		return err
	}
	checkout, err := task.FindCheckout(c.Context)
	if err != nil {
		return err
	}
	return task.Allow(c.Context, b, checkout, grants, say)
}
