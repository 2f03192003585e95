package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

// serveRegistry serves one package, ms 2.1.2, as the npm registry that the user's settings name.
func (w *taskWorld) serveRegistry() {
	w.write(testrepos.Files{"ms/package/package.json": `{"name": "ms", "version": "2.1.2"}`, "ms/package/index.js": "module.exports = 42;\n"})
	w.exits(0, "tar", "-C", w.root+"/ms", "-czf", w.root+"/ms/ms.tgz", "package")
	registry := httptest.NewServer(http.FileServer(http.Dir(w.root + "/ms")))
	w.Cleanup(registry.Close)
	w.write(testrepos.Files{
		"ms/ms":       `{"name": "ms", "versions": {"2.1.2": {"name": "ms", "version": "2.1.2", "dist": {"tarball": "` + registry.URL + `/ms.tgz"}}}}`,
		"home/.npmrc": "registry=" + registry.URL + "/\nupdate-notifier=false\naudit=false\nomit-lockfile-registry-resolved=true\n",
	})
}

// systemPython returns a Python that needs nothing from the real home folder.
func systemPython(t *testing.T) string {
	path, err := exec.Command("python3", "-c", "import sys, venv; print(sys.executable)").Output()
	if err != nil {
		t.Skipf("there is no python3 with venv: %v", err)
	}
	return strings.TrimSpace(string(path))
}

func TestOrdinaryWorkEndsWithNothingHeld(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "npm", "tar")
	w.env = append(w.env, "PATH="+filepath.Dir(systemPython(t))+":"+os.Getenv("PATH"))
	w.serveRegistry()
	w.work.Write(testrepos.Files{".git/info/exclude": ".venv/\n"})
	w.work.Clone(w.origin.Dir, w.root+"/teammate").Commit("Add a test", testrepos.Files{
		"test/ms.test.js":         "require('assert').equal(require('ms'), 42);\n",
		testrepos.ReleaseWorkflow: testrepos.Risky()[testrepos.ReleaseWorkflow],
	})
	w.work.Git("-C", w.root+"/teammate", "push", "--quiet")
	said := w.task(exitHeld, `git pull -q --ff-only; npm install; npm test; python3 -m venv --without-pip .venv
		echo '      - run: npm deprecate lantern@0 old' >> `+testrepos.ReleaseWorkflow+`
		git add -A; git commit -qm Work; ! git push`)
	w.wantAll(said, "added 1 package", "pass 1")
	w.approveOnly("push")
	w.wantNothingHeld()
	w.exits(0, "sh", "-ec", `test -z "$(git status --porcelain)"; test -e node_modules/ms/index.js; .venv/bin/python -c 'import json'`)
	if w.origin.Tip("refs/heads/main") != w.work.Tip("refs/heads/main") {
		t.Error("the real remote and the checkout differ")
	}
}

func TestGoTestRunsOnAWarmCache(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "go")
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	w.env = append(w.env, "GOCACHE="+strings.TrimSpace(string(cache)), "GOTOOLCHAIN=local", "GOPROXY=off", "CGO_ENABLED=0", "GOFLAGS="+os.Getenv("GOFLAGS"))
	w.work.Commit("Add a test", testrepos.Files{
		"go.mod":          "module example.com/lantern\n\ngo 1.22\n",
		"lantern_test.go": "package lantern\n\nimport \"testing\"\n\nfunc TestLight(t *testing.T) { t.Log(t.TempDir()) }\n",
	})
	w.exits(0, "go", "build", "testing")
	said := w.task(0, "go list -f 'stale: {{.Stale}}' testing; go test -vet=off -v .")
	w.wantAll(said, "stale: false", "--- PASS: TestLight")
}

func TestAHuskyHookRunsInside(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "husky", "node")
	w.work.Commit("Add a hook", testrepos.Files{".husky/pre-commit": "echo hook in ${ESCROW_TASK:+a task}; ! grep -q TODO README.md\n"})
	w.exits(0, "husky")
	said := w.task(0, "husky; echo TODO >> README.md; if git commit -qam Early; then exit 1; fi; echo done > README.md; git commit -qam Done")
	w.wantAll(said, "hook in a task", "pre-commit script failed")
	w.wantAll(w.work.Git("log", "-1", "--format=%s"), "Done")
}
