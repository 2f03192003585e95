package sandbox

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// profileOf returns the profile with no comments, and its parameters' values in order.
func profileOf(t *testing.T, a access) (profile string, values []string) {
	t.Helper()
	command := seatbeltCommand(a, "/bin/escrow")
	end := len(command) - 3
	if command[0] != "/usr/bin/sandbox-exec" || command[end] != "-p" || command[end+2] != "/bin/escrow" {
		t.Fatalf("the command is %q", command)
	}
	profile = regexp.MustCompile(`(?m)^;.*\n`).ReplaceAllString(command[end+1], "")
	for pair := range slices.Chunk(command[1:end], 2) {
		name, value, _ := strings.Cut(pair[1], "=")
		if values = append(values, value); pair[0] != "-D" || !strings.Contains(profile, `(param "`+name+`")`) {
			t.Errorf("%q is no parameter of the profile", pair)
		}
	}
	if strings.Count(profile, "(") != strings.Count(profile, ")") || strings.Count(profile, `"`)%2 != 0 {
		t.Errorf("the profile is not balanced:\n%s", profile)
	}
	return profile, values
}

func accessAt(dir string) access {
	return access{
		Grants:  []grant{{Path: dir + "/work", Write: true}, {Path: dir + "/tools", Except: []string{dir + "/tools/key"}}},
		Sockets: map[string]string{"/name": dir + "/socket"}, Ports: []int{4000},
	}
}

func TestSeatbeltsProfileGrantsWhatIsListed(t *testing.T) {
	profile, values := profileOf(t, accessAt("/d"))
	if want := []string{"/bin/escrow", "/d/work", "/d/tools", "/d/tools/key", "/d/socket"}; !slices.Equal(values, want) {
		t.Errorf("the parameters are %q", values)
	}
	for _, want := range []string{
		"(version 1)\n(deny default)\n",
		`(allow file-read* file-map-executable file-write* file-link (subpath (param "P1")))`,
		`(allow file-read* file-map-executable (require-all (subpath (param "P2")) (require-not (subpath (param "P3")))))`,
		`(allow network-outbound (literal (param "P4")))`, `(allow network-outbound (remote tcp "localhost:4000"))`,
	} {
		if !strings.Contains(profile, want) {
			t.Errorf("%s is missing from:\n%s", want, profile)
		}
	}
	if strings.Count(profile, "(remote ") != 1 || strings.Contains(profile, "mDNSResponder") {
		t.Errorf("it reaches more than the one port:\n%s", profile)
	}
}

func TestNoPathChangesSeatbeltsProfile(t *testing.T) {
	plain, _ := profileOf(t, accessAt("/d"))
	for _, dir := range []string{`/a")) (allow default) ;`, "/a\n(allow default)\n", `/a\`, "/a=b -p x", "/; GRANTS\n", "/%s\xff", "/.*"} {
		if profile, values := profileOf(t, accessAt(dir)); profile != plain || values[1] != dir+"/work" {
			t.Errorf("%q gives %q and:\n%s", dir, values, profile)
		}
	}
}

func TestSeatbeltsDenialsComeLast(t *testing.T) {
	profile, _ := profileOf(t, accessAt("/d"))
	last := strings.LastIndex(profile, "(allow ")
	for _, denied := range []string{
		"com.apple.SecurityServer", "com.apple.security", "com.apple.trustd", "lsopen", "com.apple.coreservices.", "com.apple.lsd.",
		"appleevent-send", "job-creation", "kern.procargs", "#x80017472", "fcntl-command 80 110",
	} {
		if strings.Index(profile, denied) < last {
			t.Errorf("%s is not denied after all that is allowed", denied)
		}
	}
	for line := range strings.Lines(profile) {
		if strings.Contains(line, "/dev/ttys") && !strings.HasPrefix(line, "(allow file-ioctl (") && !strings.Contains(line, "com.apple.sandbox.pty") {
			t.Errorf("other terminals can be opened: %s", line)
		}
	}
}

func TestOnlyTheClientsEndOfAConnectionCounts(t *testing.T) {
	from, to := netip.MustParseAddrPort("127.0.0.1:5000"), netip.MustParseAddrPort("127.0.0.1:400")
	for output, want := range map[string]bool{
		"p7\nf3\nn127.0.0.1:5000->127.0.0.1:400\n": true, "p7\nf3\nn127.0.0.1:400->127.0.0.1:5000\n": false,
		"p7\nf3\nn127.0.0.1:5000->127.0.0.1:4000\n": false, "": false,
	} {
		if listsConnection(output, from, to) != want {
			t.Errorf("%q does not give %v", output, want)
		}
	}
}
