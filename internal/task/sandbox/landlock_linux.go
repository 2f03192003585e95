package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Versions of Landlock's interface.
const (
	leastABI  = 3 // before it, any file of the user's can be emptied
	scopedABI = 6 // from it on, Landlock itself keeps signals inside
)

// mostABI is lowered by tests, to do what an older kernel needs.
var mostABI = scopedABI

// landlockABI returns the version to use, or why there is none.
func landlockABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	var system unix.Utsname
	_ = unix.Uname(&system) // it never fails
	return min(int(abi), mostABI), checkABI(int(abi), errno, unix.ByteSliceToString(system.Release[:]))
}

func checkABI(abi int, errno syscall.Errno, kernel string) error {
	switch {
	case errno == unix.EOPNOTSUPP:
		return fmt.Errorf("this kernel, Linux %s, was started without Landlock, which its lsm= option must list", kernel)
	case errno != 0:
		return fmt.Errorf("this kernel, Linux %s, offers no Landlock here (%w)", kernel, errno)
	case abi < leastABI:
		return fmt.Errorf("this kernel, Linux %s, has Landlock version %d, which would let a task empty your files; version %d came with Linux 6.2", kernel, abi, leastABI)
	}
	return nil
}

// landlocked is the back end for Linux without namespaces. Landlock keeps commands to
// their files, and a system call filter hands the first process what Landlock cannot judge.
type landlocked struct {
	access
	abi     int
	network network
}

var launcherCommand = []string{"/proc/self/exe"}

func (l *landlocked) prepare() error {
	if _, err := landlockABI(); err != nil {
		return err
	}
	// It acts for commands, and so must have no more rights than they.
	return errors.Join(closeInherited(), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), giveUpPrivileges())
}

func (l *landlocked) build(r request) error {
	l.access, l.abi = r.Access, r.ABI
	return launchProbe(launcherCommand, order{Access: l.access, ABI: l.abi, Probe: r.Probe}, l.adopt)
}

func (l *landlocked) spawn(program string, args []string, attributes *syscall.ProcAttr) (int, error) {
	attributes.Sys.Pdeathsig = unix.SIGKILL
	return launch(launcherCommand, order{Access: l.access, ABI: l.abi, Program: program, Args: args, Env: attributes.Env}, *attributes, l.adopt)
}

func (l *landlocked) adopt(files []*os.File) { go l.mediate(files[0]) }

func (l *landlocked) do(r request) (int, error) {
	switch r.Op {
	case opTerminal:
		return openTerminal()
	case opTap:
		return l.network.tap()
	case opRoute:
		return -1, l.network.route(r.Address, r.To)
	case opVouch:
		return -1, l.network.vouch(r.Address, r.To)
	}
	return -1, errors.ErrUnsupported
}

// killAll goes on until no process is left. Each orphan becomes a child of this one.
func (l *landlocked) killAll() {
	for self := os.Getpid(); ; {
		if pid, err := unix.Wait4(-1, nil, unix.WALL|unix.WNOHANG, nil); errors.Is(err, unix.ECHILD) {
			break
		} else if pid > 0 {
			continue
		}
		for p := range processes {
			if p.parent == self {
				_ = unix.Kill(p.id, unix.SIGKILL)
				if p.group != self && p.group > 1 {
					_ = unix.Kill(-p.group, unix.SIGKILL) // no fork can outrun this
				}
			}
		}
		time.Sleep(time.Millisecond)
	}
	l.network.sweep()
}

const (
	toList  = unix.LANDLOCK_ACCESS_FS_READ_DIR
	toRead  = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_EXECUTE | toList
	toWrite = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	ofFiles = toRead&^toList | toWrite
	// handled are all the rights of leastABI.
	handled = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1
	toOwn   = handled &^ (unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
)

// confineLauncher confines this thread, and returns the descriptor on which its calls wait.
func confineLauncher(o order) ([]*os.File, error) {
	if err := restrictFiles(o); err != nil {
		return nil, fmt.Errorf("cannot confine with Landlock: %w", err)
	}
	if err := filterCalls(); err != nil {
		return nil, err
	}
	code := mediation(o.ABI, os.Getppid())
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno == unix.EBUSY {
		return nil, errors.New("another program already answers for this one's system calls, as in a task or on WSL 2; allow user namespaces instead")
	} else if errno != 0 {
		return nil, fmt.Errorf("cannot filter system calls: %w", errno)
	}
	return []*os.File{os.NewFile(fd, "calls")}, nil
}

func restrictFiles(o order) error {
	attributes := unix.LandlockRulesetAttr{Handled_access_fs: handled}
	if o.ABI >= scopedABI {
		attributes.Scoped = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attributes)), unsafe.Sizeof(attributes), 0)
	if errno != 0 {
		return errno
	}
	rules := ruleset(fd)
	defer unix.Close(int(rules))
	for _, g := range o.Access.Grants {
		if g.Write {
			rules.allow(g.Path, toOwn)
		} else {
			rules.allowBut(g.Path, g.Except)
		}
	}
	rules.allow("/proc", toRead)
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts/ptmx"} {
		rules.allow("/dev/"+name, ofFiles)
	}
	for stream := range 3 {
		rules.allowAgain(stream)
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, fd, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// A ruleset only allows. So a rule that cannot be added does no harm, and is left out.
type ruleset int

// allow follows no symlink at the end of the path.
func (r ruleset) allow(path string, rights uint64) {
	if fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		r.add(fd, rights)
		_ = unix.Close(fd)
	}
}

func (r ruleset) add(fd int, rights uint64) {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= ofFiles
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, _ = unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, uintptr(r), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
}

// allowBut lets a tree be read. A rule covers all below it, so it goes around the exceptions entry by entry.
func (r ruleset) allowBut(path string, except []string) {
	switch {
	case slices.Contains(except, path):
	case !slices.ContainsFunc(except, func(hidden string) bool { return Within(hidden, path) }):
		r.allow(path, toRead)
	default:
		r.allow(path, toList)
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			if entry.Type() != os.ModeSymlink {
				r.allowBut(filepath.Join(path, entry.Name()), except)
			}
		}
	}
}

// allowAgain lets a standard stream be opened as /dev/stderr and the like, for what it is open for.
func (r ruleset) allowAgain(stream int) {
	flags, err := unix.FcntlInt(uintptr(stream), unix.F_GETFL, 0)
	if info, statErr := os.Stat("/proc/self/fd/" + strconv.Itoa(stream)); err == nil && statErr == nil && !info.IsDir() {
		r.add(stream, map[int]uint64{unix.O_RDONLY: toRead, unix.O_WRONLY: toWrite, unix.O_RDWR: ofFiles}[flags&unix.O_ACCMODE])
	}
}
