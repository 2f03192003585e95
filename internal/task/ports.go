package task

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"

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

// crossPorts lets the granted ports cross between the host and the sandbox.
func (r *run) crossPorts(box *sandbox.Box) error {
	hostPorts, published := distinct(r.grants.HostPorts, r.HostPorts), distinct(r.grants.Publish, r.Publish)
	for _, port := range hostPorts {
		if slices.Contains(published, port) {
			return fmt.Errorf("port %d is both a host port and published; choose one", port)
		}
		if err := r.forward(port, box, host{}); err != nil {
			return err
		}
	}
	for _, port := range published {
		err := r.forward(port, host{}, box)
		if err != nil && slices.Contains(r.Publish, port) {
			return fmt.Errorf("cannot publish port %d: %w; end what uses it, or choose another", port, err)
		} else if err != nil { // from the settings, which another task of the checkout has too
			r.Say("port %d is not published: %v", port, err)
		}
	}
	return nil
}

func distinct(lists ...[]int) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// forward makes a port of one side appear on the other. "localhost" means IPv4
// to some programs and IPv6 to others, so both are served and both are tried.
func (r *run) forward(port int, appearsOn, servedOn side) error {
	dial := func() (conn net.Conn, err error) {
		for _, address := range loopbacks {
			if conn, err = servedOn.Dial(netip.AddrPortFrom(address, uint16(port))); err == nil {
				break
			}
		}
		return conn, err
	}
	for _, address := range loopbacks {
		listener, err := appearsOn.Listen(netip.AddrPortFrom(address, uint16(port)))
		if err != nil && address.Is4() {
			return err
		} else if err == nil {
			r.atEnd(func() { _ = listener.Close() })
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
	_ = to.(*net.TCPConn).CloseWrite()
}
