package config

import (
	"os"
	"strings"
	"testing"
)

func TestPlacesCover(t *testing.T) {
	for _, c := range []struct {
		listed, asked string
		want          bool
	}{
		{"example.com", "https://example.com/a", true},
		{" Example.COM ", "http://EXAMPLE.com.:80", true},
		{"example.com", "https://example.com:8443", false},
		{"example.com", "https://notexample.com", false},
		{"https://example.com", "http://example.com", false},
		{"*.example.com", "https://a.b.example.com", true},
		{"*.example.com", "https://badexample.com", false},
		{"127.0.0.1:8080", "http://localhost:8080", true},
		{"127.0.0.1:8080", "http://127.0.0.1:8081", false},
		{"127.0.0.1:8080", "http://127.0.0.2:8080", false},
		{"[::1]:8080", "http://[0:0::1]:8080", true},
		{"example.com/hooks/1", "https://example.com/hooks/1/x", true},
		{"example.com/hooks/1", "https://example.com/hooks/12", false},
		{"example.com/hooks/1", "https://example.com/hooks/1/%2e%2e/2", false},
		{"example.com/acme/widget", "git@example.com:acme/widget.git", true},
		{"git@example.com:acme/widget.git", "ssh://example.com/acme/widget", true},
		{"/srv/git/widget.git", "/srv/git/widget.git", true},
		{"/srv/git", "https://example.com/srv/git", false},
		{"*", "/srv/git", false},
	} {
		listed, err := ParsePlace(c.listed)
		asked, askedErr := ParsePlace(c.asked)
		if err != nil || askedErr != nil || listed.Covers(asked) != c.want {
			t.Errorf("%q covers %q: want %v (%v, %v)", c.listed, c.asked, c.want, err, askedErr)
		}
	}
}

func TestWrongNetworkSettingsAreNamed(t *testing.T) {
	for settings, want := range map[string]string{
		"[network]\nallow_private = ['10.0.0.0/8']":                    "take a host and a port",
		"[network]\nallow_private = ['host:99999']":                    "is not a place",
		"[network]\nread_hosts = ['a*b.example']":                      "is not a place",
		"[network]\nread_hosts = ['']":                                 "is not a place",
		"[network]\nbody_wait = '0s'":                                  "more than 0",
		"[[credentials]]\nhost = '*.example.com'\nenv = 'A'":           "one host",
		"[[credentials]]\nhost = 'example.com'":                        "exactly one of",
		"[[credentials]]\nhost = 'example.com'\nenv = 'A'\nfile = 'b'": "exactly one of",
		"[[mcp]]\nurl = 'mcp.example/mcp'":                             "needs a url such as",
		"[lineage]\nhidden_files = ['[']":                              "lineage.hidden_files",
	} {
		home := HomeAt(t.TempDir())
		if err := os.WriteFile(home.File(), []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(home); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func TestACredentialNeedsTLSOffLoopback(t *testing.T) {
	all := Credentials{{Host: Place{Host: "example.com"}}, {Host: Place{Host: "127.0.0.1", Port: "3000"}}}
	for asked, want := range map[string]bool{
		"https://example.com/a": true, "http://127.0.0.1:3000": true,
		"http://example.com": false, "https://example.com:444": false, "https://api.example.com": false,
	} {
		if place, _ := ParsePlace(asked); (all.For(place) != nil) != want {
			t.Errorf("%s: want %v", asked, want)
		}
	}
}
