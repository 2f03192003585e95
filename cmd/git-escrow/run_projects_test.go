package main

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/dirhash"

	"example.com/git-escrow/testrepos"
)

// In these tests a project takes its dependencies from its language's usual registry, which the world answers for.

// works commits a project, and has a task work in it with no hold and no complaint from escrow.
func (w *networkWorld) works(project testrepos.Files, script string, wanted ...string) {
	w.Helper()
	w.work.Commit("Start a project", project)
	said := w.task(exitDone, script)
	if w.wantAll(said, wanted...); strings.Count(said, "escrow:") > strings.Count(said, "escrow: applied") {
		w.Errorf("escrow had something to say:\n%s", said)
	}
}

// serveFolder answers for a folder of this machine that a Debian package has filled.
func (w *networkWorld) serveFolder(prefix, dir, needed string) {
	if found, _ := filepath.Glob(filepath.Join(dir, needed)); len(found) == 0 {
		w.Skipf("%s has no %s", dir, needed)
	}
	w.mux.HandleFunc(prefix+"/", func(rw http.ResponseWriter, r *http.Request) {
		name, wantsSum := strings.CutSuffix(strings.TrimPrefix(r.URL.Path, prefix), ".sha1")
		if content, err := os.ReadFile(filepath.Join(dir, name)); err != nil {
			http.NotFound(rw, r)
		} else if wantsSum {
			fmt.Fprintf(rw, "%x", sha1.Sum(content))
		} else {
			_, _ = rw.Write(content)
		}
	})
}

func (w *networkWorld) serveNodePackages(names ...string) {
	for _, name := range names {
		packed := tarball(testrepos.Files{"package/package.json": `{"name": "` + name + `", "version": "1.0.0"}`, "package/index.js": "module.exports = 42;\n"})
		w.reply("/"+name+"/-/", packed)
		w.reply("/"+name, fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {"name": %[1]q, "version": "1.0.0",
			"dist": {"tarball": "https://registry.npmjs.org/%[1]s/-/%[1]s-1.0.0.tgz"}}}}`, name))
	}
}

var nodeProject = testrepos.Files{
	".gitignore":       "node_modules/\ndist/\n",
	"package.json":     `{"name": "widget", "version": "1.0.0", "dependencies": {"pad": "1.0.0"}, "scripts": {"build": "node build.js", "test": "node --test"}}`,
	"build.js":         `fs = require("fs"); fs.mkdirSync("dist", {recursive: true}); fs.writeFileSync("dist/pad.json", JSON.stringify(require("pad")));`,
	"test/pad.test.js": `require("assert").equal(require("../dist/pad.json"), 42);`,
}

func TestANodeProjectInstallsBuildsAndTests(t *testing.T) {
	w := newNetworkWorld(t, "", "npm")
	w.serveNodePackages("pad")
	w.reply("POST /-/npm/v1/security/", "{}")
	w.works(nodeProject, "npm install; npm run build; npm test", "added 1 package", "pass 1")
}

func TestPnpmWorksInsideAndOutsideInTurn(t *testing.T) {
	w := newNetworkWorld(t, "", "pnpm", "node")
	w.serveNodePackages("pad", "trim", "wrap")
	w.env = append(w.env, "npm_config_cafile="+w.root+"/roots.pem", "XDG_DATA_HOME="+w.root+"/data")
	w.work.Write(nodeProject)
	w.exits(0, "pnpm", "install")
	w.works(nodeProject, "pnpm add trim; node build.js", "+ trim")
	w.wantAll(w.exits(0, "pnpm", "add", "wrap"), "+ wrap")
	w.exits(0, "node", "-e", "require('trim')")
}

func TestAPythonProjectInstallsBuildsAndTests(t *testing.T) {
	w := newNetworkWorld(t, "", "python3")
	w.env[0] = "PATH=/usr/bin:" + os.Getenv("PATH") // Debian's setuptools needs Debian's Python
	w.serveFolder("/packages", "/usr/share/python-wheels", "wheel-*")
	for _, name := range []string{"setuptools", "wheel"} {
		found, _ := filepath.Glob("/usr/share/python-wheels/" + name + "-*")
		w.reply("/simple/"+name+"/", `<!DOCTYPE html><a href="https://files.pythonhosted.org/packages/`+filepath.Base(found[0])+`">wheel</a>`)
	}
	w.reply("/simple/pad/", `<!DOCTYPE html><a href="https://files.pythonhosted.org/pad-1.0-py3-none-any.whl">wheel</a>`)
	w.reply("/pad-1.0-py3-none-any.whl", zipped(testrepos.Files{
		"pad.py": "width = 42\n", "pad-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: pad\nVersion: 1.0\n",
		"pad-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", "pad-1.0.dist-info/RECORD": "",
	}))
	w.works(testrepos.Files{
		".gitignore":             "build/\n*.egg-info/\n",
		"pyproject.toml":         "[build-system]\nrequires = ['setuptools']\n[project]\nname = 'widget'\nversion = '1'\ndependencies = ['pad']\n[tool.setuptools.packages.find]\nwhere = ['lib']\n",
		"lib/widget/__init__.py": "from pad import width\n",
		"test_widget.py":         "import unittest, widget\nclass T(unittest.TestCase):\n    def test_width(self): self.assertEqual(widget.width, 42)\n",
	}, "python3 -m venv --without-pip .venv; python3 -m pip --python .venv install .; .venv/bin/python -m unittest", "Successfully built widget", "Ran 1 test")
}

func TestAGoProjectInstallsBuildsAndTests(t *testing.T) {
	w := newNetworkWorld(t, "", "go")
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	w.env = append(w.env, "GOCACHE="+strings.TrimSpace(string(cache)), "CGO_ENABLED=0", "GOFLAGS="+os.Getenv("GOFLAGS"))
	const at, manifest = "example.com/pad@v1.0.0/", "module example.com/pad\n"
	module := testrepos.Files{at + "go.mod": manifest, at + "pad.go": "package pad\n\nconst Width = 42\n"}
	open := func(name string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(module[at+filepath.Base(name)])), nil
	}
	sum, _ := dirhash.Hash1([]string{at + "go.mod", at + "pad.go"}, open)
	manifestSum, _ := dirhash.Hash1([]string{"go.mod"}, open)
	w.reply("/example.com/pad/@v/v1.0.0.info", `{"Version": "v1.0.0"}`)
	w.reply("/example.com/pad/@v/v1.0.0.mod", manifest)
	w.reply("/example.com/pad/@v/v1.0.0.zip", zipped(module))
	w.works(testrepos.Files{
		"go.mod":         "module example.com/widget\n\ngo 1.22\n\nrequire example.com/pad v1.0.0\n",
		"go.sum":         "example.com/pad v1.0.0 " + sum + "\nexample.com/pad v1.0.0/go.mod " + manifestSum + "\n",
		"widget.go":      "package widget\n\nimport \"example.com/pad\"\n\nconst Width = pad.Width\n",
		"widget_test.go": "package widget\n\nimport \"testing\"\n\nfunc TestWidth(t *testing.T) { t.Log(Width) }\n",
	}, "go mod download; go list -f 'stale: {{.Stale}}' testing; go build; go test -vet=off -v .", "stale: false", "--- PASS: TestWidth")
	w.wantAll(w.task(exitDone, "GOPROXY=off go test -vet=off -v ."), "(cached)")
	w.wantAll(w.exits(1, "env", "GOPROXY=off", "go", "build"), "GOPROXY=off")
}

func TestARustProjectInstallsBuildsAndTests(t *testing.T) {
	w := newNetworkWorld(t, "", "cargo")
	// Past rustup's wrapper, which wants a home of its own.
	if real, err := exec.Command("rustup", "which", "cargo").Output(); err == nil {
		w.env[0] = "PATH=" + filepath.Dir(strings.TrimSpace(string(real))) + ":" + os.Getenv("PATH")
	}
	crate := tarball(testrepos.Files{"pads-1.0.0/Cargo.toml": "[package]\nname = 'pads'\nversion = '1.0.0'\n", "pads-1.0.0/src/lib.rs": "pub const WIDTH: u8 = 42;\n"})
	w.reply("index.crates.io/config.json", `{"dl": "https://static.crates.io/crates"}`)
	w.reply("index.crates.io/pa/ds/pads", fmt.Sprintf(`{"name": "pads", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256([]byte(crate))))
	w.reply("static.crates.io/", crate)
	w.works(testrepos.Files{
		".gitignore": "target/\n",
		"Cargo.toml": "[package]\nname = 'widget'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\npads = '1'\n",
		"src/lib.rs": "#[test]\nfn width() { assert_eq!(pads::WIDTH, 42); }\n",
	}, "cargo build; cargo test --lib", "Downloaded pads v1.0.0", "1 passed")
}

func TestAMavenProjectInstallsBuildsAndTests(t *testing.T) {
	w := newNetworkWorld(t, "", "mvn", "javac")
	w.serveFolder("/maven2", "/usr/share/maven-repo", "org/apache/maven/plugins/maven-surefire-plugin")
	w.works(testrepos.Files{
		".gitignore":                    "target/\n",
		".mvn/jvm.config":               "-XX:TieredStopAtLevel=1",
		"src/main/java/Widget.java":     "public class Widget { static int width = 42; }\n",
		"src/test/java/WidgetTest.java": "public class WidgetTest { @org.junit.Test public void width() { org.junit.Assert.assertEquals(42, Widget.width); } }\n",
		"pom.xml": `<project><modelVersion>4.0.0</modelVersion>
		<groupId>test.acme</groupId><artifactId>widget</artifactId><version>1</version>
		<properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
		<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency></dependencies></project>`,
	}, "mvn -B test", "Downloaded from central: https://repo.maven.apache.org", "Tests run: 1, Failures: 0", "BUILD SUCCESS")
}
