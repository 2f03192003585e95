package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

func tarball(files testrepos.Files) string {
	var out bytes.Buffer
	packed := gzip.NewWriter(&out)
	archive := tar.NewWriter(packed)
	for name, content := range files {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
		_, _ = io.WriteString(archive, content)
	}
	archive.Close()
	packed.Close()
	return out.String()
}

func zipped(files testrepos.Files) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for name, content := range files {
		file, _ := archive.Create(name)
		_, _ = io.WriteString(file, content)
	}
	archive.Close()
	return out.String()
}

// Each client reads, and then writes, with no word of a proxy or a certificate.
func TestClientsWorkThroughTheOutboxUnchanged(t *testing.T) {
	for name, c := range map[string]struct{ program, script string }{
		"curl": {"curl", `curl -sS $URL; curl -sS -d hello $URL`},
		"wget": {"wget", `wget -qO- $URL; ! wget -qO- --content-on-error --post-data hello $URL`},
		"Python": {"python3", `python3 -c '
import sys, urllib.request as r
print(r.urlopen(sys.argv[1]).read())
try: r.urlopen(sys.argv[1], b"hello")
except r.HTTPError as e: print(e.read())' $URL`},
		"Node's fetch": {"node", `node -e '
const url = process.argv[1], show = (r) => r.text().then(console.log);
fetch(url).then(show).then(() => fetch(url, {method: "POST", body: "hello"})).then(show)' $URL`},
		"Node's http": {"node", `node -e '
const url = process.argv[1], http = require(url.split(":")[0]);
http.get(url, (r) => r.on("data", (d) => console.log("" + d)).on("end", () => http.request(url, {method: "POST"}, (r) => r.pipe(process.stdout)).end("hello")))' $URL`},
	} {
		for _, scheme := range []string{"http", "https"} {
			t.Run(name+"/"+scheme, func(t *testing.T) {
				w := newNetworkWorld(t, "", c.program)
				w.reply("api.test/a", "pong")
				said := w.task(exitHeld, "URL="+scheme+"://api.test/a\n"+c.script)
				id := w.theOnly("request", "held").ID[:8]
				w.wantAll(said, "pong", "git escrow approve "+id)
				w.wantCalls("", "GET api.test/a")
				w.exits(exitDone, "git-escrow", "approve", "--yes", id)
				w.wantCalls("POST", "POST api.test/a hello")
			})
		}
	}
}

// manyNames returns names of packages that together are longer than what a task may tell strangers.
func manyNames() (names []string) {
	for i := range 40 {
		names = append(names, fmt.Sprintf("p%x", sha256.Sum256([]byte{byte(i)})))
	}
	return names
}

func TestNpmInstallsFreelyAndWaitsToPublish(t *testing.T) {
	w := newNetworkWorld(t, "", "npm")
	token := rand.Text()
	w.env = append(w.env, "NPM_TOKEN="+token)
	w.require("npm.test", "Bearer "+token)
	w.write(testrepos.Files{"home/.npmrc": "registry=https://npm.test/\n//npm.test/:_authToken=${NPM_TOKEN}\n"})
	w.reply("GET npm.test/@acme%2fpad", `{"name": "@acme/pad", "dist-tags": {"latest": "1.0.0"}, "readme": "`+testrepos.MadeUpToken()+`",
		"versions": {"1.0.0": {"name": "@acme/pad", "version": "1.0.0", "dist": {"tarball": "https://npm.test/@acme/pad/-/pad-1.0.0.tgz"}}}}`)
	w.reply("GET npm.test/@acme/pad/-/", tarball(testrepos.Files{
		"package/package.json": `{"name": "@acme/pad", "version": "1.0.0"}`, "package/index.js": `console.log("padded")`,
	}))
	for _, name := range manyNames() {
		manifest := `{"name": "` + name + `", "version": "1.0.0", "dist": {"tarball": "https://npm.test/` + name + `/-/1.tgz"}}`
		w.reply("GET npm.test/"+name, `{"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": `+manifest+`}}`)
		w.reply("GET npm.test/"+name+"/-/", tarball(testrepos.Files{"package/package.json": manifest}))
	}
	w.reply("POST npm.test/-/npm/v1/security/", "{}")
	w.reply("PUT npm.test/", "{}")
	w.work.Commit("Start a package", testrepos.Files{"package.json": `{"name": "widget", "version": "1.0.0"}`})
	w.wantAll(w.task(exitDone, `npm install @acme/pad `+strings.Join(manyNames(), " ")+`; node -e 'require("@acme/pad")'`), "padded", "0 vulnerabilities")
	if len(w.got("POST npm.test/-/npm/v1/security/")) == 0 {
		t.Error("the audit was not sent")
	}

	said := w.task(exitHeld, `! npm publish`)
	id := w.theOnly("request", "held").ID[:8]
	w.wantAll(said, "npm error 403 403 Forbidden - PUT https://npm.test/widget - escrow: held as "+id)
	w.wantCalls("PUT")
	w.wantAll(w.exits(exitDone, "git-escrow", "show", id), "the real value of //npm.test/:_authToken in ")
	if w.approveOnly("request"); len(w.got("PUT npm.test/widget")) != 1 {
		t.Errorf("the registry got %.200q", w.got("PUT"))
	}
}

func TestGoDownloadsFreely(t *testing.T) {
	w := newNetworkWorld(t, "", "go")
	mirror := httptest.NewServer(w)
	defer mirror.Close()
	module := "module example.test/pad\n"
	for _, name := range manyNames() {
		module += "require far.test/" + name + " v1.0.0\n"
		w.reply("/far.test/"+name+"/@v/v1.0.0.mod", "module far.test/"+name+"\n")
	}
	w.reply("/example.test/pad/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)
	w.reply("/example.test/pad/@v/v1.0.0.mod", module)
	w.reply("/example.test/pad/@v/v1.0.0.zip", zipped(testrepos.Files{"example.test/pad@v1.0.0/go.mod": module}))
	w.work.Commit("Start a module", testrepos.Files{"go.mod": "module example.test/widget\n\nrequire example.test/pad v1.0.0\n"})
	w.env = append(w.env, "GOSUMDB=off")
	token := rand.Text()
	w.require("go.test", basicAuth("dev", token))
	w.write(testrepos.Files{"home/.netrc": "machine go.test login dev password " + token + "\n"})
	for _, proxy := range []string{mirror.URL, "https://go.test"} {
		w.env = append(w.env, "GOPROXY="+proxy)
		w.task(exitDone, "GOMODCACHE=/tmp/modules go mod download example.test/pad; GOMODCACHE=/tmp/modules go mod graph")
		if _, host, _ := strings.Cut(proxy, "://"); len(w.got("GET "+host+"/example.test/pad/@v/v1.0.0.zip")) != 1 {
			t.Errorf("%s got %q", host, w.got(""))
		} else if got := w.got("GET " + host + "/far.test/"); len(got) != len(manyNames()) {
			t.Errorf("%s was asked for %d of the modules that pad requires", host, len(got))
		}
	}
}

func TestPipInstallsFreely(t *testing.T) {
	w := newNetworkWorld(t, "", "pip", "python3")
	token := rand.Text()
	w.require("pip.test", basicAuth("dev", token))
	w.require("wheels.test", "")
	w.write(testrepos.Files{"home/.config/pip/pip.conf": "[global]\nindex-url = https://dev:" + token + "@pip.test/simple\n"})
	for _, name := range append(manyNames(), "pad") {
		wheel, info := name+"-1.0-py3-none-any.whl", name+"-1.0.dist-info/"
		w.reply("pip.test/simple/"+name+"/", `<!DOCTYPE html><a href="https://wheels.test/`+wheel+`">`+wheel+`</a>`)
		w.reply("wheels.test/"+wheel, zipped(testrepos.Files{
			name + ".py":      `print("padded")`,
			info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0\n",
			info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			info + "RECORD":   "",
		}))
	}
	w.wantAll(w.task(exitDone, `python=$(python3 -c 'import sys; print(sys.executable)')
		"$python" -m pip install --target /tmp/lib pad `+strings.Join(manyNames(), " ")+`; PYTHONPATH=/tmp/lib "$python" -m pad`), "padded")
}

func TestCargoFetchesFreely(t *testing.T) {
	w := newNetworkWorld(t, "", "cargo")
	token := rand.Text()
	w.require("own.test", token)
	w.write(testrepos.Files{
		"home/.cargo/config.toml": "[source.crates-io]\nreplace-with = 'mirror'\n[source.mirror]\nregistry = 'sparse+https://cargo.test/'\n" +
			"[registries.acme]\nindex = 'sparse+https://own.test/index/'\n",
		"home/.cargo/credentials.toml": "[registries.acme]\ntoken = '" + token + "'\n",
	})
	// Past rustup's wrapper, which wants a home of its own.
	if real, err := exec.Command("rustup", "which", "cargo").Output(); err == nil {
		w.env[0] = "PATH=" + filepath.Dir(strings.TrimSpace(string(real))) + ":" + strings.TrimPrefix(w.env[0], "PATH=")
	}
	crate := tarball(testrepos.Files{"pads-1.0.0/Cargo.toml": "[package]\nname = 'pads'\nversion = '1.0.0'\n", "pads-1.0.0/src/lib.rs": ""})
	w.reply("cargo.test/config.json", `{"dl": "https://crates.test/crates"}`)
	w.reply("cargo.test/pa/ds/pads", fmt.Sprintf(`{"name": "pads", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))))
	w.reply("crates.test/", crate)
	w.work.Commit("Start a crate", testrepos.Files{"Cargo.toml": "[package]\nname = 'widget'\nversion = '1.0.0'\n[dependencies]\npads = '1'\n", "src/lib.rs": "\n"})
	own := tarball(testrepos.Files{"kits-1.0.0/Cargo.toml": "[package]\nname = 'kits'\nversion = '1.0.0'\n", "kits-1.0.0/src/lib.rs": ""})
	w.reply("own.test/index/config.json", `{"dl": "https://own.test/crates", "auth-required": true}`)
	w.reply("own.test/index/ki/ts/kits", fmt.Sprintf(`{"name": "kits", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(own))))
	w.reply("own.test/crates/", own)
	w.wantAll(w.task(exitDone, `echo "kits = { version = '1', registry = 'acme' }" >> Cargo.toml; cargo fetch`), "Downloaded pads v1.0.0", "Downloaded kits v1.0.0")
	w.wantNothingHeld()
}

func TestMavenSignsInToTheUsersMirror(t *testing.T) {
	w, token := newNetworkWorld(t, "", "mvn"), rand.Text()
	mirror := httptest.NewServer(w)
	defer mirror.Close()
	w.require(mirror.Listener.Addr().String(), basicAuth("dev", token))
	const parent = "<groupId>test.acme</groupId><artifactId>parent</artifactId><version>1</version>"
	w.reply("/maven/test/acme/parent/1/parent-1.pom", "<project><modelVersion>4.0.0</modelVersion>"+parent+"<packaging>pom</packaging></project>")
	w.write(testrepos.Files{"home/.m2/settings.xml": `<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
		<servers><server><id>acme</id><username>dev</username><password>` + token + `</password></server></servers>
		<mirrors><mirror><id>acme</id><mirrorOf>*</mirrorOf><url>` + mirror.URL + `/maven</url></mirror></mirrors></settings>`})
	w.work.Commit("Start a project", testrepos.Files{"pom.xml": "<project><modelVersion>4.0.0</modelVersion><parent>" + parent + "</parent><artifactId>widget</artifactId></project>"})
	said := w.task(exitDone, "MAVEN_OPTS=-XX:TieredStopAtLevel=1 mvn -B validate; cat ~/.m2/settings.xml")
	if w.wantAll(said, "BUILD SUCCESS", "EscrowStandIn"); strings.Contains(said, token) {
		t.Errorf("the task saw the password:\n%s", said)
	}
}

func basicAuth(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}
