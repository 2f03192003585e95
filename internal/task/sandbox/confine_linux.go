package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// giveUpPrivileges gives up, for good, all that this thread and its children could use
// to change the sandbox.
func giveUpPrivileges() error {
	// Commands run under our user id, and must not read our memory or descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot protect the first process: %w", err)
	}
	if err := dropCapabilities(); err != nil {
		return fmt.Errorf("cannot drop capabilities: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("cannot forbid new privileges: %w", err)
	}
	return nil
}

// filterCalls keeps this thread and its children from the calls that reach past any sandbox.
func filterCalls() error {
	conventions, ok := conventionsOf[runtime.GOARCH]
	if !ok {
		return fmt.Errorf("there is no system call filter for %s", runtime.GOARCH)
	}
	code := filter(conventions)
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return fmt.Errorf("cannot filter system calls: %w", errno)
	}
	return nil
}

func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EPERM) {
			break // past the kernel's last one; or an ordinary user, who can gain none
		} else if err != nil {
			return err
		}
	}
	header, none := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &[2]unix.CapUserData{}
	// Capabilities belong to threads. A build with cgo cannot reach the others,
	// which start nothing and which no command can trace.
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(none)), 0)
	if errno != 0 {
		return unix.Capset(header, &none[0])
	}
	return nil
}

// A convention is one way of calling the kernel, with its numbers for the calls
// that reach past the namespaces.
type convention struct {
	arch       uint32
	ioctl      uint32   // can type into the user's terminal
	socket     uint32   // can reach a hypervisor
	socketcall uint32   // makes sockets out of the filter's sight; 0 if there is none
	keys       []uint32 // add_key, request_key and keyctl open the user's keyrings
}

// conventionsOf also lists the 32-bit convention that each processor accepts.
var conventionsOf = map[string][]convention{
	"amd64": {
		{arch: unix.AUDIT_ARCH_X86_64, ioctl: 16, socket: 41, keys: []uint32{248, 249, 250}},
		{arch: unix.AUDIT_ARCH_I386, ioctl: 54, socket: 359, socketcall: 102, keys: []uint32{286, 287, 288}},
	},
	"arm64": {
		{arch: unix.AUDIT_ARCH_AARCH64, ioctl: 29, socket: 198, keys: []uint32{217, 218, 219}},
		{arch: unix.AUDIT_ARCH_ARM, ioctl: 54, socket: 281, keys: []uint32{309, 310, 311}},
	},
}

const (
	// Offsets in the kernel's seccomp_data. Of an argument, the kernel reads only
	// the low half in these calls, and so does the filter.
	atNumber, atArch, atFirstArgument, atSecondArgument = 0, 4, 16, 24

	x32Calls     = 0x40000000 // from here on, amd64's calls have other numbers
	ioURingSetup = 425        // a ring makes sockets out of the filter's sight
	newSocket    = 1          // socketcall's SYS_SOCKET

	allow   = unix.SECCOMP_RET_ALLOW
	refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	unknown = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

type instructions = []unix.SockFilter

func filter(conventions []convention) instructions {
	code := instructions{load(atArch)}
	for _, c := range conventions {
		calls := instructions{load(atNumber), {Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: x32Calls, Jf: 1}, verdict(unknown)}
		for _, number := range append([]uint32{ioURingSetup}, c.keys...) {
			calls = append(calls, when(number, verdict(unknown))...)
		}
		calls = append(calls, when(c.ioctl, refusing(atSecondArgument, unix.TIOCSTI, unix.TIOCLINUX)...)...)
		calls = append(calls, when(c.socket, refusing(atFirstArgument, unix.AF_VSOCK)...)...)
		if c.socketcall != 0 {
			calls = append(calls, when(c.socketcall, refusing(atFirstArgument, newSocket)...)...)
		}
		code = append(code, when(c.arch, append(calls, verdict(allow))...)...)
	}
	return append(code, verdict(unknown))
}

// refusing allows a call unless an argument has one of the values.
func refusing(argument uint32, values ...uint32) instructions {
	code := instructions{load(argument)}
	for _, value := range values {
		code = append(code, when(value, verdict(refuse))...)
	}
	return append(code, verdict(allow))
}

// when runs then, which must end in a verdict, if the loaded word is value.
func when(value uint32, then ...unix.SockFilter) instructions {
	return append(instructions{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jf: uint8(len(then))}}, then...)
}

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func verdict(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}
