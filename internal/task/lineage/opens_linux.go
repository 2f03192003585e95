package lineage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// opens is the kernel's queue of the first open of each watched file.
type opens struct {
	fd   int
	file *os.File // the same descriptor, for Go's poller
}

func watchOpens() (*opens, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("%w; raise the sysctl fs.inotify.max_user_instances", err)
	}
	return &opens{fd: fd, file: os.NewFile(uintptr(fd), "inotify")}, nil
}

// add watches an open file. A new hard link or a rename counts as an open,
// since the content then leaves under a harmless name. One event for each
// file keeps a flood of opens from pushing another file's out of the queue.
func (o *opens) add(file *os.File, uses use) (int, error) {
	return o.addPath(fmt.Sprintf("/proc/self/fd/%d", file.Fd()), uses)
}

// addPath is add by name, for some uses.
func (o *opens) addPath(name string, uses use) (int, error) {
	events := uint32(unix.IN_ONESHOT | unix.IN_MASK_ADD)
	if uses&alone != 0 {
		events = unix.IN_ONESHOT
	}
	for one, event := range map[use]uint32{opened: unix.IN_OPEN, linked: unix.IN_ATTRIB, moved: unix.IN_MOVE_SELF} {
		if uses&one != 0 {
			events |= event
		}
	}
	watch, err := unix.InotifyAddWatch(o.fd, name, events)
	if errors.Is(err, unix.ENOSPC) {
		return 0, errors.New("there are too many watches; raise the sysctl fs.inotify.max_user_watches")
	}
	return watch, err
}

// drain returns the watches that have fired. Lost means that any may have.
func (o *opens) drain() (watches []int, lost bool, err error) {
	var buffer [4096]byte
	for {
		n, err := unix.Read(o.fd, buffer[:])
		switch {
		case errors.Is(err, unix.EAGAIN):
			return watches, lost, nil
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return watches, true, fmt.Errorf("cannot tell which files the task has opened: %w", err)
		}
		for event := buffer[:n]; len(event) >= unix.SizeofInotifyEvent; {
			mask := binary.NativeEndian.Uint32(event[4:])
			lost = lost || mask&unix.IN_Q_OVERFLOW != 0
			if mask&(unix.IN_OPEN|unix.IN_ATTRIB|unix.IN_MOVE_SELF) != 0 {
				watches = append(watches, int(int32(binary.NativeEndian.Uint32(event))))
			}
			event = event[unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(event[12:]):]
		}
	}
}

// follow calls ready whenever there may be something to drain, until close.
func (o *opens) follow(ready func()) {
	if conn, err := o.file.SyscallConn(); err == nil {
		_ = conn.Read(func(uintptr) bool { ready(); return false })
	}
}

func (o *opens) close() { o.file.Close() }
