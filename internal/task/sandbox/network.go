package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// Listen listens on a loopback address inside. Port 0 picks a free port.
// Unless the box [Box.Relays], that is the only choice, and it must come before Build.
func (b *Box) Listen(address netip.AddrPort) (net.Listener, error) {
	if !b.Mounts() {
		return b.listenOnHost(address)
	}
	family, at := socketAddress(address)
	socket, err := b.ask(request{Op: opSocket, Family: family})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	if err = unix.Bind(int(socket.Fd()), at); err == nil {
		err = unix.Listen(int(socket.Fd()), unix.SOMAXCONN)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s in the sandbox: %w", address, err)
	}
	listener, err := net.FileListener(socket)
	if err == nil {
		b.ports.Store(listener.Addr().(*net.TCPAddr).Port, true)
	}
	return listener, err
}

// Dial connects to a loopback address inside.
func (b *Box) Dial(address netip.AddrPort) (net.Conn, error) {
	if !b.Mounts() {
		return net.Dial("tcp", address.String())
	}
	family, at := socketAddress(address)
	socket, err := b.ask(request{Op: opSocket, Family: family})
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	for err = unix.EINTR; err == unix.EINTR; { //nolint:errorlint // a bare error number
		err = unix.Connect(int(socket.Fd()), at)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s in the sandbox: %w", address, err)
	}
	return net.FileConn(socket)
}

// Listens reports whether a program inside listens on a TCP port of a network of the box's own.
func (b *Box) Listens(port int) bool { return b.Mounts() && listens(strconv.Itoa(b.first.Pid), port) }

// Relays reports whether a listener can stand at any port or socket inside, and so for one of the host's.
func (b *Box) Relays() bool { return b.Name() != Seatbelt }

// listenOnHost takes a free port of the host's, and has the task's connections to address sent there.
func (b *Box) listenOnHost(address netip.AddrPort) (net.Listener, error) {
	if !b.Relays() && address.Port() != 0 {
		return nil, fmt.Errorf("with %s, port %d can be let in only when a task starts", b.name, address.Port())
	}
	listener, err := net.Listen("tcp", netip.AddrPortFrom(address.Addr(), 0).String())
	if err != nil {
		return nil, err
	}
	real := addressOf(listener.Addr())
	if address.Port() == 0 {
		address = real
	}
	if b.Relays() {
		if _, err := b.ask(request{Op: opRoute, Address: address, To: real}); err != nil {
			return nil, errors.Join(err, listener.Close())
		}
	}
	b.ports.Store(int(address.Port()), true)
	return guardedListener{listener, b}, nil
}

// A guardedListener hangs up on all but the task, since anyone on this machine can reach it.
type guardedListener struct {
	net.Listener
	box *Box
}

func (l guardedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || l.box.isFromInside(conn) {
			return conn, err
		}
		_ = conn.Close()
	}
}

func addressOf(address net.Addr) netip.AddrPort {
	at := address.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
}

func socketAddress(address netip.AddrPort) (family int, at unix.Sockaddr) {
	if address.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}
