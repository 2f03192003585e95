package approvers

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/attest"
)

func readTrust(t *testing.T, format string, args ...any) (*Trust, error) {
	path := filepath.Join(t.TempDir(), "trust.toml")
	if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadTrust(path)
}

func TestWhoCountsUnderATrustFile(t *testing.T) {
	gate, ann := attest.NewKey(), attest.NewKey()
	pass := func(issuer, role string, key *attest.Key) attest.Pass {
		p := attest.Pass{Version: attest.PassVersion, Issuer: issuer, Role: role, Holder: "Ann", Repo: "https://forge.example/a", Target: "refs/heads/main"}
		if err := p.Sign(key); err != nil {
			t.Fatal(err)
		}
		return p
	}
	a := &attest.Attestation{Key: gate.Public()}
	a.Checkpoint = "git-escrow/log/5\n20\n" + base64.StdEncoding.EncodeToString(make([]byte, 32)) + "\n\n"
	a.Passes = []attest.Pass{
		pass("ann", attest.RolePerson, ann), pass("bob", attest.RolePerson, ann), pass("bob", attest.RolePerson, gate),
		pass("bob", attest.RoleSignedIn, gate), pass("cat", attest.RoleVouched, gate),
	}
	listed := fmt.Sprintf("\nattestations = [%q]", a.Digest())
	for _, c := range []struct{ top, gate, ann, want string }{
		{want: "ann"},
		{gate: "vouches = true", want: "ann bob"},
		{top: "self_approval = false"},
		{ann: `repos = ["https://forge.example/b"]`},
		{ann: `refs = ["refs/tags/*"]`},
		{ann: `from = "git-escrow/log/5 20"`, want: "ann"},
		{ann: `from = "git-escrow/log/0 99"`, want: "ann"},
		{ann: `from = "git-escrow/log/5 21"`},
		{ann: `from = "git-escrow/other/0 1"`},
		{ann: `until = "git-escrow/log/5 20"` + listed, want: "ann"},
		{ann: `until = "git-escrow/log/5 19"` + listed},
		{ann: `until = "git-escrow/log/5 99"` + "\nattestations = []"},
	} {
		const file = "\ufeffversion = 1\r\n%s\n[[gates]]\nkey = %q\n%s\n[[approvers]]\nname = 'ann'\nkey = %q\n%s\n[[approvers]]\nname = 'bob'\n[[approvers]]\nname = 'cat'\n"
		trust, err := readTrust(t, file, c.top, gate.Public().PEM(), c.gate, ann.Public().PEM(), c.ann)
		if err != nil {
			t.Fatal(err)
		}
		var names []string
		for _, person := range People(trust.Endorsements(a)) {
			names = append(names, person.Name)
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%+v: %q count", c, got)
		}
	}
}

func TestABadTrustFileIsRefused(t *testing.T) {
	key := fmt.Sprintf("key = %q\n", attest.NewKey().Public().PEM())
	start := "version = 1\n[[gates]]\n" + key
	for file, want := range map[string]string{
		"version = 2\nnews = 1":                "has version 2",
		"version = 1":                          "no key under [[gates]]",
		string(attest.NewKey().Public().PEM()): "give it with --key",
		start + "ends = 'x'":                   "unknown setting",
		start + "from = '2026-01-01'":          "not a place in a log",
		start + "until = 'git-escrow/a/0 1'":   "go together",
		start + "[quorum]\n'*' = 0":            "1 or more",
		start + "until = 'git-escrow/a/0 1'\nattestations = []\n[[gates]]\n" + key:        "both with until and without",
		start + "[[approvers]]\nname = 'a'\n" + key + "[[approvers]]\nname = 'b'\n" + key: "the same key",
	} {
		if _, err := readTrust(t, "%s", file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", file, err, want)
		}
	}
}
