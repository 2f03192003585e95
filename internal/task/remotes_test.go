package task

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos"
)

const shadow = "http://127.0.0.1:1"

// checkoutWith returns a checkout that has the settings, as a task reads it.
func checkoutWith(t *testing.T, settings ...string) (*testrepos.Repo, *Checkout) {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	work := testrepos.NewRepo(t, filepath.Join(t.TempDir(), "work"))
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, " = ")
		work.Git("config", "--add", key, value)
	}
	t.Chdir(work.Dir)
	checkout, err := FindCheckout(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return work, checkout
}

// TestEverySpellingLeadsToTheShadow asks the real git where it would go.
func TestEverySpellingLeadsToTheShadow(t *testing.T) {
	for name, c := range map[string]struct {
		settings        []string
		fetches, pushes string // the real remotes that the shadows must stand for
	}{
		"path":      {[]string{"remote.origin.url = /srv/it's here.git"}, "/srv/it's here.git", ""},
		"relative":  {[]string{"remote.origin.url = ../origin.git"}, "/origin.git", ""},
		"file":      {[]string{"remote.origin.url = file:///srv/a.git"}, "file:///srv/a.git", ""},
		"scp":       {[]string{"remote.origin.url = git@forge.example:o/a.git"}, "git@forge.example:o/a.git", ""},
		"ssh":       {[]string{"remote.origin.url = ssh://git@forge.example:2222/o/a"}, "ssh://git@forge.example:2222/o/a", ""},
		"login":     {[]string{"remote.origin.url = https://dev:pass@forge.example/o/a/"}, "https://dev:pass@forge.example/o/a/", ""},
		"pushurl":   {[]string{"remote.origin.url = https://forge.example/o/a", "remote.origin.pushurl = git@forge.example:me/a"}, "https://forge.example/o/a", "git@forge.example:me/a"},
		"insteadOf": {[]string{"remote.origin.url = f:o/a", "url.https://forge.example/.insteadOf = f:"}, "https://forge.example/o/a", ""},
		"push rule": {[]string{"remote.origin.url = https://forge.example/o/a", "url.git@forge.example:.pushInsteadOf = https://forge.example/"}, "https://forge.example/o/a", "git@forge.example:o/a"},
		"two alike": {[]string{"remote.short.url = https://forge.example/o/a", "remote.origin.url = https://forge.example/o/a-docs"}, "https://forge.example/o/a-docs", ""},
	} {
		t.Run(name, func(t *testing.T) {
			work, checkout := checkoutWith(t, c.settings...)
			remotes := findRemotes(checkout.repositories)
			work.Env = append(work.Env, git.SettingsVariable("", routing(remotes, shadow, false)))
			standsFor := func(url string) string {
				for i, r := range remotes {
					if url == shadow+r.shadowPath(i) {
						return strings.TrimPrefix(r.url, filepath.Dir(checkout.Root))
					}
				}
				return "no shadow: " + url
			}
			if c.pushes == "" {
				c.pushes = c.fetches
			}
			fetches, pushes := standsFor(work.Git("remote", "get-url", "origin")), standsFor(work.Git("remote", "get-url", "--push", "origin"))
			if fetches != c.fetches || pushes != c.pushes {
				t.Errorf("fetches from %q and pushes to %q", fetches, pushes)
			}
		})
	}
}

func TestARepositoryWithALongerNameIsNotTheRemote(t *testing.T) {
	handler := serveRemotes([]*remote{{name: "origin", url: "https://dev:pass@forge.example/o/a"}}, func(*remote) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	})
	for path, want := range map[string]int{
		"/git/0/origin.git/info/refs?service=git-upload-pack":           http.StatusTeapot,
		"/git/0/origin.git-docs.git/info/refs?service=git-upload-pack":  http.StatusFound,
		"/git/0/origin.git-docs.git/info/refs?service=git-receive-pack": http.StatusForbidden,
		"/git/1/origin.git/info/refs?service=git-upload-pack":           http.StatusForbidden,
	} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
		to := reply.Header().Get("Location")
		if reply.Code != want || want == http.StatusFound && to != "https://forge.example/o/a-docs.git/info/refs?service=git-upload-pack" {
			t.Errorf("%s: %d %s", path, reply.Code, to)
		}
	}
}

func TestGitsSettingsLoseTheirCredentialsAndNothingElse(t *testing.T) {
	token := testrepos.MadeUpToken()
	const awkward = "!f() { echo \"a\\b\" # c\n\t}; f "
	work, checkout := checkoutWith(t,
		"user.name = Dev", "alias.odd = "+awkward, `branch.a"b.c.merge = refs/heads/main`,
		"remote.origin.url = https://x:"+token+"@forge.example/a", "http.extraHeader = Authorization: Bearer "+token,
		"url.https://"+token+"@forge.example/.insteadOf = f:", "github.user = "+token, "credential.helper = !echo password="+token,
		"alias.deploy = !TOKEN="+token+" make", "lfs.https://"+token+"@forge.example/lfs.locksverify = true", "core.sshCommand = ssh -i key")
	cleaned := string(git.FormatSettings(checkout.repositories[0].settings.cleaned()))
	if strings.Contains(cleaned, token) || strings.Contains(cleaned, "ssh -i") {
		t.Errorf("a credential is left:\n%s", cleaned)
	}
	work.Write(testrepos.Files{".git/config": cleaned})
	for key, want := range map[string]string{"user.name": "Dev", "alias.odd": awkward, `branch.a"b.c.merge`: "refs/heads/main", "remote.origin.url": "https://forge.example/a"} {
		if got, _ := work.Try("config", key); got != want+"\n" {
			t.Errorf("%s is %q", key, got)
		}
	}
}

func TestOnlyTheUsersCommitsAreSigned(t *testing.T) {
	t.Setenv("GIT_COMMITTER_EMAIL", "")
	s := signer{settings: gitSettings{{Key: "commit.gpgsign", Value: "true"}, {Key: "user.email", Value: "dev@example.com"}, {Key: "gpg.program", Value: "true"}}}
	id := strings.Repeat("1", 40)
	commit := "tree " + id + "\nparent " + id + "\nauthor A <a@example.com> 1 +0000\ncommitter Dev <dev@example.com> 1 +0000\n\nFix\n"
	for object, want := range map[string]bool{
		commit: true,
		strings.Replace(commit, "\n\n", "\nencoding latin1\n\n", 1):                                 true,
		strings.Replace(commit, "dev@", "admin@", 1):                                                false,
		"object " + id + "\ntype commit\ntag v1\ntagger Dev <dev@example.com> 1 +0000\n\n" + commit: false,
		"certificate version 0.1\npusher Dev\n":                                                     false,
		"":                                                                                          false,
	} {
		if _, err := s.sign(t.Context(), []byte(object)); (err == nil) != want {
			t.Errorf("%q: %v", object, err)
		}
	}
	if _, err := (signer{settings: s.settings[1:]}).sign(t.Context(), []byte(commit)); err == nil {
		t.Error("a commit was signed for a user who does not sign")
	}
}
