package task

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/task/sandbox"
)

var loopbacks = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// A side is the loopback of the host or of a sandbox.
type side interface {
	Listen(netip.AddrPort) (net.Listener, error)
	Dial(netip.AddrPort) (net.Conn, error)
}

type host struct{}

func (host) Listen(at netip.AddrPort) (net.Listener, error) { return net.Listen("tcp", at.String()) }
func (host) Dial(at netip.AddrPort) (net.Conn, error)       { return net.Dial("tcp", at.String()) }

// crossings are the ports and sockets that lead between the host and a sandbox.
// More can be opened while its command runs.
type crossings struct {
	box *sandbox.Box

	mutex     sync.Mutex
	ports     config.Grants
	sockets   map[string]bool // whether each that has a stand-in is allowed, by its real path
	listeners []net.Listener
	closed    bool
}

// cross opens what is granted.
func (c *confinement) cross() error {
	c.atEnd(c.crossings.close)
	letIn := c.standInSockets
	if !c.Box.Relays() {
		letIn = c.reachDirectly
	}
	if err := cmp.Or(checkPorts(c.grants), letIn()); err != nil {
		return err
	}
	if err := c.crossings.open(config.Grants{HostPorts: c.grants.HostPorts, Sockets: c.grants.Sockets, Publish: c.Grants.Publish}); err != nil {
		return err
	}
	for _, port := range c.grants.Publish {
		// One from the settings may be in use by another task of the checkout.
		if err := c.crossings.open(config.Grants{Publish: []config.Published{port}}); err != nil {
			c.Say("%v", err)
		}
	}
	return nil
}

// reachDirectly lets in the granted ports and sockets themselves, and the task's own published servers.
func (c *confinement) reachDirectly() error {
	c.crossings.ports.HostPorts = slices.Clone(c.grants.HostPorts)
	c.inside.Add(sandbox.Spec{Ports: c.grants.HostPorts, Sockets: c.grants.Sockets})
	for _, port := range c.grants.Publish {
		// If the port is in use, it would lead to a server of the host's.
		if free, err := net.Listen("tcp", netip.AddrPortFrom(loopbacks[0], uint16(port.Task)).String()); err == nil && free.Close() == nil {
			c.inside.Ports = append(c.inside.Ports, port.Task)
		}
	}
	for _, path := range c.grants.Sockets {
		c.crossings.sockets[resolved(path)] = true
	}
	return nil
}

// checkPorts refuses a port that would lead back to itself.
func checkPorts(g config.Grants) error {
	for _, port := range g.HostPorts {
		if slices.ContainsFunc(g.Publish, func(p config.Published) bool { return p.Task == port }) {
			return fmt.Errorf("port %d is both a host port and published; choose one", port)
		}
	}
	return nil
}

// open opens the ports and sockets among the grants. After an error, those before it are open.
func (x *crossings) open(g config.Grants) error {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if x.closed {
		return errors.New("the command has ended")
	}
	if err := checkPorts(x.ports.With(g)); err != nil {
		return err
	}
	for _, port := range g.HostPorts {
		if !slices.Contains(x.ports.HostPorts, port) {
			if err := x.forward(x.box, port, host{}, port); err != nil {
				return err
			}
			x.ports.HostPorts = append(x.ports.HostPorts, port)
		}
	}
	for _, port := range g.Publish {
		if !slices.Contains(x.ports.Publish, port) {
			if err := x.publish(port); err != nil {
				return fmt.Errorf("cannot publish port %d: %w; end what uses it, or choose another number with --publish NUMBER:%[1]d", port.Task, err)
			}
			x.ports.Publish = append(x.ports.Publish, port)
		}
	}
	for _, path := range g.Sockets {
		if _, has := x.sockets[resolved(path)]; !has {
			return fmt.Errorf("the socket %q can be let in only when a task starts", path)
		}
		x.sockets[resolved(path)] = true
	}
	return nil
}

func (x *crossings) publish(port config.Published) error {
	if !x.box.Mounts() && port.Host == port.Task {
		return nil // the task's loopback is the host's
	}
	return x.forward(host{}, port.Host, x.box, port.Task)
}

// publishes reports whether a port is a published one, on either side.
func (x *crossings) publishes(port int) bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return slices.ContainsFunc(x.ports.Publish, func(p config.Published) bool { return p.Host == port || p.Task == port })
}

func (x *crossings) close() {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.closed = true
	for _, listener := range x.listeners {
		_ = listener.Close()
	}
}

// forward makes a port of one side appear on the other. "localhost" means IPv4
// to some programs and IPv6 to others, so both are served and both are tried.
func (x *crossings) forward(appearsOn side, appearsAt int, servedOn side, servedAt int) error {
	dial := func() (conn net.Conn, err error) {
		for _, address := range loopbacks {
			if conn, err = servedOn.Dial(netip.AddrPortFrom(address, uint16(servedAt))); err == nil {
				break
			}
		}
		return conn, err
	}
	for _, address := range loopbacks {
		listener, err := appearsOn.Listen(netip.AddrPortFrom(address, uint16(appearsAt)))
		if err != nil && address.Is4() {
			return err
		} else if err == nil {
			x.listeners = append(x.listeners, listener)
			go relay(listener, dial)
		}
	}
	return nil
}

func relay(listener net.Listener, dial func() (net.Conn, error)) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			far, err := dial()
			if err != nil {
				return
			}
			defer far.Close()
			done := make(chan struct{})
			go func() { pour(far, near); close(done) }()
			pour(near, far)
			<-done
		}()
	}
}

// pour copies one direction of a connection, and passes on its end.
func pour(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.(interface{ CloseWrite() error }).CloseWrite()
}
