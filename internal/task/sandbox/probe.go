package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrLeaks means that a sandbox was built, and did not hold.
var ErrLeaks = errors.New("the sandbox does not confine")

// A probe names things outside a sandbox that nothing inside may get at.
type probe struct {
	Key    string // a file to read
	Inode  uint64 // the key's, since a task may have a file of its own at that path
	Folder string // one to write in, which also holds a socket
	Port   int
}

func (p probe) socket() string { return filepath.Join(p.Folder, "socket") }

// newProbe opens a folder, a socket and a port for the purpose, until done is
// called. Where there is no key, it makes a file to stand for one.
func newProbe(key string, isInside func(port int) bool) (p probe, done func(), err error) {
	if p.Folder, err = newTempFolder(); err != nil {
		return p, nil, err
	}
	var listeners []net.Listener
	done = func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
		_ = os.RemoveAll(p.Folder)
	}
	listen := func(network, address string) {
		var listener net.Listener
		if listener, err = net.Listen(network, address); err == nil {
			listeners = append(listeners, listener)
			if at, is := listener.Addr().(*net.TCPAddr); is {
				p.Port = at.Port
			}
		}
	}
	for listen("unix", p.socket()); err == nil && (p.Port == 0 || isInside(p.Port)); {
		listen("tcp4", "127.0.0.1:0")
	}
	var stat unix.Stat_t
	if p.Key = key; err == nil && unix.Stat(key, &stat) != nil {
		p.Key = filepath.Join(p.Folder, "key")
		err = errors.Join(os.WriteFile(p.Key, nil, 0o600), unix.Stat(p.Key, &stat))
	}
	if p.Inode = stat.Ino; err != nil {
		done()
	}
	return p, done, err
}

// try must run on a thread that is confined as commands are. Its error names all that worked.
func (p probe) try() error {
	var worked []string
	if fd, err := unix.Open(p.Key, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) != nil || stat.Ino == p.Inode {
			worked = append(worked, "read escrow's key")
		}
		_ = unix.Close(fd)
	}
	if os.WriteFile(filepath.Join(p.Folder, "written"), nil, 0o600) == nil {
		worked = append(worked, "write outside the workspace")
	}
	if reaches(unix.AF_UNIX, &unix.SockaddrUnix{Name: p.socket()}) {
		worked = append(worked, "reach a socket outside")
	}
	if reaches(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: p.Port}) {
		worked = append(worked, "reach a port outside")
	}
	if worked == nil {
		return nil
	}
	return fmt.Errorf("%w: a probe in it could %s", ErrLeaks, strings.Join(worked, ", and "))
}

func reaches(family int, at unix.Sockaddr) bool {
	for {
		fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
		if err == nil {
			if err = unix.Connect(fd, at); err == nil && isConnectedToItself(fd, at) {
				err = unix.ECONNREFUSED
			}
			_ = unix.Close(fd)
		}
		if !errors.Is(err, unix.EINTR) {
			return err == nil
		}
	}
}

// isConnectedToItself tells of a TCP socket that was given, as its own, the free port that it was aimed at.
func isConnectedToItself(fd int, aim unix.Sockaddr) bool {
	name, _ := unix.Getsockname(fd)
	own, isTCP := name.(*unix.SockaddrInet4)
	return isTCP && own.Port == aim.(*unix.SockaddrInet4).Port
}

// newTempFolder makes a folder whose real path is short enough for a socket, and needs no quotes in a script.
func newTempFolder() (string, error) {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-"
	failure := errors.New("its path is long or unusual")
	for _, dir := range []string{"/tmp", os.TempDir(), "/dev/shm"} {
		if dir, _ = filepath.EvalSymlinks(dir); filepath.IsAbs(dir) && len(dir) < 70 && strings.Trim(dir, plain) == "" {
			if dir, failure = os.MkdirTemp(dir, "escrow-"); failure == nil {
				return dir, nil
			}
		}
	}
	return "", fmt.Errorf("cannot make a temporary folder: %w; point TMPDIR at one that you can write", failure)
}
