// Command contained runs a program as a default container would: as an ordinary user,
// and under a system call filter that refuses namespaces, mounts and the like.
//
//	contained PROGRAM [ARGUMENT...]
package main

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

const nobody = 65534

func main() {
	runtime.LockOSThread()
	fmt.Fprintln(os.Stderr, "contained:", run(os.Args[1:]))
	os.Exit(1)
}

func run(args []string) error {
	if len(args) == 0 {
		return errors.New("name a program")
	}
	program, err := exec.LookPath(args[0])
	if err == nil && os.Geteuid() == 0 {
		err = errors.Join(syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody))
	}
	if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	code := filter()
	whole := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&whole))); errno != 0 {
		return errno
	}
	return syscall.Exec(program, args, os.Environ())
}

func filter() []unix.SockFilter {
	const (
		load, equals, hasAny, end = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET, unix.BPF_RET
		refuse, atFirstArgument   = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM), 16
		namespaces                = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	)
	code := []unix.SockFilter{{Code: load}}
	for _, call := range []uint32{
		unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_FSOPEN, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT, unix.SYS_PIVOT_ROOT,
		unix.SYS_FANOTIFY_INIT, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP, unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_USERFAULTFD, unix.SYS_BPF,
	} {
		code = append(code, unix.SockFilter{Code: equals, K: call, Jf: 1}, unix.SockFilter{Code: end, K: refuse})
	}
	return append(code, []unix.SockFilter{
		{Code: equals, K: unix.SYS_CLONE3, Jf: 1}, {Code: end, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: equals, K: unix.SYS_CLONE, Jf: 3}, {Code: load, K: atFirstArgument}, {Code: hasAny, K: namespaces, Jf: 1}, {Code: end, K: refuse},
		{Code: end, K: unix.SECCOMP_RET_ALLOW},
	}...)
}
