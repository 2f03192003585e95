package sandbox

import (
	"runtime"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	ask     = unix.SECCOMP_RET_USER_NOTIF
	pretend = unix.SECCOMP_RET_ERRNO // succeeds, and does nothing

	// firstUnknownCall is setxattrat. What came with it or later may do what this filter is there to stop.
	firstUnknownCall = 463
)

func argument(n uint32) unix.SockFilter { return load(atFirstArgument + 8*n) }

func failing(errno unix.Errno) unix.SockFilter {
	return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno))
}

// withAny ends a call if one of the bits is set in the loaded word.
func withAny(bits uint32, then unix.SockFilter) instructions {
	return instructions{{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: bits, Jf: 1}, then}
}

// mediation is the filter that closes what Landlock leaves open. It lies on top of
// the one that all sandboxes have. First is the id of the first process.
func mediation(abi, first int) instructions {
	code := instructions{
		load(atArch), {Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: conventionsOf[runtime.GOARCH][0].arch, Jt: 1}, verdict(unknown),
		load(atNumber), {Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: firstUnknownCall, Jf: 1}, verdict(unknown),
	}
	on := func(numbers []uint32, parts ...instructions) {
		for _, number := range numbers {
			code = append(code, when(number, slices.Concat(parts...)...)...)
		}
	}
	calls := func(numbers ...uint32) []uint32 { return numbers }
	do := func(steps ...unix.SockFilter) instructions { return steps }
	allowed, refused, asked := verdict(allow), verdict(refuse), verdict(ask)

	// The network. The first process makes and connects each socket that could lead out.
	on(calls(unix.SYS_SOCKET), do(argument(0)),
		when(unix.AF_NETLINK, slices.Concat(do(argument(2)), when(unix.NETLINK_ROUTE, allowed), do(failing(unix.EPROTONOSUPPORT)))...), do(asked))
	on(calls(unix.SYS_CONNECT, unix.SYS_BIND, unix.SYS_LISTEN), do(asked))
	// One of a pair for datagrams could send to any path.
	on(calls(unix.SYS_SOCKETPAIR), do(argument(1), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: socketKind}),
		when(unix.SOCK_STREAM, allowed), when(unix.SOCK_SEQPACKET, allowed), do(refused))
	fastOpen := append(withAny(unix.MSG_FASTOPEN, failing(unix.EOPNOTSUPP)), allowed) // it connects without connect
	on(calls(unix.SYS_SENDTO, unix.SYS_SENDMMSG), do(argument(3)), fastOpen)
	on(calls(unix.SYS_SENDMSG), do(argument(2)), fastOpen)
	// With SO_REUSEPORT a task could take the connections of a server outside.
	on(calls(unix.SYS_SETSOCKOPT), do(argument(1)),
		when(unix.SOL_SOCKET, slices.Concat(do(argument(2)), when(unix.SO_REUSEPORT, verdict(pretend)), do(allowed))...), do(allowed))

	// What a file has besides its content.
	for number := range fileCalls {
		on(calls(number), do(asked))
	}
	on(calls(unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR), do(failing(unix.EOPNOTSUPP)))
	// File systems have requests of their own, many of which need no right to write. So only those
	// of terminals and sockets pass, and the few others that only read or that write to an open file.
	const fioSetOwn, fiemap = 0x8901, 0xc020660b
	on(calls(unix.SYS_IOCTL), do(argument(1)), when(unix.TIOCGPTPEER, asked), when(fioSetOwn, refused), when(unix.SIOCSPGRP, refused),
		when(unix.FICLONE, allowed), when(unix.FICLONERANGE, allowed), when(unix.FS_IOC_GETFLAGS, allowed), when(fiemap, allowed),
		do(unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: 0xff00}), when('T'<<8, allowed), when(0x8900, allowed), do(failing(unix.ENOTTY)))

	// What the user's processes share, by number or by name.
	on(calls(unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK, unix.SYS_FANOTIFY_INIT), do(verdict(unknown)))

	// Other processes.
	on(calls(unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR),
		do(argument(0)), when(0, allowed), do(asked))
	const ioprioOfProcess = 1
	on(calls(unix.SYS_SETPRIORITY), do(argument(0)), when(unix.PRIO_PROCESS, asked), do(refused))
	on(calls(unix.SYS_IOPRIO_SET), do(argument(0)), when(ioprioOfProcess, asked), do(refused))
	on(calls(unix.SYS_SETPGID), do(argument(1)), when(uint32(first), refused), do(allowed))
	on(calls(unix.SYS_SECCOMP), do(argument(1)), withAny(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, refused), do(allowed))
	if abi < scopedABI {
		on(calls(unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO), do(asked))
		on(calls(unix.SYS_PIDFD_SEND_SIGNAL), do(verdict(unknown)))
		on(calls(unix.SYS_FCNTL), refusing(atSecondArgument, unix.F_SETOWN, unix.F_SETOWN_EX))
	}
	return append(code, allowed)
}
