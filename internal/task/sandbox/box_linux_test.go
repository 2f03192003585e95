package sandbox

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestACommandHasNoPrivileges(t *testing.T) {
	box := newBox(t, Spec{})
	status := must(t, box, "cat /proc/self/status")
	for _, want := range []string{"CapEff:\t0000000000000000", "CapPrm:\t0000000000000000", "CapBnd:\t0000000000000000", "CapAmb:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
		if !strings.Contains(status, want) {
			t.Errorf("its status lacks %q:\n%s", want, status)
		}
	}
	must(t, box, `for path in /usr /etc / /proc/sys/kernel/core_pattern; do test ! -w $path; done
		test ! -e /etc/shadow; if ls /proc/1/fd/0/ || readlink /proc/1/exe; then exit 1; fi`)
	if open := must(t, box, "exec ls /proc/self/fd"); open != "0\n1\n2\n3" {
		t.Errorf("it has these descriptors, of which ls opened one: %q", open)
	}
}

func TestEachKindOfMountKeepsItsPromise(t *testing.T) {
	fixed, shared, lower, upper := folder(t, "a"), folder(t), folder(t, "a"), folder(t)
	box := newBox(t, Spec{Mounts: []Mount{
		{Kind: Bind, Target: "/m/shared", Source: shared},
		{Kind: ReadOnly, Target: "/m/fixed", Source: fixed},
		{Kind: Overlay, Target: "/m/copy", Source: lower, Upper: upper, Work: folder(t)},
		{Kind: Memory, Target: "/m"},
		{Target: "/m/missing", Optional: true},
	}})
	must(t, box, "cd /m; touch new shared/new copy/new; rm copy/a; grep a fixed/a; test ! -w fixed; test ! -e missing")
	box.Close()
	for dir, want := range map[string][]string{shared: {"new"}, lower: {"a"}, upper: {"a", "new"}} {
		if got := names(t, dir); !slices.Equal(got, want) {
			t.Errorf("%s holds %q, want %q", dir, got, want)
		}
	}
}

func TestFilesAndHiddenPathsLeaveNoTrace(t *testing.T) {
	for _, kind := range []Kind{ReadOnly, Bind, Overlay} {
		source, upper := folder(t, "dir/config", "dir/key", "state/key"), folder(t)
		box := newBox(t, Spec{
			Mounts: []Mount{{Kind: kind, Target: "/m", Source: source, Upper: upper, Work: folder(t)}},
			Files:  []File{{Path: "/m/dir/config", Content: []byte("cleaned")}},
			Hide:   []string{source + "/dir/key", source + "/state", source + "/state/key", source + "/missing"},
		})
		if got := must(t, box, "grep -r . /m; stat -c %a /m/dir"); got != "/m/dir/config:cleaned\n750" {
			t.Errorf("kind %d shows %q", kind, got)
		}
		box.Close()
		if real, _ := os.ReadFile(source + "/dir/config"); string(real) != "dir/config\n" || names(t, upper) != nil {
			t.Errorf("kind %d left %q and the changes %q", kind, real, names(t, upper))
		}
	}
}

func TestASymlinkInAMountDoesNotLeadToTheHost(t *testing.T) {
	shared, outside := folder(t), folder(t)
	check(t, os.Symlink(outside, shared+"/link"))
	newBox(t, Spec{Mounts: []Mount{{Kind: Bind, Target: "/m", Source: shared}, {Kind: Memory, Target: "/m/link/new", Optional: true}}})
	if made := names(t, outside); made != nil {
		t.Errorf("%q was made on the host", made)
	}
}

func TestNothingOutlivesACommand(t *testing.T) {
	box := newBox(t, Spec{})
	must(t, box, "setsid sh -c 'trap \"\" TERM HUP; sleep 600' &")
	if got := must(t, box, "set -- /proc/[0-9]*; echo $#"); got != "2" {
		t.Errorf("there are %s processes, want the first and the shell", got)
	}
}

func TestLoopbackIsTheBoxesOwn(t *testing.T) {
	box, other := newBox(t, Spec{}), newBox(t, Spec{})
	address := netip.MustParseAddrPort("127.0.0.1:4000")
	listener, err := box.Listen(address)
	check(t, err)
	defer listener.Close()
	if _, err := other.Dial(address); err == nil {
		t.Error("another box reached the listener")
	}
	client, err := box.Dial(address)
	check(t, err)
	_, err = io.WriteString(client, "hello")
	check(t, errors.Join(err, client.Close()))
	server, err := listener.Accept()
	check(t, err)
	defer server.Close()
	if got, _ := io.ReadAll(server); string(got) != "hello" {
		t.Errorf("the listener read %q", got)
	}
}

func TestTheRemedyFitsTheMachine(t *testing.T) {
	for _, c := range []struct{ file, content, want string }{
		{"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "doctor --apparmor"},
		{"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "0\n", "Linux 5.12"},
		{"/proc/sys/user/max_user_namespaces", "0\n", "user.max_user_namespaces"},
		{"/proc/sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"},
		{"/.dockerenv", "", "git escrow serve"},
	} {
		got := remedy(os.ErrPermission, func(path string) ([]byte, error) {
			if path != c.file {
				return nil, os.ErrNotExist
			}
			return []byte(c.content), nil
		})
		if !strings.Contains(got, c.want) {
			t.Errorf("with %s at %q: %s", c.file, c.content, got)
		}
	}
}

// These serve the test that imports toolenv, which imports this package.
var NewBox, Must, Folder, Check, Names = newBox, must, folder, check, names
