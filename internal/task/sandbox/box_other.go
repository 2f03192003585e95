//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
)

var errNotLinux = &UnavailableError{
	Cause:  errors.New("the sandbox needs Linux"),
	Remedy: "run the agent in a container or a virtual machine, against \"git escrow serve\" on this one",
}

// A Box is a running sandbox. There is none on this system.
type Box struct{}

// Start returns an [UnavailableError].
func Start() (*Box, error) { return nil, errNotLinux }

func (*Box) Name() string                                { return "" }
func (*Box) Ready() error                                { return errNotLinux }
func (*Box) Build(Spec) error                            { return errNotLinux }
func (*Box) Open(string) (*os.File, error)               { return nil, errNotLinux }
func (*Box) Signal(syscall.Signal) error                 { return errNotLinux }
func (*Box) Run(context.Context, Command) (int, error)   { return 0, errNotLinux }
func (*Box) Listen(netip.AddrPort) (net.Listener, error) { return nil, errNotLinux }
func (*Box) Dial(netip.AddrPort) (net.Conn, error)       { return nil, errNotLinux }
func (*Box) Terminal() (_, _ *os.File, _ error)          { return nil, nil, errNotLinux }
func (*Box) Foreground() error                           { return errNotLinux }
func (*Box) Listens(int) bool                            { return false }
func (*Box) WatchRefusals(func(int)) *Refusals           { return nil }
func (*Box) Kill()                                       {}
func (*Box) Close()                                      {}

// Refusals follows nothing on this system.
type Refusals struct{}

func (*Refusals) CatchUp() {}
func (*Refusals) Close()   {}
