package toolenv

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// plant makes files below root. Content that starts with "->" makes a symlink,
// and with "#!" a program.
func plant(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path, mode := filepath.Join(root, name), os.FileMode(0o644)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		if link, ok := strings.CutPrefix(content, "->"); ok && err == nil {
			err = os.Symlink(link, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), mode)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestToolchainsShowProgramsAndNothingBesideThem(t *testing.T) {
	home := t.TempDir()
	plant(t, home, map[string]string{
		".nvm/versions/node/v22/bin/node":   "#!",
		".local/bin/tool":                   "->../share/tool/versions/1",
		".local/share/tool/versions/1":      "#!",
		".local/bin/agent":                  "->" + home + "/npm/lib/node_modules/agent/cli.js",
		"npm/lib/node_modules/agent/cli.js": "#!",
		".local/bin/key":                    "->../../.ssh/id",
		".local/lib/python3/site.py":        "",
		".local/share/keyrings/login":       "",
		".ssh/id":                           "",
		"sdk/go/bin/go":                     "#!",
		"sdk/go/go.env":                     "",
		"other-project/bin/setup":           "#!",
		"other-project/.env":                "",
		"loose-program":                     "#!",
		"work/node_modules/.bin/planted":    "->" + home + "/private/script",
		"private/script":                    "#!",
	})
	for _, variable := range toolchainVariables {
		t.Setenv(variable, "")
	}
	t.Setenv("JAVA_HOME", home)
	t.Setenv("PATH", strings.ReplaceAll("~:~/.local/bin:~/.nvm/versions/node/v22/bin:~/sdk/go/bin:~/other-project/bin:~/work/node_modules/.bin:.:/usr/bin", "~", home))
	var got []string
	for _, m := range Toolchains(home, home+"/work") {
		got = append(got, strings.TrimPrefix(m.Target, home+"/"))
	}
	slices.Sort(got)
	want := []string{".local/bin", ".local/lib", ".local/share/tool/versions/1", ".nvm", "loose-program", "npm/lib/node_modules", "other-project/bin", "sdk/go"}
	if !slices.Equal(got, want) {
		t.Errorf("mounted %q\nwant    %q", got, want)
	}
}

func TestTheEnvironmentIsAnAllowList(t *testing.T) {
	for name, value := range map[string]string{
		"TERM": "xterm", "GOPROXY": "https://dev:hunter22@proxy.example,direct", "SERVICE_KEY": "x", "SSH_AUTH_SOCK": "/s", "APP_URL": "db://a:b@c",
	} {
		t.Setenv(name, value)
	}
	env := Environment([]string{"APP_*"})
	for entry, want := range map[string]bool{
		"TERM=xterm": true, "GOPROXY=https://proxy.example,direct": true, "APP_URL=db://a:b@c": true, "SERVICE_KEY=x": false, "SSH_AUTH_SOCK=/s": false,
	} {
		if slices.Contains(env, entry) != want {
			t.Errorf("%s is inside: %v", entry, !want)
		}
	}
}

func TestLoginsLeaveURLs(t *testing.T) {
	for written, want := range map[string]string{
		"https://token@forge.example/a.git":    "https://forge.example/a.git",
		"HTTP://dev:p@ss@forge.example/@scope": "HTTP://forge.example/@scope",
		"ssh://dev:pass@forge.example/a":       "ssh://dev@forge.example/a",
		"ssh://git@forge.example:22/a":         "ssh://git@forge.example:22/a",
		"git@forge.example:a.git":              "git@forge.example:a.git",
	} {
		if got := WithoutLogins(written); got != want {
			t.Errorf("%s became %s", written, got)
		}
	}
}

func TestPackageSettingsLoseTheirCredentials(t *testing.T) {
	for file, want := range map[string]string{
		"\ufeff@acme:registry=https://a:b@npm.example/\r\n//npm.example/:_authToken=t\r\n; old token: t\r\n_AUTH = t\r\nfund=false\r\n": "@acme:registry=https://npm.example/\nfund=false\n",
		"[global]\nextra-index-url =\n  https://t@one.example\n  https://two.example\nproxy = http://p\n":                               "[global]\nextra-index-url =\n  https://one.example\n  https://two.example\n",
		"[registry]\ncredential-provider = [\n  \"cargo:token\",\n]\n[env]\nDB = \"t\"\n[build]\njobs = 2\n":                            "[registry]\n[build]\njobs = 2\n",
		"GOPROXY=https://t@go.example\nGOAUTH=netrc\n":                                                                                  "GOPROXY=https://go.example\n",
	} {
		if got := string(cleanSettings([]byte(file))); got != want {
			t.Errorf("%q\nbecame %q\nwant   %q", file, got, want)
		}
	}
}
