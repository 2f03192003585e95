package git

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRepoName(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	bare := filepath.Join(root, "lantern.git")
	if _, err := Init(t.Context(), bare, "sha1"); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(bare, filepath.Join(root, "link")); err != nil {
		t.Fatal(err)
	}
	for want, spellings := range map[string][]string{
		"https://forge.example/team/lantern": {
			"https://forge.example/team/lantern.git", "HTTPS://dev:p@ss@Forge.Example:443/team//lantern/", "https://token@forge.example/team/lantern?key=1",
		},
		"http://forge.example:8080/Team/lantern": {"http://forge.example:8080/Team/lantern.git/"},
		"ssh://forge.example/team/lantern":       {"git@forge.example:team/lantern.git", "ssh://git@forge.example:22/team/lantern", "git+ssh://git@forge.example/team/lantern"},
		"ssh://dev@host.example/~/lantern":       {"dev@host.example:lantern.git", "ssh://dev@host.example/~/lantern"},
		"ssh://dev@host.example/lantern":         {"dev@host.example:/lantern.git"},
		"ssh://[::1]/lantern":                    {"git@[::1]:lantern"},
		bare:                                     {bare + "/", "file://" + bare, filepath.Join(root, "lantern"), filepath.Join(root, "link"), AbsoluteURL("../lantern.git", root+"/work")},
	} {
		for _, spelling := range spellings {
			if got := RepoName(spelling); got != want {
				t.Errorf("RepoName(%q) = %q, want %q", spelling, got, want)
			}
		}
	}
}

func TestValidRefAgreesWithGit(t *testing.T) {
	for _, name := range []string{
		"refs/heads/a", "refs/heads/a.b/c", "refs/heads/é", "refs/heads/\xff", "refs/heads/@", "refs/heads/-a", "refs/heads/a./b",
		"refs/heads/", "refs//a", "refs/heads/.a", "refs/heads/a.", "refs/heads/a..b", "refs/heads/a.lock/b", "refs/heads/a@{1}",
		"refs/heads/a b", "refs/heads/a\nb", "refs/heads/a\x7f", "refs/heads/a:b", "refs/heads/*", "refs/heads/a\\b", "refs/heads/a^", "refs/heads/[a",
	} {
		if want := (call{args: []string{"check-ref-format", name}, env: ownEnv()}).run(t.Context()) == nil; ValidRef(name) != want {
			t.Errorf("ValidRef(%q) is not %v", name, want)
		}
	}
}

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
