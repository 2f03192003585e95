package sandbox

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

// Listen listens on a loopback address inside. Port 0 picks a free port.
func (b *Box) Listen(address netip.AddrPort) (net.Listener, error) {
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

// Listens reports whether a program inside listens on a TCP port.
func (b *Box) Listens(port int) bool { return listens(strconv.Itoa(b.first.Pid), port) }

func socketAddress(address netip.AddrPort) (family int, at unix.Sockaddr) {
	if address.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: address.Addr().As16(), Port: int(address.Port())}
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	device, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	device.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, device)
}
