package task

import (
	"context"
	"net/netip"
	"path"
	"slices"

	"example.com/git-escrow/internal/outbox"
	"example.com/git-escrow/internal/outbox/registry"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/task/toolenv"
)

var anyPort = netip.AddrPortFrom(loopbacks[0], 0)

// connect gives the sandbox its ways out, all of which end in this process.
func (c *confinement) connect(ctx context.Context) error {
	// The fixed ports come first, so that no port picked at random takes one.
	if err := c.cross(); err != nil {
		return err
	}
	if err := c.connectOutbox(ctx); err != nil {
		return err
	}
	listener, err := c.Box.Listen(anyPort)
	if err != nil {
		return err
	}
	handler := c.handler(c.tracker)
	handler.Handle("GET "+advicePath, answer(c.adviser.all))
	handler.Handle("POST "+advicePath, answer(c.adviser.untold))
	c.hangUp = c.serve(listener, c.withNeighbours(handler))
	base := "http://" + listener.Addr().String()
	c.inside.Add(gitInside(c.Checkout.repositories[0], userHome(), append(routing(c.remotes, base, true), signOutside)))
	c.inside.env = append(c.inside.env, addressVariable+"="+base)
	return nil
}

func (c *confinement) connectOutbox(ctx context.Context) (err error) {
	session := outbox.Session{Actor: c.actor, Task: c.task.ID, Atomic: c.task.Atomic, Wait: c.Wait, Lineage: c.tracker, Prompted: c.notePrompt, InFiles: c.workspace.Secrets, Neighbours: c.neighbour}
	for _, real := range c.remotes {
		session.Remotes = append(session.Remotes, c.atForge(ctx, real))
	}
	for _, place := range c.grants.ModelHosts {
		session.Models = append(session.Models, place.String())
	}
	if c.agent != nil {
		session.Agent, session.MCP, session.StandIns = c.agent.Access, c.agent.Servers.Access, c.agent.Servers.StandIns
	}
	if c.proxy, err = outbox.NewDoor(c.Boundary).Proxy(session); err != nil {
		return err
	}
	for _, address := range c.proxy.Loopback() {
		// A host port with the same number is there already, and leads to the same place.
		if at, err := netip.ParseAddrPort(address); err == nil {
			if listener, err := c.Box.Listen(at); err == nil {
				go func() { _ = c.proxy.ServeDirect(listener, address) }()
			}
		}
	}
	listener, err := c.Box.Listen(anyPort)
	if err != nil {
		return err
	}
	go func() { _ = c.proxy.Serve(listener) }()
	files := c.proxy.Files()
	for name, content := range files {
		c.inside.Files = append(c.inside.Files, sandbox.File{Path: path.Join(ownFolder, name), Content: content})
	}
	for name, script := range c.proxy.Programs(ownFolder) {
		c.inside.Files = append(c.inside.Files, sandbox.File{Path: path.Join(ownFolder, name), Content: script, Mode: 0o755})
	}
	network, err := toolenv.Network{
		Proxy: netip.MustParseAddrPort(listener.Addr().String()), OwnRoots: files[outbox.ExtraFile], AllRoots: files[outbox.BundleFile],
		Home: userHome(), Folder: ownFolder, NoMounts: !c.Box.Mounts(),
	}.Setup()
	if err != nil {
		return err
	}
	c.inside.Add(network.Spec)
	env := slices.Concat(c.proxy.Env(listener.Addr().String(), ownFolder), network.Env)
	c.inside.env = toolenv.Override(c.inside.env, toolenv.AfterUsers(env, c.inside.env)...)
	if c.Box.Name() == sandbox.Seatbelt { // else Go asks the system's list of roots, which is out of reach
		c.inside.env = toolenv.Override(c.inside.env, "GODEBUG=x509sslcertoverrideplatform=1")
	}
	c.addLogins(c.proxy.Logins())
	c.addServerVariables()
	return nil
}

// addLogins gives the package managers their stand-ins. A variable that the operator lets in stays real.
func (c *confinement) addLogins(logins *registry.Logins) {
	c.inside.env = toolenv.Override(slices.Clone(logins.Variables), c.inside.env...)
	for name, lines := range logins.Files {
		file := sandbox.File{Path: path.Join(userHome(), name), Content: lines}
		if i := slices.IndexFunc(c.inside.Files, func(f sandbox.File) bool { return f.Path == file.Path }); i >= 0 {
			c.inside.Files[i].Content = slices.Concat(c.inside.Files[i].Content, []byte("\n"), lines)
		} else {
			c.inside.Files = append(c.inside.Files, file)
		}
	}
}
