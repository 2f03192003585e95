package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A call is a system call of a command's that waits for the first process.
//
// Another thread can change what its arguments point to. So whatever is judged by
// memory or by a descriptor is read once and then done here, and never let through.
type call struct {
	notification
	listener uintptr
}

// notification is the kernel's seccomp_notif.
type notification struct {
	id        uint64
	thread, _ uint32
	number, _ uint32
	_         uint64
	args      [6]uint64
}

var (
	errGoOn     = errors.New("the kernel carries out the call")
	errAnswered = errors.New("the call has its answer")
)

func ioctl[T any](fd, request uintptr, value *T) error {
	for {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(value))); errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

// mediate answers the calls of a command and its children until the last has ended.
func (l *landlocked) mediate(listener *os.File) {
	defer listener.Close()
	var answering sync.WaitGroup
	defer answering.Wait()
	for fd := listener.Fd(); ; {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err != nil {
			continue
		} else if ready[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0 {
			return
		}
		if c := (&call{listener: fd}); ready[0].Revents&unix.POLLIN != 0 && ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, &c.notification) == nil {
			answering.Go(func() { c.answer(l.carryOut(c)) })
		}
	}
}

func (l *landlocked) carryOut(c *call) error {
	if shape, is := fileCalls[c.number]; is {
		return shape.carryOut(c, l.access)
	}
	switch c.number {
	case unix.SYS_SOCKET:
		return l.network.socket(c)
	case unix.SYS_BIND:
		l.network.sweep() // a socket that the task has closed may hold the port
		return errGoOn
	case unix.SYS_LISTEN:
		return l.network.listen(c)
	case unix.SYS_CONNECT:
		return l.network.connect(c, l.access)
	case unix.SYS_IOCTL:
		return c.openPeer()
	case unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET:
		return aimedInside(c.integer(1), false)
	}
	return aimedInside(c.integer(0), c.number == unix.SYS_KILL)
}

func (c *call) answer(err error) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: c.id}
	switch errno := unix.EPERM; {
	case errors.Is(err, errAnswered):
		return
	case errors.Is(err, errGoOn):
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case err != nil:
		errors.As(err, &errno)
		response.errno = -int32(errno)
	}
	_ = ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &response) // the caller may be gone
}

// give makes a copy of a descriptor the call's result, and returns its number there.
func (c *call) give(fd int, closeOnExec bool) (int, error) {
	add := struct {
		id                          uint64
		flags, source, _, fileFlags uint32
	}{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd)}
	if closeOnExec {
		add.fileFlags = unix.O_CLOEXEC
	}
	// A signal between the answer and the descriptor would leave the caller with neither.
	defer blockSignals()()
	number, _, errno := unix.Syscall(unix.SYS_IOCTL, c.listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&add)))
	if errno != 0 {
		return -1, errno
	}
	return int(number), errAnswered
}

// blockSignals keeps them from this goroutine's calls until the result is called.
func blockSignals() (restore func()) {
	runtime.LockOSThread()
	var all, before unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before)
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}

func (c *call) integer(n int) int { return int(int32(c.args[n])) }

// proc returns a path in the caller's folder of /proc.
func (c *call) proc(format string, args ...any) string {
	return fmt.Sprintf("/proc/%d/", c.thread) + fmt.Sprintf(format, args...)
}

// memory reads up to so many bytes, and at least one, at an address of the caller's.
func (c *call) memory(address uint64, most int) ([]byte, error) {
	fd, err := unix.Open(c.proc("mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	// While the call waits, its thread's id has not gone to another.
	if err := ioctl(c.listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &c.id); err != nil {
		return nil, err
	}
	read := make([]byte, most)
	n, _ := unix.Pread(fd, read, int64(address))
	if n <= 0 {
		return nil, unix.EFAULT
	}
	return read[:n], nil
}

func (c *call) text(address uint64) (string, error) {
	read, err := c.memory(address, unix.PathMax)
	if text, _, ends := bytes.Cut(read, []byte{0}); ends || err != nil {
		return string(text), err
	}
	return "", unix.ENAMETOOLONG
}

// find opens with O_PATH what a name means to the caller, and returns its real path too.
// An empty name means dir itself.
func (c *call) find(dir int, name string, flags int) (_ *os.File, real string, _ error) {
	for start, own := range map[string]string{"/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/"} {
		if rest, is := strings.CutPrefix(name, start); is {
			name = c.proc("%s", own+rest)
		}
	}
	from := c.proc("cwd")
	if dir != unix.AT_FDCWD {
		from = c.proc("fd/%d", dir)
	}
	if name == "" {
		name, flags = from, 0
	} else if name[0] != '/' {
		name = from + "/" + name
	}
	fd, err := unix.Open(name, unix.O_PATH|unix.O_CLOEXEC|flags, 0)
	if err != nil {
		return nil, "", err
	}
	file := os.NewFile(uintptr(fd), name)
	real, _ = os.Readlink(fdPath(file)) // without one, it is in no grant
	return file, real, nil
}

// openPeer opens the inner end of a terminal that the task has made. No rule could allow
// that and keep it from the user's other terminals.
func (c *call) openPeer() error {
	index := func() string {
		info, _ := os.ReadFile(c.proc("fdinfo/%d", c.integer(0)))
		_, rest, _ := strings.Cut(string(info), "\ntty-index:\t")
		number, _, _ := strings.Cut(rest, "\n")
		return number
	}
	number := index()
	if _, err := strconv.Atoi(number); err != nil {
		return unix.ENOTTY
	}
	fd, err := unix.Open("/dev/pts/"+number, c.integer(2)&(unix.O_ACCMODE|unix.O_NONBLOCK)|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if index() != number { // while this end is open, no other terminal gets the number
		return unix.EIO
	}
	_, err = c.give(fd, c.integer(2)&unix.O_CLOEXEC != 0)
	return err
}
