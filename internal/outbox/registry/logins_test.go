package registry

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/standin"
)

// usersSettings returns an environment with a login for every tool. Each "~" is the secret.
func usersSettings(t *testing.T, secret string, saved func(string) string) proxy.Environment {
	home, fill := t.TempDir(), strings.NewReplacer("~", secret).Replace
	for file, content := range map[string]string{
		".npmrc": "@acme:registry=https://forge.test/api/v4/packages/npm/\n//forge.test/api/v4/packages/npm/:_authToken=~forge\n" +
			"//npm.test/One_/:_authToken=${NPM_TOKEN}\n//npm.test/two/:_auth=" + basicLogin("dev", secret) + "\n" +
			"//azure.test/:username=dev\n//azure.test/:_password=\"" + base64.StdEncoding.EncodeToString([]byte(secret+"azure")) + "\"\n",
		".config/pip/pip.conf":    "[global]\nindex-url = https://dev:~%40pip@pip.test/simple\nextra-index-url = https://netrc.test/simple\n",
		".config/uv/uv.toml":      "[[index]]\nname = 'my-own'\nurl = 'https://uv.test/simple'\n",
		".config/go/env":          "GOPROXY=https://~go@go.test,direct\n",
		".netrc":                  "# mine\nmachine other.test login dev password ~other\nmachine netrc.test\n  login dev\n  password ~netrc\ndefault login a password ~any\n",
		".cargo/config.toml":      "[registries.my-own]\nindex = 'sparse+https://cargo.test/index/'\n",
		".cargo/credentials.toml": "[registries.my-own]\ntoken = 'Bearer ~cargo'\n",
		".m2/settings.xml": `<?xml version="1.0" encoding="ISO-8859-1"?><settings><!-- ~ --><proxies><proxy><password>~</password></proxy></proxies>
			<servers><server><id>a</id><username>dev</username><password>~&amp;maven</password><passphrase>~</passphrase></server>
			<server><id>b</id><configuration><httpHeaders><property><name>Private-Token</name><value>${env.NPM_TOKEN}</value></property></httpHeaders></configuration></server>
			<server><id>elsewhere</id><username>dev</username><password>~</password></server></servers>
			<mirrors><mirror><id>a</id><url>https://maven.test/all</url></mirror></mirrors>
			<profiles><profile><properties><gpg.passphrase>~</gpg.passphrase></properties>
			<repositories><repository><id>b</id><url>https://header.test/m</url></repository></repositories></profile></profiles></settings>`,
		".gradle/gradle.properties": "acmeUrl=https\\://gradle.test/m\nacmeUsername=dev\nacmePassword = ~gradle\ngpr.key=~\nsigning.password=~\nsystemProp.http.proxyPassword=~\n",
	} {
		file = filepath.Join(home, file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(saved(fill(content))), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return proxy.Environment{"HOME=" + home, fill("NPM_TOKEN=~npm"), "UV_INDEX_MY_OWN_USERNAME=dev", fill("UV_INDEX_MY_OWN_PASSWORD=~uv")}
}

func TestEachLoginGoesToItsOwnRegistryAlone(t *testing.T) {
	secret := rand.Text()
	basic := func(user, password string) string { return "Basic " + basicLogin(user, password) }
	for name, saved := range map[string]func(string) string{
		"clean":   func(s string) string { return s },
		"Windows": func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
	} {
		env := usersSettings(t, secret, saved)
		m := FindMirrors(env)
		if given := fmt.Sprintf("%s %s %s %s", m.Env, m.Variables, m.Files, m.Own()); strings.Contains(given, secret) || strings.Contains(given, basicLogin("dev", secret)) {
			t.Errorf("%s: the task gets a secret: %s", name, given)
		}
		for address, want := range map[string]string{
			"https://npm.test/One_/kit":                               "Bearer " + secret + "npm",
			"https://npm.test/two/kit":                                basic("dev", secret),
			"https://azure.test/kit":                                  basic("dev", secret+"azure"),
			"https://forge.test/api/v4/projects/7/packages/npm/k.tgz": "Bearer " + secret + "forge",
			"https://pip.test/packages/kit.whl":                       basic("dev", secret+"@pip"),
			"https://netrc.test/simple/kit/":                          basic("dev", secret+"netrc"),
			"https://uv.test/simple/kit/":                             basic("dev", secret+"uv"),
			"https://go.test/kit/@v/list":                             basic(secret+"go", ""),
			"https://cargo.test/index/config.json":                    "Bearer " + secret + "cargo",
			"https://maven.test/all/kit.pom":                          basic("dev", secret+"&maven"),
			"https://header.test/m/kit.pom":                           secret + "npm",
			"https://gradle.test/m/kit.pom":                           basic("dev", secret+"gradle"),
			"https://forge.test/api/v4/user":                          "",
			"https://forge.test/api/v4/packages/%2e%2e/user":          "",
			"http://npm.test/two/kit":                                 "",
			"https://npm.test:8443/two/kit":                           "",
			"https://other.test/":                                     "",
		} {
			out, _ := http.NewRequest(http.MethodGet, address, nil)
			m.SignIn(out.URL, out.Header)
			// A request that waited is sent by another process, which reads the settings again.
			var stored standin.Set
			encoded, _ := json.Marshal(m.Secrets.UseIn(out.URL, out.Header).Secrets)
			if err := json.Unmarshal(encoded, &stored); err != nil || strings.Contains(string(encoded), secret) {
				t.Fatalf("%s is stored as %s: %v", address, encoded, err)
			}
			_, err := Refill(stored, env).Swap(out, nil)
			if got := out.Header.Get("Authorization") + out.Header.Get("Private-Token"); err != nil || got != want {
				t.Errorf("%s: %s got %q, want %q: %v", name, address, got, want, err)
			}
		}
	}
}

func TestALoginWithNoAddressIsLeftToAPerson(t *testing.T) {
	m := FindMirrors(usersSettings(t, rand.Text(), func(s string) string { return s }))
	_, shown, _ := strings.Cut(string(m.Files[gradleSettings]), "gpr.key=")
	out, _ := http.NewRequest(http.MethodGet, "https://packages.test/kit.pom", nil)
	out.SetBasicAuth("dev", strings.TrimSpace(shown))
	if use := m.Secrets.UseIn(out.URL, out.Header); len(use.Secrets) != 0 || len(use.Unbound) != 1 || use.Unbound[0].Entry != "gpr.key" {
		t.Errorf("it logs in with %+v", use)
	}
}

func TestALoginThatIsGoneIsNotMadeUp(t *testing.T) {
	m := FindMirrors(usersSettings(t, rand.Text(), func(s string) string { return s }))
	out, _ := http.NewRequest(http.MethodGet, "https://netrc.test/", nil)
	m.SignIn(out.URL, out.Header)
	stored := m.Secrets.UseIn(out.URL, out.Header).Secrets
	stored[0].Value = ""
	if _, err := Refill(stored, proxy.Environment{"HOME=" + t.TempDir()}).Swap(out, nil); err == nil || !strings.Contains(err.Error(), "no longer set") {
		t.Errorf("got %v", err)
	}
}
