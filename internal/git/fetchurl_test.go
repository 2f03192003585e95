package git

import "testing"

func TestFetchedNameHoldsNoLogin(t *testing.T) {
	for remote, want := range map[string]string{
		"https://dev:p@ss@forge.test/acme/widget.git/": "https://forge.test/acme/widget",
		"ssh://git@forge.test:2222/acme/widget":        "ssh://forge.test:2222/acme/widget",
		"git@forge.test:acme/widget.git":               "forge.test:acme/widget",
		"/srv/a@b/widget.git":                          "/srv/a@b/widget",
	} {
		if got := FetchedName(remote); got != want {
			t.Errorf("%s is named %q, want %q", remote, got, want)
		}
	}
}
