package testrepos

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Tester is a Failer that can also skip and clean up. A *testing.T is one.
type Tester interface {
	Failer
	Skipf(format string, args ...any)
	Cleanup(func())
}

// An Account runs programs as a service's user, in a home of its own.
type Account struct {
	Name string
	Home string   // removed when the test ends
	Env  []string // the whole environment of its programs

	credential *syscall.Credential // nil for the current user
}

// NewAccount returns the current user with an empty home. With unprivileged
// set, root is replaced by nobody, for a service that refuses to run as root.
func NewAccount(t Tester, unprivileged bool) *Account {
	t.Helper()
	who, err := user.Current()
	a := &Account{}
	if unprivileged && os.Getuid() == 0 {
		if who, err = user.Lookup("nobody"); err == nil {
			uid, _ := strconv.ParseUint(who.Uid, 10, 32)
			gid, _ := strconv.ParseUint(who.Gid, 10, 32)
			a.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		}
	}
	Must(t, err)
	// Not the test's own folder, which another user cannot enter.
	a.Home, err = os.MkdirTemp("", "escrow-service-")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(a.Home) })
	a.Name = who.Username
	a.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + a.Home, "USER=" + a.Name, "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1"}
	a.Own(t, a.Home)
	return a
}

// Own gives the account a file or a whole folder.
func (a *Account) Own(t Failer, path string) {
	t.Helper()
	if a.credential == nil {
		return
	}
	Must(t, filepath.WalkDir(path, func(name string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(name, int(a.credential.Uid), int(a.credential.Gid)))
	}))
}

// Command prepares a program to run as the account, in its home.
func (a *Account) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = a.Home, append([]string(nil), a.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.credential}
	return cmd
}

// Run runs a program, which must succeed, and returns its trimmed output.
func (a *Account) Run(t Failer, program string, args ...string) string {
	t.Helper()
	var said bytes.Buffer
	cmd := a.Command(program, args...)
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", program, strings.Join(args, " "), err, out, &said)
	}
	return strings.TrimSpace(string(out))
}

// StartService starts cmd and waits until ready says so. The program and its
// children end with the test.
func StartService(t Tester, cmd *exec.Cmd, ready func() bool) {
	t.Helper()
	log, err := os.CreateTemp("", "escrow-service-*.log")
	Must(t, err)
	t.Cleanup(func() { _, _ = log.Close(), os.Remove(log.Name()) })
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setpgid = log, log, true
	Must(t, cmd.Start())
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()
	t.Cleanup(func() {
		select {
		case <-ended:
		default:
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			<-ended
		}
	})
	for patience := time.After(5 * time.Minute); !ready(); {
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-ended:
		case <-patience:
		}
		said, _ := os.ReadFile(log.Name())
		t.Fatalf("%s did not come up:\n%s", cmd.Path, said)
	}
}

// claims keeps the sockets of FreeAddress open for as long as the process lives.
var claims sync.Map

// FreeAddress returns a loopback address on which nothing listens, and which
// stays free for the caller. Its port lies below those that the system gives out
// by itself, and other callers, in any process, find its UDP twin taken.
func FreeAddress(t Failer) string {
	t.Helper()
	const first, count = 20000, 10000
	for range 1000 {
		port := first + rand.IntN(count)
		address := fmt.Sprint("127.0.0.1:", port)
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		claims.Store(address, claim)
		if canBind(port) {
			return address
		}
	}
	t.Fatalf("found no free port from %d to %d", first, first+count-1)
	return ""
}

// canBind tries a TCP port of loopback, and lets no child inherit the socket.
func canBind(port int) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(socket)
	return syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// Listening returns a check of whether an address takes connections.
func Listening(address string) func() bool {
	return func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
}

// versionArgs holds the programs that do not answer --version. Those with no
// argument here would start work, or may use the network, so they are not tried.
var versionArgs = map[string]string{
	"cosign": "version", "go": "version", "ip": "-V", "nginx": "-v", "opa": "version", "ssh": "-V", "tmux": "-V",
	"claude": "", "codex": "", "gemini": "", "gitolite": "", "husky": "", "opencode": "", "sshd": "",
}

// tried holds, for each path, the one try of that program.
var tried sync.Map

// Need returns a program's path. It skips the test under -short, and if the
// program is missing or does not run, as cargo with no toolchain. Servers are
// often in /usr/sbin, which an ordinary user's PATH lacks.
func Need(t Tester, name string) string {
	t.Helper()
	Slow(t)
	path, err := exec.LookPath(name)
	if err != nil {
		path, err = exec.LookPath(filepath.Join("/usr/sbin", name))
	}
	if err != nil {
		t.Skipf("%s is not on PATH", name)
	}
	if arg, listed := versionArgs[name]; arg != "" || !listed {
		try, _ := tried.LoadOrStore(path, sync.OnceValues(exec.Command(path, cmp.Or(arg, "--version")).CombinedOutput))
		if said, err := try.(func() ([]byte, error))(); err != nil {
			t.Skipf("%s is on PATH, but does not run: %v: %s", name, err, said)
		}
	}
	path, err = filepath.EvalSymlinks(path)
	Must(t, err)
	return path
}

func writeFilef(t Failer, path, format string, args ...any) {
	t.Helper()
	Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600)))
}

// Must ends a test on an error.
func Must(t Failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}
