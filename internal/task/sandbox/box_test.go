package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// These hold for every back end. Each aims only at files, sockets and processes that it has made.

// fails is a shell function for a command that must not work.
const fails = "fails() { if (\"$@\") >/dev/null 2>&1; then echo \"this worked: $*\"; exit 1; fi; }\n"

// perl returns a shell command that runs a program, which holds no single quote.
func perl(t *testing.T, program string) string {
	t.Helper()
	if _, err := os.Stat("/usr/bin/perl"); err != nil {
		t.Skip("perl is not in /usr/bin")
	}
	return "perl -MSocket -e '" + program + "'"
}

func dialing(t *testing.T, host string, port any) string {
	t.Helper()
	return perl(t, fmt.Sprintf(`socket(S, AF_INET, SOCK_STREAM, 0) && connect(S, pack_sockaddr_in(%v, inet_aton("%s"))) or die $!; print <S>`, port, host))
}

func greeter(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, "hello")
		_ = conn.Close()
	}
}

// outside starts a server on the host.
func outside(t *testing.T, network, address string) net.Addr {
	t.Helper()
	listener, err := net.Listen(network, address)
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go greeter(listener)
	return listener.Addr()
}

func shortFolder(t *testing.T) string {
	t.Helper()
	dir, err := newTempFolder()
	check(t, err)
	t.Cleanup(func() { _ = RemoveAll(dir) })
	return dir
}

func TestEachBackEndKeepsToTheListedFiles(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, box *Box) {
		work, fixed, other := folder(t), folder(t, "a", "dir/b", "dir/key", "dir/rc", "state/key"), folder(t, "a")
		built(t, box, Spec{
			Mounts: []Mount{{Kind: Bind, Target: "/work", Source: work}, {Target: fixed}},
			Files: []File{
				{Path: fixed + "/dir/rc", Content: []byte("cleaned")}, {Path: "/home/dev/.config/own", Content: []byte(OwnFolder + "/tool")},
				{Path: OwnFolder + "/tool", Content: []byte("#!/bin/sh\necho ran"), Mode: 0o755},
			},
			Hide: []string{fixed + "/dir/key", fixed + "/state"},
		})
		c := shell(fails + `mkdir d; echo new > d/f; mv d/f f; ln f g; chmod 700 f; touch -t 200102030405 f; ln -s "$OTHER/a" link
			echo x > "${TMPDIR:-/tmp}/x"; echo x > "$HOME/x"; echo x > /dev/null; cat "$FIXED/a" "$FIXED/dir/b"; $(cat "$HOME/.config/own")
			for file in "$OTHER/a" link "$FIXED/dir/key" "$FIXED/dir/rc" "$FIXED/state/key"; do fails grep '[ay]$\|dir' "$file"; done
			for file in "$FIXED/a" "$OTHER/a"; do
				fails cp f "$file"; fails rm "$file"; fails mv "$file" moved; fails ln "$file" linked; fails chmod 600 "$file"; fails touch "$file"
				fails perl -e 'truncate($ARGV[0], 0) or die' "$file"; fails perl -e 'open(F, $ARGV[0]) && chmod(0600, *F) or die' "$file"
			done
			fails chmod 600 link; fails mkdir "$FIXED/new"; fails ls "$OTHER"`)
		var said strings.Builder
		c.Dir, c.Stdout, c.Env = "/work", &said, append(c.Env, "HOME=/home/dev", "FIXED="+fixed, "OTHER="+other)
		if status, err := box.Run(t.Context(), c); status != 0 || err != nil || said.String() != "a\ndir/b\nran\n" {
			t.Fatalf("%d, %v:\n%s", status, err, &said)
		}
		if info, err := os.Stat(work + "/g"); err != nil || info.Mode() != 0o700 || info.ModTime().Year() != 2001 {
			t.Errorf("the task's own file is %v, %v", info, err)
		}
		for _, dir := range []string{fixed, other} {
			if info, err := os.Stat(dir + "/a"); err != nil || info.Mode() != 0o644 || info.Size() != 2 {
				t.Errorf("a file outside is now %v, %v", info, err)
			}
		}
	})
}

func TestEachBackEndReachesOnlyEscrowsListeners(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, box *Box) {
		listener, err := box.Listen(netip.MustParseAddrPort("127.0.0.1:0"))
		check(t, err)
		defer listener.Close()
		go greeter(listener)
		own, dir := addressOf(listener.Addr()).Port(), shortFolder(t)
		other := addressOf(outside(t, "tcp", "127.0.0.1:0")).Port()
		outside(t, "unix", dir+"/socket")
		datagrams, err := net.ListenPacket("udp", "127.0.0.1:0")
		check(t, err)
		defer datagrams.Close()
		built(t, box, Spec{})
		if got := must(t, box, dialing(t, "127.0.0.1", own)); got != "hello" {
			t.Errorf("escrow's listener says %q", got)
		}
		if other != own {
			must(t, box, fails+"fails "+dialing(t, "127.0.0.1", other))
		}
		must(t, box, fails+"fails "+perl(t, `socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un("`+dir+`/socket")) or die`))
		must(t, box, perl(t, fmt.Sprintf(`socket(S, AF_INET, SOCK_DGRAM, 0) && send(S, "inside", 0, pack_sockaddr_in(%d, INADDR_LOOPBACK))`, datagrams.LocalAddr().(*net.UDPAddr).Port)))
		_, err = datagrams.WriteTo([]byte("outside"), datagrams.LocalAddr())
		check(t, err)
		first := make([]byte, 16)
		if n, _, _ := datagrams.ReadFrom(first); string(first[:n]) != "outside" {
			t.Errorf("a datagram came out: %q", first[:n])
		}
	})
}

func TestEachBackEndKeepsSignalsInside(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, box *Box) {
		bystander := exec.Command("sleep", "600")
		check(t, bystander.Start())
		defer func() { _, _ = bystander.Process.Kill(), bystander.Wait() }()
		built(t, box, Spec{})
		must(t, box, fails+fmt.Sprintf("fails kill -0 %d; sleep 600 & kill $!; fails wait $!; trap : USR1; kill -USR1 0", bystander.Process.Pid))
	})
}

func TestEachBackEndLeavesNothingBehind(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, box *Box) {
		built(t, box, Spec{})
		// The output ends only once the process that holds it has.
		must(t, box, "sh -c 'trap \"\" TERM HUP; sleep 600' &")
		own := box.Path(OwnFolder)
		if box.Close(); own != OwnFolder {
			if _, err := os.Stat(filepath.Dir(own)); err == nil {
				t.Errorf("%s is left", own)
			}
		}
	})
}

func TestEachBackEndGivesACommandItsTerminal(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, box *Box) {
		outer, inner, err := built(t, box, Spec{}).Terminal()
		check(t, err)
		defer outer.Close()
		defer inner.Close()
		c := shell("test -t 0; stty size > /dev/null; printf 1 > /dev/tty; printf 2 > /dev/stderr")
		c.Stdin, c.Stdout, c.Stderr, c.Terminal = inner, inner, inner, inner
		c.Args[2] += "; printf 3; read -r _"
		said := make(chan string, 1)
		go func() {
			three := make([]byte, 3)
			_, _ = io.ReadFull(outer, three)
			_, _ = io.WriteString(outer, "\n")
			said <- string(three)
			_, _ = io.Copy(io.Discard, outer)
		}()
		if status, err := box.Run(t.Context(), c); status != 0 || err != nil {
			t.Fatalf("%d, %v", status, err)
		}
		if got := <-said; got != "123" {
			t.Errorf("the terminal shows %q", got)
		}
	})
}

func TestALayoutNeverShowsWhatItCannotHide(t *testing.T) {
	shared := folder(t, "dir/key")
	bind := Mount{Kind: Bind, Target: "/m", Source: shared}
	for name, spec := range map[string]Spec{
		"a hidden path": {Mounts: []Mount{bind}, Hide: []string{shared + "/dir/key"}},
		"a cover":       {Mounts: []Mount{bind}, Files: []File{{Path: "/m/dir/key"}}},
		"a mount":       {Mounts: []Mount{bind, {Target: "/m/dir", Source: folder(t)}}},
	} {
		if _, err := newLayout(spec); !errors.Is(err, errNeedsMounts) {
			t.Errorf("%s in a folder that can be written gives %v", name, err)
		}
	}
}

func TestALayoutFollowsNoPlantedLink(t *testing.T) {
	home, other := folder(t), folder(t, "file")
	check(t, errors.Join(os.Symlink(other, home+"/dir"), os.Symlink(other+"/file", home+"/file")))
	for _, name := range []string{"file", "dir/file"} {
		if l, err := newLayout(Spec{Mounts: []Mount{{Kind: Memory, Target: "/home/dev", Source: home}}, Files: []File{{Path: "/home/dev/" + name}}}); err == nil {
			check(t, RemoveAll(l.Folder))
		}
		if content, _ := os.ReadFile(other + "/file"); string(content) != "file\n" {
			t.Errorf("making %s changed a file outside to %q", name, content)
		}
	}
}

func TestAnUnknownBackEndIsRefused(t *testing.T) {
	t.Setenv(ChoiceVariable, "none")
	if _, err := Start(); err == nil || !strings.Contains(err.Error(), backEnds[0]) {
		t.Errorf("got %v", err)
	}
}

func TestEachBackEndGivesAShellsStatuses(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, box *Box) {
		built(t, box, Spec{})
		for script, want := range map[string]int{"exit 7": 7, "kill -TERM $$": 143} {
			if got, err := box.Run(t.Context(), shell(script)); got != want || err != nil {
				t.Errorf("%s: %d, %v; want %d", script, got, err, want)
			}
		}
		if _, err := box.Run(t.Context(), Command{Args: []string{"no-such-program"}, Dir: "/"}); !errors.Is(err, ErrNotFound) {
			t.Errorf("a missing program gives %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if got, err := box.Run(ctx, shell("sleep 600")); got != 137 || err != nil {
			t.Errorf("a cancelled command: %d, %v", got, err)
		}
	})
}
