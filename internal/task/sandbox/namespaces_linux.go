package sandbox

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// namespaced is the back end whose first process is itself inside, as process 1.
type namespaced struct{}

func namespaceAttributes() *syscall.SysProcAttr {
	// The ids stay the same inside: if they differed, git would hash every file again.
	uid, gid := os.Geteuid(), os.Getegid()
	return &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
			unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_SETPCAP, unix.CAP_DAC_OVERRIDE},
		Pdeathsig:   unix.SIGKILL,
	}
}

// prepare takes the first steps that need capabilities.
func (namespaced) prepare() error {
	if err := closeInherited(); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("cannot mount in a user namespace: %w", err)
	}
	if err := tryProc(); errors.Is(err, unix.EPERM) {
		return fmt.Errorf("cannot mount /proc: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("cannot set up loopback in a user namespace: %w", err)
	}
	return nil
}

// tryProc fails in a container that masks parts of /proc, while another back end can still be chosen.
func tryProc() error {
	context, err := unix.Fsopen("proc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil // building will tell
	}
	defer unix.Close(context)
	if err := unix.FsconfigCreate(context); err != nil {
		return err
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, readOnly|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return err
	}
	return unix.Close(mount)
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

func (namespaced) build(r request) error {
	if err := build(r.Spec); err != nil {
		return err
	}
	if err := errors.Join(giveUpPrivileges(), filterCalls()); err != nil {
		return err
	}
	return r.Probe.try()
}

func (namespaced) do(r request) (int, error) {
	switch r.Op {
	case opSocket:
		return unix.Socket(r.Family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	case opTap:
		return unix.Socket(r.Family, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.IPPROTO_TCP)
	case opOpen:
		return unix.Open(r.Path, unix.O_PATH|unix.O_CLOEXEC, 0)
	case opTerminal:
		return openTerminal()
	}
	return -1, errors.ErrUnsupported
}

func (namespaced) spawn(program string, args []string, attributes *syscall.ProcAttr) (int, error) {
	return syscall.ForkExec(program, args, attributes)
}

func (namespaced) killAll() {
	_ = unix.Kill(-1, unix.SIGKILL) // no fork can outrun this
}
