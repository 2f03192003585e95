package powercut

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Run runs commands side by side, until they and all that they start have ended.
// Each sync and each change of a name is a step. Before each, that process waits
// while step is called. If step returns false, all are killed, and Run returns true.
func (d *Disk) Run(step func() bool, commands ...*exec.Cmd) (killed bool) {
	d.t.Helper()
	// Every process inherits this pipe, so it closes when the last one has ended.
	ended, alive, err := os.Pipe()
	if err != nil {
		d.t.Fatal(err)
	}
	defer ended.Close()
	for _, cmd := range commands {
		cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{alive}, &syscall.SysProcAttr{Setpgid: true}
	}
	listener, err := startFiltered(commands)
	if _ = alive.Close(); listener < 0 {
		d.t.Skipf("this machine cannot watch system calls: %v", err)
	} else if err != nil {
		d.t.Fatal(err)
	}
	defer unix.Close(listener)
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}, {Fd: int32(ended.Fd())}}
		if _, _ = unix.Poll(ready, -1); ready[1].Revents != 0 {
			break
		}
		var c call
		if ready[0].Revents&unix.POLLIN == 0 || !ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, &c) {
			continue
		}
		if killed = killed || !step(); !killed {
			ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, d.answer(c))
			continue
		}
		for _, cmd := range commands {
			_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
		}
		if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &c.id) {
			_ = unix.Kill(int(c.thread), unix.SIGKILL) // it may have left the group
		}
	}
	for _, cmd := range commands {
		if err := cmd.Wait(); err != nil && cmd.ProcessState.Exited() && !killed {
			d.t.Errorf("a process failed by itself: %v", err)
		}
	}
	return killed
}

// A call is the kernel's seccomp_notif, and a reply its seccomp_notif_resp.
type (
	call struct {
		id        uint64
		thread, _ uint32
		number, _ uint32
		_         uint64
		args      [6]uint64
	}
	reply struct {
		id, _    uint64
		_, flags uint32
	}
)

func ioctl[T any](fd int, request uintptr, arg *T) bool {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg)))
	return errno == 0
}

// answer does a sync in place of the real disk, and lets any other call go on.
// Git's sync_file_range counts as one, since an fsync always follows it.
func (d *Disk) answer(c call) *reply {
	file := fmt.Sprintf("/proc/%d/fd/%d", c.thread, c.args[0])
	switch c.number {
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNC_FILE_RANGE, unix.SYS_SYNCFS:
		if path, _ := os.Readlink(file); d.Ignores != nil && d.Ignores(path) {
			break
		} else if c.number == unix.SYS_SYNCFS {
			d.SyncTree(d.root)
		} else {
			d.sync(file, false)
		}
	default:
		return &reply{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	}
	return &reply{id: c.id}
}

// startFiltered starts commands from a thread that has the filter, and ends with it.
func startFiltered(commands []*exec.Cmd) (listener int, err error) {
	steps := []uint32{
		unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNC_FILE_RANGE, unix.SYS_SYNCFS,
		unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_MKDIRAT, unix.SYS_LINKAT, unix.SYS_UNLINKAT,
	}
	if runtime.GOARCH == "amd64" {
		steps = append(steps, 82, 83, 86, 87) // rename, mkdir, link and unlink
	}
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for i, number := range steps {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jt: uint8(len(steps) - i)})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF})
	program, done := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}, make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // without it, the next call fails
		fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(program)))
		if listener = int(fd); errno != 0 {
			listener, err = -1, errno
			return
		}
		for _, cmd := range commands {
			err = errors.Join(err, cmd.Start())
		}
	}()
	<-done
	return listener, err
}
