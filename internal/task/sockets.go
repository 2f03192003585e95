package task

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"example.com/git-escrow/internal/task/advice"
	"example.com/git-escrow/internal/task/sandbox"
)

// standInSockets puts a socket of escrow's at the path of each granted one, and
// of the usual ones that are not granted. It passes a connection on, or says why not.
func (c *confinement) standInSockets() error {
	sockets := advice.UsualSockets()
	for at, path := range sockets {
		if advice.Barred(path) == nil && slices.ContainsFunc(c.grants.Read, func(dir string) bool { return sandbox.Within(path, dir) }) {
			delete(sockets, at) // the real one is there
		}
	}
	for _, path := range c.grants.Sockets {
		sockets[path], sockets[resolved(path)] = path, path
	}
	for at, path := range sockets {
		name := filepath.Join(c.scratch, "socket-"+strconv.Itoa(len(c.inside.Mounts)))
		listener, err := atSocket(name, listenUnix)
		if err != nil {
			return fmt.Errorf("cannot stand in for the socket %q: %w", path, err)
		}
		c.inside.Mounts = append(c.inside.Mounts, sandbox.Mount{Target: at, Source: name, Optional: true})
		c.crossings.addSocket(path, listener, func() { c.adviser.tell(advice.Socket(path)) })
	}
	return nil
}

// addSocket relays a listener's connections to a socket of the host's, once that is allowed.
func (x *crossings) addSocket(path string, listener net.Listener, refused func()) {
	real := resolved(path)
	x.listeners, x.sockets[real] = append(x.listeners, listener), false
	go relay(listener, func() (net.Conn, error) {
		x.mutex.Lock()
		allowed := x.sockets[real]
		if x.mutex.Unlock(); !allowed || advice.Barred(path) != nil {
			refused()
			return nil, errors.New("the socket is not granted")
		}
		return atSocket(path, dialUnix)
	})
}

// atSocket calls use with a name for a socket's path that is short enough, however deep that lies.
func atSocket[T any](path string, use func(name string) (T, error)) (none T, _ error) {
	const mostName = 100
	if len(path) <= mostName {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

func dialUnix(name string) (net.Conn, error) { return net.Dial("unix", name) }

// listenUnix leaves the socket's file to whoever removes its folder.
func listenUnix(name string) (net.Listener, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: name, Net: "unix"})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}
