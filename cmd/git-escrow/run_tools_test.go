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
	w.exits(0, "git-escrow", "approve", "--yes", w.theOnly("push", "held").Task)
	w.wantNothingHeld()
	w.exits(0, "sh", "-ec", `test -z "$(git status --porcelain)"; test -e node_modules/ms/index.js; .venv/bin/python -c 'import json'`)
	if w.origin.Tip("refs/heads/main") != w.work.Tip("refs/heads/main") {
		t.Error("the real remote and the checkout differ")
	}
}

func TestAHuskyHookRunsInside(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "husky", "node")
	w.work.Commit("Add a hook", testrepos.Files{".husky/pre-commit": "echo hook in ${ESCROW_TASK:+a task}; ! grep -q TODO README.md\n"})
	token := testrepos.MadeUpToken()
	w.write(testrepos.Files{"home/.config/husky/init.sh": "echo set up\n", "home/.huskyrc": "export FORGE=" + token + "\n"})
	w.exits(0, "husky")
	said := w.task(0, "test ! -e ~/.huskyrc; husky; echo TODO >> README.md; if git commit -qam Early; then exit 1; fi; echo done > README.md; git commit -qam Done")
	w.wantAll(said, "set up", "hook in a task", `.huskyrc" is not in the sandbox, since it holds a secret`, "pre-commit script failed")
	w.wantAll(w.work.Git("log", "-1", "--format=%s"), "Done")
}

func TestPreCommitRunsFromTheUsersCache(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "pre-commit")
	w.env = append(w.env, "XDG_CACHE_HOME="+w.root+"/cache")
	_, hooks := testrepos.NewProject(t, w.root+"/hooks")
	hooks.Commit("Add a hook", testrepos.Files{".pre-commit-hooks.yaml": "- {id: todo, name: nothing to do, entry: TODO, language: pygrep, files: md$}\n"})
	w.work.Commit("Use it", testrepos.Files{".pre-commit-config.yaml": "repos: [{repo: " + hooks.Dir + ", rev: " + hooks.Tip("HEAD") + ", hooks: [id: todo]}]\n"})
	w.exits(0, "pre-commit", "install", "--install-hooks")
	said := w.task(0, "test ! -e "+hooks.Dir+"; echo TODO >> README.md; if git commit -qam Early; then exit 1; fi; echo done > README.md; git commit -qam Done")
	w.wantAll(said, "Failed", "Passed")
}

func TestMisePicksTheSameVersionInside(t *testing.T) {
	w, token := newNetworkWorld(t, "", "mise"), testrepos.MadeUpToken()
	for _, tool := range []string{"node/18.1.0", "node/19.1.0", "go/1.20.1"} {
		program := ".local/share/mise/installs/" + tool + "/bin/" + filepath.Dir(tool)
		w.write(testrepos.Files{"home/" + program: "#!/bin/sh\necho " + tool + "\n"})
		w.exits(0, "chmod", "+x", w.home+"/"+program)
	}
	w.write(testrepos.Files{
		"home/.config/mise/config.toml": "\ufeff[tools]\r\nnode = '18.1.0'\r\n[env]\r\nFORGE = '" + token + "'\r\n",
		".tool-versions":                "go 1.20.1\n",
	})
	w.work.Commit("Pin Node", testrepos.Files{"app/mise.toml": "[tools]\nnode = '19.1.0'\n[env]\nMODE = 'test'\n"})
	w.exits(0, "sh", "-ec", "mise trust app; mise reshim")
	w.env = append(w.env, "PATH="+w.home+"/.local/share/mise/shims:"+os.Getenv("PATH"))
	const script, picked = "node; go; cd app; node", "node/18.1.0\ngo/1.20.1\nnode/19.1.0\n"
	w.wantAll(w.exits(0, "sh", "-ec", script), picked)
	said := w.task(0, script+"; cat ~/.config/mise/config.toml")
	if w.wantAll(said, picked); strings.Contains(said, token) {
		t.Errorf("a variable of mise's came in:\n%s", said)
	}
}

func TestAPullOfWhatGitCryptHidesIsApplied(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "git-crypt")
	first, second := testrepos.MadeUpToken(), testrepos.MadeUpToken()
	w.exits(0, "sh", "-ec", `git-crypt init; git-crypt export-key ../key; echo 'deploy.txt filter=git-crypt diff=git-crypt' > .gitattributes
		echo `+first+` > deploy.txt; git add -A; git commit -qm Hide; git push -q
		git clone -q `+w.origin.Dir+` ../teammate; cd ../teammate; git-crypt unlock ../key
		echo `+second+` > deploy.txt; git commit -qam Rotate; git push -q`)
	w.task(exitDone, "git pull -q --ff-only")
	w.wantAll(w.exits(0, "sh", "-ec", `test -z "$(git status --porcelain)"; cat deploy.txt`), second)
	w.task(exitDenied, "echo "+testrepos.MadeUpToken()+" >> deploy.txt")
}

func TestPlaywrightDrivesChromium(t *testing.T) {
	w := newNetworkWorld(t, "", "chromium", "playwright-core", "node")
	w.reply("site.test/", "<title>a page</title>")
	w.work.Commit("Add a test", testrepos.Files{"look.js": `(async () => {
		const own = require("http").createServer((_, reply) => reply.end("<title>its own</title>")).listen(3000);
		const browser = await require(process.argv[2]).chromium.launch({executablePath: process.argv[3]}), page = await browser.newPage();
		for (const url of ["https://site.test/", "http://localhost:3000/"]) {
			await page.goto(url);
			console.log(await page.title());
		}
		await browser.close();
		own.close();
	})()`})
	w.wantAll(w.task(exitDone, `node look.js "$(dirname "$(realpath "$(command -v playwright-core)")")" "$(command -v chromium)"`), "a page\nits own\n")
}

func TestPsqlReachesAnAllowedSocket(t *testing.T) {
	t.Parallel()
	w, server := newTaskWorld(t, "psql"), testrepos.StartPostgres(t)
	dir, port := server.Socket()
	w.env = append(w.env, "PGHOST="+dir)
	query := "psql -h " + dir + " -p " + port + " -U escrow -Atc 'select 6 * 7' postgres"
	w.follow(w.task(0, "! "+query))
	w.wantAll(w.task(0, query), "42\n")
}
