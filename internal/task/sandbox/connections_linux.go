package sandbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

const socketKind = 0xf // the part of a socket's type that is not flags

// A network stands in for a network namespace. The task shares the host's loopback, and
// can connect there only to its own servers and to those that escrow has opened for it.
type network struct {
	mutex     sync.Mutex
	fresh     map[string]freshSocket            // by the name that /proc gives each
	sweepAt   int                               // how many there may be before the next sweep
	listening map[string]bool                   // the task's servers, likewise
	routes    map[netip.AddrPort]netip.AddrPort // where escrow's listeners really are
	made      map[[2]uint16]bool                // the ports of connections to those, until they are vouched for
	refusals  *os.File
}

// A freshSocket is neither connected nor listening. This process keeps a copy to
// connect, since a container does not let it take one from the task later.
type freshSocket struct {
	file   *os.File
	family int
	heldAt string // the task's descriptor, in /proc
}

func newNetwork() network {
	return network{fresh: map[string]freshSocket{}, listening: map[string]bool{}, routes: map[netip.AddrPort]netip.AddrPort{}, made: map[[2]uint16]bool{}}
}

// socket makes only streams: a datagram names its own destination.
func (n *network) socket(c *call) error {
	family, kind, protocol := c.integer(0), c.integer(1), c.integer(2)
	switch isIP := family == unix.AF_INET || family == unix.AF_INET6; {
	case !isIP && family != unix.AF_UNIX:
		return unix.EAFNOSUPPORT
	case kind&socketKind != unix.SOCK_STREAM && (isIP || kind&socketKind != unix.SOCK_SEQPACKET):
		return unix.EACCES
	case isIP && protocol != 0 && protocol != unix.IPPROTO_TCP:
		return unix.EPROTONOSUPPORT
	}
	fd, err := unix.Socket(family, kind&^unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	s := freshSocket{file: os.NewFile(uintptr(fd), "socket"), family: family}
	name, err := os.Readlink(fdPath(s.file))
	if err == nil && family != unix.AF_UNIX {
		// Only a privileged process can undo this, so no other machine reaches a server of the task's.
		err = unix.BindToDevice(fd, "lo")
	}
	if err = errors.Join(err, unix.SetNonblock(fd, kind&unix.SOCK_NONBLOCK != 0)); err != nil {
		return errors.Join(err, s.file.Close())
	}
	process := c.process()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if len(n.fresh) >= n.sweepAt {
		n.dropClosed()
	}
	number, err := c.give(fd, kind&unix.SOCK_CLOEXEC != 0)
	if number < 0 {
		return errors.Join(err, s.file.Close())
	}
	s.heldAt = fmt.Sprintf("/proc/%s/fd/%d", process, number)
	n.fresh[name] = s
	return err
}

// process returns the id of the caller's, which outlasts the thread.
func (c *call) process() []byte {
	status, _ := os.ReadFile(c.proc("status"))
	_, rest, _ := bytes.Cut(status, []byte("\nTgid:\t"))
	id, _, _ := bytes.Cut(rest, []byte("\n"))
	return id
}

// sweep lets go of the sockets that the task has closed.
func (n *network) sweep() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.dropClosed()
}

func (n *network) dropClosed() {
	for name, s := range n.fresh {
		if now, _ := os.Readlink(s.heldAt); now != name {
			_ = s.file.Close()
			delete(n.fresh, name)
		}
	}
	n.sweepAt = 2*len(n.fresh) + 32
}

// take removes the copy of the socket that a call names, if there is one.
func (n *network) take(c *call) (name string, s freshSocket) {
	name, _ = os.Readlink(c.proc("fd/%d", c.integer(0)))
	n.mutex.Lock()
	defer n.mutex.Unlock()
	s = n.fresh[name]
	delete(n.fresh, name)
	return name, s
}

func (n *network) listen(c *call) error {
	name, s := n.take(c)
	if _ = s.file.Close(); name == "" {
		return unix.EBADF
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.listening[name] = true
	return errGoOn // which allows nothing: any socket of the task's may listen
}

func (n *network) connect(c *call, a access) error {
	name, s := n.take(c)
	if name == "" {
		return unix.EBADF
	} else if s.file == nil {
		return unix.EISCONN
	}
	address, err := c.memory(c.args[1], min(max(c.integer(2), 1), unix.SizeofSockaddrAny))
	switch {
	case err != nil:
	case len(address) < 3 || int(binary.NativeEndian.Uint16(address)) != s.family:
		err = unix.EAFNOSUPPORT
	case s.family == unix.AF_UNIX:
		err = connectPath(c, s, address[2:], a)
	default:
		err = n.connectPort(s, address)
	}
	if err == nil || errors.Is(err, unix.EINPROGRESS) {
		_ = s.file.Close()
		return err
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.fresh[name] = s
	return err
}

func (s freshSocket) connect(to unix.Sockaddr) error {
	defer blockSignals()()
	return unix.Connect(int(s.file.Fd()), to)
}

// connectPath reaches the granted sockets, and those that lie where the task can write.
func connectPath(c *call, s freshSocket, address []byte, a access) error {
	name := unix.ByteSliceToString(address)
	if name == "" {
		return unix.ECONNREFUSED // an abstract name says nothing of whose it is
	}
	if granted := a.Sockets[filepath.Clean(name)]; granted != "" {
		name = granted
	}
	file, real, err := c.find(unix.AT_FDCWD, name, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if !a.mayWrite(real) && a.Sockets[real] == "" {
		return unix.EACCES
	}
	return s.connect(&unix.SockaddrUnix{Name: fdPath(file)})
}

func (n *network) connectPort(s freshSocket, address []byte) error {
	var host netip.Addr
	switch {
	case s.family == unix.AF_INET && len(address) >= 8:
		host = netip.AddrFrom4([4]byte(address[4:]))
	case s.family == unix.AF_INET6 && len(address) >= 24:
		host = netip.AddrFrom16([16]byte(address[8:])).Unmap()
	default:
		return unix.EINVAL
	}
	if host == netip.IPv4Unspecified() {
		host = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if host.IsUnspecified() {
		host = netip.IPv6Loopback()
	} else if !host.IsLoopback() {
		return unix.ENETUNREACH
	}
	to := netip.AddrPortFrom(host, binary.BigEndian.Uint16(address[2:]))
	server := serverAt(to)
	n.mutex.Lock()
	real, routed := n.routes[to]
	isOwn, refusals := n.listening[server], n.refusals
	n.mutex.Unlock()
	switch {
	case routed:
		return n.connectToEscrow(s, real)
	case isOwn:
		return s.connect(s.address(to))
	}
	if refusals != nil && server != "" {
		_ = unix.Send(int(refusals.Fd()), address[2:4], unix.MSG_DONTWAIT)
	}
	return unix.ECONNREFUSED
}

func (s freshSocket) address(at netip.AddrPort) unix.Sockaddr {
	if s.family == unix.AF_INET6 {
		at = netip.AddrPortFrom(netip.AddrFrom16(at.Addr().As16()), at.Port())
	}
	_, address := socketAddress(at)
	return address
}

// connectToEscrow notes the connection first, since the listener asks about it at once.
func (n *network) connectToEscrow(s freshSocket, to netip.AddrPort) error {
	fd := int(s.file.Fd())
	_ = unix.Bind(fd, s.address(netip.AddrPortFrom(to.Addr(), 0))) // it may have a port already
	ports := [2]uint16{0, to.Port()}
	switch own, _ := unix.Getsockname(fd); own := own.(type) {
	case *unix.SockaddrInet4:
		ports[0] = uint16(own.Port)
	case *unix.SockaddrInet6:
		ports[0] = uint16(own.Port)
	}
	note := func(made bool) {
		n.mutex.Lock()
		defer n.mutex.Unlock()
		n.made[ports] = made
	}
	note(true)
	err := s.connect(s.address(to))
	if err != nil && !errors.Is(err, unix.EINPROGRESS) {
		note(false)
	}
	return err
}

// vouch returns nil, once, for each connection that the task has made to escrow.
func (n *network) vouch(from, to netip.AddrPort) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	ports := [2]uint16{from.Port(), to.Port()}
	if !n.made[ports] || from.Addr() != to.Addr() {
		return errors.New("the connection is not the task's")
	}
	delete(n.made, ports)
	return nil
}

// route leaves an address with the first listener that asks for it.
func (n *network) route(from, to netip.AddrPort) error {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.routes[from].IsValid() {
		return fmt.Errorf("cannot listen on %s in the sandbox: %w", from, unix.EADDRINUSE)
	}
	n.routes[from] = to
	return nil
}

// tap returns a socket that gets the port of each connection that is refused a server outside.
func (n *network) tap() (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, err
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	n.refusals = os.NewFile(uintptr(pair[0]), "refusals")
	return pair[1], nil
}

// serverAt asks the kernel which socket would take a connection. It returns its name as /proc gives it, or "".
func serverAt(at netip.AddrPort) string {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	const loopbackDevice, anyCookie, atInode = 1, ^uint64(0), unix.SizeofNlMsghdr + 68
	family, _ := socketAddress(at)
	question := struct { // the kernel's inet_diag_req_v2
		unix.NlMsghdr
		Family, Protocol, _, _ uint8
		States                 uint32
		Port, _                [2]byte
		Host, Peer             [16]byte
		Device                 uint32
		Cookie                 uint64
	}{Family: uint8(family), Protocol: unix.IPPROTO_TCP, States: ^uint32(0), Device: loopbackDevice, Cookie: anyCookie}
	question.NlMsghdr = unix.NlMsghdr{Len: uint32(binary.Size(question)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(question.Port[:], at.Port())
	copy(question.Host[:], at.Addr().AsSlice())
	message, _ := binary.Append(nil, binary.NativeEndian, question) // its size is fixed
	if unix.Sendto(fd, message, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}) != nil {
		return ""
	}
	reply := make([]byte, 1024)
	if n, _, _ := unix.Recvfrom(fd, reply, unix.MSG_DONTWAIT); n < atInode+4 || binary.NativeEndian.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return ""
	}
	return fmt.Sprintf("socket:[%d]", binary.NativeEndian.Uint32(reply[atInode:]))
}
