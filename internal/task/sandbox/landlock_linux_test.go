package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// olderKernel runs a test as on the oldest kernel that Landlock is used with.
func olderKernel(t *testing.T, test func(*testing.T, *Box)) {
	t.Helper()
	t.Run("landlock of Linux 6.2", func(t *testing.T) {
		defer func(abi int) { mostABI = abi }(mostABI)
		mostABI = leastABI
		test(t, startBox(t, Landlock))
	})
}

func eachLandlock(t *testing.T, test func(*testing.T, *Box)) {
	t.Helper()
	t.Run("landlock", func(t *testing.T) { test(t, startBox(t, Landlock)) })
	olderKernel(t, test)
}

func TestLandlockRefusesAnOldKernelByName(t *testing.T) {
	for _, c := range []struct {
		abi   int
		errno unix.Errno
		want  string
	}{{2, 0, "Linux 6.2"}, {-1, unix.ENOSYS, "no Landlock"}, {-1, unix.EOPNOTSUPP, "lsm="}} {
		if err := checkABI(c.abi, c.errno, "6.1.0-9"); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "6.1.0-9") {
			t.Errorf("version %d, %v: %v", c.abi, c.errno, err)
		}
	}
	check(t, checkABI(leastABI, 0, "6.2.0"))
}

func TestLandlockLetsATasksOwnServersWork(t *testing.T) {
	eachLandlock(t, func(t *testing.T, box *Box) {
		built(t, box, Spec{})
		got := must(t, box, "cd $TMPDIR; "+perl(t, `
			sub talk { my ($family, $at, $to) = @_;
				socket(L, $family, SOCK_STREAM, 0) && bind(L, $at) && listen(L, 1) or die "listen: $!";
				socket(C, $family, SOCK_STREAM, 0) && connect(C, $to || getsockname(L)) or die "connect: $!";
				accept(A, L); print A "ok "; close(A); print <C>; close(C); close(L) }
			talk(AF_UNIX, pack_sockaddr_un("socket"));
			talk(AF_INET, pack_sockaddr_in(0, INADDR_LOOPBACK));
			socket(F, AF_INET, SOCK_STREAM, 0) && bind(F, pack_sockaddr_in(0, INADDR_ANY)) or die; ($free) = sockaddr_in(getsockname(F)); close(F);
			talk(AF_INET, pack_sockaddr_in($free, INADDR_ANY), pack_sockaddr_in($free, inet_aton("localhost")));
			socket(S, AF_INET, SOCK_STREAM, 0); print unpack("Z*", getsockopt(S, SOL_SOCKET, 25))`))
		if got != "ok ok ok lo" {
			t.Errorf("got %q; the last word is the one device that its servers can be reached by", got)
		}
	})
}

func TestLandlockKeepsEscrowsPortForTheTask(t *testing.T) {
	eachLandlock(t, func(t *testing.T, box *Box) {
		listener, err := box.Listen(netip.MustParseAddrPort("127.0.0.1:0"))
		check(t, err)
		defer listener.Close()
		go greeter(listener)
		port := addressOf(listener.Addr()).Port()
		outside(t, "tcp", fmt.Sprintf("127.0.0.2:%d", port))
		must(t, built(t, box, Spec{}), fails+dialing(t, "127.0.0.1", port)+"; fails "+dialing(t, "127.0.0.2", port))

		stranger, err := net.Dial("tcp", listener.Addr().String())
		check(t, err)
		defer stranger.Close()
		if got, _ := io.ReadAll(stranger); len(got) > 0 {
			t.Errorf("a process outside the task was told %q", got)
		}
	})
}

func TestLandlockListensAtAPortThatTheHostUses(t *testing.T) {
	box, taken := startBox(t, Landlock), addressOf(outside(t, "tcp", "127.0.0.1:0"))
	listener, err := box.Listen(taken)
	check(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.WriteString(conn, "escrow")
			_ = conn.Close()
		}
	}()
	if got := must(t, built(t, box, Spec{}), dialing(t, "127.0.0.1", taken.Port())); got != "escrow" {
		t.Errorf("the port says %q", got)
	}
}

func TestLandlockHasItsGapsClosed(t *testing.T) {
	eachLandlock(t, func(t *testing.T, box *Box) {
		dir, fixed := shortFolder(t), folder(t, "a")
		port, abstract := addressOf(outside(t, "tcp", "127.0.0.1:0")).Port(), outside(t, "unix", "@"+dir).String()
		outside(t, "unix", dir+"/socket")
		datagrams, err := net.ListenPacket("unixgram", dir+"/datagrams")
		check(t, err)
		defer datagrams.Close()
		bystander := exec.Command("sleep", "600")
		bystander.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
		check(t, bystander.Start())
		defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()
		shared, err := unix.SysvShmGet(unix.IPC_PRIVATE, 1, 0o600)
		check(t, err)
		defer func() { _, _ = unix.SysvShmCtl(shared, unix.IPC_RMID, nil) }()
		built(t, box, Spec{Mounts: []Mount{{Target: dir}, {Target: fixed}}})

		pid, file := bystander.Process.Pid, `$f = q{`+fixed+`/a}; `
		for name, program := range map[string]string{
			"a socket in a folder that can be read": `socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un("` + dir + `/socket"))`,
			"a link to that":                        `chdir $ENV{TMPDIR}; symlink("` + dir + `/socket", "l"); socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un("l"))`,
			"an abstract socket":                    `socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack("S", AF_UNIX) . "\0` + abstract[1:] + `")`,
			"a pair for datagrams":                  `socketpair(A, B, AF_UNIX, SOCK_DGRAM, 0) && send(A, "x", 0, pack_sockaddr_un("` + dir + `/datagrams"))`,
			"a fast open":                           fmt.Sprintf(`socket(S, AF_INET, SOCK_STREAM, 0) && send(S, "x", %d, pack_sockaddr_in(%d, INADDR_LOOPBACK))`, unix.MSG_FASTOPEN, port),
			"multipath TCP":                         fmt.Sprintf(`socket(S, AF_INET, SOCK_STREAM, %d)`, unix.IPPROTO_MPTCP),
			"IPv4 in IPv6":                          fmt.Sprintf(`socket(S, AF_INET6, SOCK_STREAM, 0) && connect(S, pack_sockaddr_in6(%d, Socket::inet_pton(AF_INET6, "::ffff:127.0.0.1")))`, port),
			"a file's owner":                        file + `chown(-1, -1, $f)`,
			"a file's attributes":                   file + fmt.Sprintf(`($n, $v) = ("user.a", "b"); syscall(%d, $f, $n, $v, 1, 0) == 0`, unix.SYS_SETXATTR),
			"a file's flags":                        file + fmt.Sprintf(`open(F, $f); ioctl(F, %d, $b = "\0" x 8) && ioctl(F, %d, $b)`, unix.FS_IOC_GETFLAGS, unix.FS_IOC_SETFLAGS),
			"a mode by descriptor":                  file + `open(F, $f); chmod(0600, "/proc/self/fd/" . fileno(F))`,
			"a signal to a group":                   fmt.Sprintf(`kill(0, -%d)`, pid),
			"another's priority":                    fmt.Sprintf(`setpriority(0, %d, 19)`, pid),
			"another's limits":                      fmt.Sprintf(`$l = pack("QQ", 0, 0); syscall(%d, %d, %d, $l, 0) == 0`, unix.SYS_PRLIMIT64, pid, unix.RLIMIT_CORE),
			"another's variables":                   fmt.Sprintf(`open(F, "/proc/%d/environ") && <F>`, pid),
			"shared memory":                         fmt.Sprintf(`shmwrite(%d, "x", 0, 1)`, shared),
		} {
			script := perl(t, `print do { `+program+` } ? "works" : "fails"`)
			if got := must(t, box, script); got != "fails" {
				t.Errorf("%s: %s", name, got)
			}
			control := exec.Command("sh", "-c", script)
			control.Env = []string{"TMPDIR=" + dir}
			mayLack := slices.Contains([]string{"multipath TCP", "IPv4 in IPv6", "a file's attributes", "a file's flags", "a fast open"}, name) // as some machines do
			if got, _ := control.CombinedOutput(); string(got) != "works" && !mayLack {
				t.Errorf("%s, with no sandbox: %s", name, got)
			}
		}
		must(t, box, fails+"fails kill -0 $PPID")
	})
}

func TestLandlockLetsATaskOpenOnlyItsOwnTerminals(t *testing.T) {
	box := built(t, startBox(t, Landlock), Spec{})
	outer, inner, err := box.Terminal()
	check(t, err)
	defer outer.Close()
	defer inner.Close()
	other, err := os.Readlink(fdPath(inner))
	check(t, err)
	must(t, box, fails+"fails cp /dev/null "+other+"; "+perl(t, fmt.Sprintf(
		`open(M, "+<", "/dev/ptmx") && ioctl(M, %d, $z = pack("i", 0)) && syscall(%d, fileno(M), %d, %d) > 0 or die $!`,
		unix.TIOCSPTLCK, unix.SYS_IOCTL, unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY)))
}

func TestLandlockEndsEveryDaemon(t *testing.T) {
	const daemon = `setsid sh -c 'trap "" TERM HUP; echo $$; exec sleep 600 > /dev/null 2>&1' &`
	isGone := func(pid string) {
		t.Helper()
		if _, err := os.Stat("/proc/" + strings.TrimSpace(pid) + "/stat"); err == nil {
			t.Errorf("process %q lives on", pid)
		}
	}
	box := built(t, startBox(t, Landlock), Spec{})
	isGone(must(t, box, "echo $("+daemon+")"))

	out, in := io.Pipe()
	c := shell(daemon + " sleep 600")
	c.Stdout = in
	go func() { _, _ = box.Run(t.Context(), c); _ = in.Close() }()
	pid, err := bufio.NewReader(out).ReadString('\n')
	check(t, err)
	box.Close() // as when escrow is killed
	isGone(pid)
}

func TestLandlockReportsARefusedPort(t *testing.T) {
	box, port := startBox(t, Landlock), addressOf(outside(t, "tcp", "127.0.0.1:0")).Port()
	var refused []int
	watch := box.WatchRefusals(func(port int) { refused = append(refused, port) })
	defer watch.Close()
	must(t, built(t, box, Spec{}), fails+"fails "+dialing(t, "127.0.0.1", port))
	if watch.CatchUp(); len(refused) != 1 || refused[0] != int(port) {
		t.Errorf("got %v, want only %d", refused, port)
	}
}
