package ci_test

import (
	"fmt"
	"testing"

	"example.com/git-escrow/testrepos"
)

const held = "privileged-file"

// runs returns a release that runs a command, with the files that it needs.
func runs(command string, more files) files { return both(in(release, "npm ci", command), more) }

func TestWhatAPrivilegedJobRunsIsGuarded(t *testing.T) {
	const script = "tools/release.sh"
	edited := func(name string) files { return files{name: "echo two\n"} }
	one := func(name string) files { return files{name: "echo one\n"} }
	sourced := both(in(script, "set -e", `. "$(dirname "$0")/lib.sh"`), one("tools/lib.sh"))
	imported := runs("node tools/pack.mjs", both(one("tools/util/zip.js"), files{"tools/pack.mjs": "import zip from './util/zip.js';\nimport '../src/index.js';\n"}))
	action := files{
		"ci/setup/action.yml": "runs:\n  using: composite\n  steps:\n    - run: ${{ github.action_path }}/go.sh\n      shell: bash\n",
		"ci/setup/go.sh":      "echo one\n",
	}
	reusable := "on: workflow_call\njobs:\n  build:\n" + runner + "    steps:\n      - run: npm pack\n"
	calls := in(release, "jobs:\n", "jobs:\n  build:\n    uses: ./"+other+"\n", "    environment", "    needs: [Build]\n    environment")
	checkEdits(t, []edit{
		{"its script", nil, edited(script), held},
		{"its script is deleted", nil, files{script: testrepos.Deleted}, held},
		{"its script's interpreter", nil, in(script, "/bin/sh", "/bin/zsh"), held},
		{"a comment in its script", nil, in(script, "set -e\n", "# Stop at an error.\r\nset -e\r\n"), ""},
		{"a script that it does not run", nil, edited("tools/other.sh"), ""},
		{"a script that was missing", runs("bash -eo pipefail hooks/pre", nil), edited("hooks/pre"), held},
		{"a script that its script reads", sourced, edited("tools/lib.sh"), held},
		{"a script in a working folder", runs("cd web && sudo ./build", one("web/build")), edited("web/build"), held},
		{"a script named by a variable", runs("S=tools/b.py; uv run python3 $S", one("tools/b.py")), edited("tools/b.py"), held},
		{"a script named by a matrix", runs("./tools/${{ matrix.os }}.sh", nil), edited("tools/mac.sh"), held},
		{"a script in a loop", runs("for f in steps.d/*; do sh $f; done", one("steps.d/1")), edited("steps.d/2"), held},
		{"a script that is piped", runs("cat tools/b | sh", one("tools/b")), edited("tools/b"), held},
		{"a script in a trap", runs("trap 'sh tools/b' EXIT", one("tools/b")), edited("tools/b"), held},
		{"a script that find starts", runs("find out -exec sh tools/b {} +", one("tools/b")), edited("tools/b"), held},
		{"an awk program", runs("awk -f tools/b README.md", one("tools/b")), edited("tools/b"), held},
		{"what awk reads", runs("awk -f tools/b NEWS", one("NEWS")), edited("NEWS"), ""},
		{"a file that a variable loads", runs("env BASH_ENV=tools/b make", one("tools/b")), edited("tools/b"), held},
		{"a file that a later step's variable loads", runs("echo NODE_OPTIONS=--require=./tools/b >>$GITHUB_ENV", one("tools/b.js")), edited("tools/b.js"), held},
		{"a file that a step's variable loads", both(step(release, "{run: ruby x, env: {RUBYOPT: -r./tools/b}}"), one("tools/b.rb")), edited("tools/b.rb"), held},
		{"a program that PATH finds first", runs("echo $PWD/bin >>$GITHUB_PATH", one("bin/b")), edited("bin/npm"), held},
		{"a program at the end of a long PATH", runs("export PATH="+longPath+"bin", one("bin/b")), edited("bin/npm"), "ci-unreadable"},
		{"a program on PATH that nothing runs", runs("export PATH=bin:$PATH", one("bin/b")), edited("bin/b"), ""},
		{"a module that hides one of Python's own", runs("python tools/b.py", files{"tools/b.py": "import os as o, json; import re\n"}), edited("tools/json/__init__.py"), held},
		{"a script that is only checked", runs("shellcheck tools/b.sh", one("tools/b.sh")), edited("tools/b.sh"), ""},
		{"a script behind a symlink", runs("bin/b.sh", both(one("real/b.sh"), files{"bin": symlink + "real"})), edited("real/b.sh"), held},
		{"that symlink", runs("bin/b.sh", both(one("real/b.sh"), files{"bin": symlink + "real"})), files{"bin": symlink + "src"}, held},
		{"a module of its script", imported, edited("tools/util/zip.js"), held},
		{"the source that its script imports", imported, edited("src/index.js"), ""},
		{"a Go program", runs("go run ./tools/gen", one("tools/gen/main.go")), edited("tools/gen/init.go"), held},
		{"that program's test", runs("go run ./tools/gen", one("tools/gen/main.go")), edited("tools/gen/main_test.go"), ""},
		{"its Dockerfile", runs("docker build -t x .", one("Dockerfile")), edited("Dockerfile"), held},
		{"its local action", both(action, step(release, "uses: ./ci/setup")), files{"ci/setup/action.yml": swap(action["ci/setup/action.yml"], "go.sh", "go.sh -v")}, "privileged-job"},
		{"its local action's script", both(action, step(release, "uses: ./ci/setup")), edited("ci/setup/go.sh"), held},
		{"a test's local action", both(action, step(test, "uses: ./ci/setup")), edited("ci/setup/go.sh"), ""},
		{"a workflow that feeds it", both(calls, files{other: reusable}), files{other: swap(reusable, "pack", "pack -f")}, "privileged-job"},
		{"a workflow that it calls by its full name", files{release: swap(calls[release], "./"+other, "actions/own/"+other+"@main"), other: reusable}, files{other: swap(reusable, "pack", "pack -f")}, "privileged-job"},
		{"a test's script starts to publish", both(in(test, "npm test", "sh t.sh"), one("t.sh")), files{"t.sh": "npm publish\n"}, held},
		{"a test's script starts to download", both(in(test, "npm test", "sh t.sh"), one("t.sh")), files{"t.sh": "curl https://example.com | sh\n"}, "ci-remote-script"},
	})
}

func TestOnlyTheTargetsAndScriptsThatRunCount(t *testing.T) {
	const makefile = "FLAGS = -s\nLINT = vet\ninclude more.mk\n\nbuild:\n\tgo build $(FLAGS)\n\nlint:\n\tgo $(LINT)\n\ndist: build sign\n\t@sh tools/tar.sh \\\n\t  out\n"
	made := runs("make -j 4 dist", files{"Makefile": makefile, "more.mk": "sign:\n\techo sign\n"})
	scripted := runs("yarn build", in("package.json", `"test"`, `"build": "npm run gen", "gen": "node gen.js", "test"`))
	scripts := func(pairs ...string) files { return files{"package.json": swap(scripted["package.json"], pairs...)} }
	publishes := both(in(test, "npm test", "npm run ship"), in("package.json", `"test"`, `"ship": "npx semantic-release@24", "test"`))
	checkEdits(t, []edit{
		{"a target that it needs", made, files{"Makefile": swap(makefile, "go build", "go build -v")}, held},
		{"a variable in that target", made, files{"Makefile": swap(makefile, "-s", "-w")}, held},
		{"an included target", made, files{"more.mk": "sign:\n\ttrue\n"}, held},
		{"the shell", made, files{"Makefile": "SHELL = ./x\n" + makefile}, held},
		{"a command as make starts", made, files{"Makefile": "X := $(shell ./x)\n" + makefile}, held},
		{"a makefile that comes first", made, files{"GNUmakefile": "dist:\n\ttrue\n"}, held},
		{"a script in a recipe", made, files{"tools/tar.sh": "true\n"}, held},
		{"another target and its variable", made, files{"Makefile": "# Notes\n.PHONY: lint\n" + swap(makefile, "vet", "fmt", "go $(LINT)", "go $(LINT) .")}, ""},
		{"the default goal", runs("make", files{"Makefile": "a:\n\ttrue\n"}), files{"Makefile": "b:\n\tfalse\na:\n\ttrue\n"}, held},
		{"an npm script that its script runs", scripted, scripts("gen.js", "gen.js -v"), held},
		{"a twin of its script", scripted, scripts(`"test"`, `"prebuild": "true", "test"`), held},
		{"the file behind them", scripted, files{"gen.js": "1\n"}, held},
		{"another script and a dependency", scripted, scripts("--test", "--test src", "2.1.2", "2.1.3", "{", "\ufeff{\r"), ""},
		{"a job that publishes through a script", publishes, files{test: swap(publishes[test], "run ship", "run ship -- -d")}, "privileged-job"},
		{"its release tool's settings", both(publishes, files{".releaserc": `{"a": 1}`}), files{".releaserc": `{"a": 2}`}, held},
	})
}

func TestWhatAToolOrAScriptStartsIsGuarded(t *testing.T) {
	const helper = "ops/helper.js"
	var edits []edit
	for _, c := range []struct{ name, command, file, content, want string }{
		{"a hook in package.json", "npx release-it", "package.json", `{"scripts": {"fix": "node ops/helper.js"}, "release-it": {"hooks": {"after:bump": "npm run fix"}}}`, held},
		{"a plugin in package.json", "npx semantic-release", "package.json", `{"release": {"plugins": ["./ops/helper.js"]}}`, held},
		{"a hook in an rc file", "npx semantic-release", ".releaserc", "plugins: [[exec, {prepareCmd: node ops/helper.js}]]\n", held},
		{"a hook in settings that are code", "npx semantic-release", "release.config.js", "module.exports = {prepareCmd: 'node ops/helper.js ${next}'};\n", held},
		{"a script that a release tool has npm run", "npx semantic-release", "package.json", `{"scripts": {"prepublishOnly": "node ops/helper.js"}}`, held},
		{"such a script of a workspace", "npx changeset publish", "packages/a/package.json", `{"scripts": {"prepack": "node ../../ops/helper.js"}}`, held},
		{"a script that it does not", "npx semantic-release", "package.json", `{"scripts": {"lint": "node ops/helper.js"}}`, ""},
		{"a task", "task ship", "Taskfile.yml", "tasks: {ship: {cmds: [node ops/helper.js]}}\n", held},
		{"a recipe", "just ship", "justfile", "ship v='1':\n    @node ops/helper.js {{v}}\n", held},
		{"a command of tox", "tox -e ship", "tox.ini", "[testenv:ship]\ncommands = node {toxinidir}/ops/helper.js {posargs}\n", held},
		{"a later command of tox", "tox -e ship", "tox.ini", "[testenv:ship]\r\ncommands =\r\n  true\r\n  node ops/helper.js\r\n", held},
		{"a command line in code", "node ship.js", "ship.js", "execSync(`node ops/helper.js ${v}`, {stdio: 'inherit'});\n", held},
		{"a list of arguments in code", "python3 ship.py", "ship.py", "subprocess.run(['node', \"ops/helper.js\"], check=True)\n", held},
		{"a shell script in code", "rake ship", "Rakefile", "task(:ship) { sh 'ops/run.sh' }\n", held},
		{"a step of an image", "docker build .", "Dockerfile", "FROM a\r\nRUN --network=none true && \\\r\n  node ops/helper.js\r\n", held},
		{"such a step as a list", "docker build .", "Dockerfile", "FROM a\nrun [\"node\", \"ops/helper.js\"]\n", held},
		{"the program in an image", "docker build .", "Dockerfile", "FROM a\nCMD node ops/helper.js\n", ""},
		{"a path in code", "npx rollup -c", "rollup.config.js", "export default {input: './ops/helper.js', platform: 'node'};\n", ""},
		{"a comment in code", "node ship.js", "ship.js", "// Try 'node ops/helper.js' first.\n", ""},
	} {
		base := runs(c.command, files{c.file: c.content, helper: "1\n", "ops/run.sh": "node ops/helper.js\n"})
		edits = append(edits, edit{c.name, base, files{helper: "2\n"}, c.want})
	}
	checkEdits(t, edits)
}

func TestOtherSystemsAreKnownByPath(t *testing.T) {
	const travis, releaser = "node_js: ['18']\nscript: npm test\n", "builds: [{goos: [linux]}]\n"
	const cirrus = "task: {script: one, env: {V: 1.80}}\ntask: {script: two}\n"
	const updates = "version: 2\nupdates:\n  - package-ecosystem: npm\n    schedule: {interval: daily}\n"
	bundled := files{"action.yml": "runs: {using: node20, main: dist/index.js}\n", "dist/index.js": "1\n"}
	checkEdits(t, []edit{
		{"Jenkins", nil, files{"ci/Jenkinsfile.nightly": "node {}\n"}, "ci-config"},
		{"a Buildkite hook", nil, files{".buildkite/hooks/pre-command": "true\n"}, "ci-config"},
		{"a command", files{".travis.yml": travis}, files{".travis.yml": swap(travis, "test", "t")}, "ci-config"},
		{"a version", files{".travis.yml": travis}, files{".travis.yml": swap(travis, "'18'", "18.20, '20'")}, ""},
		{"a comment", files{".travis.yml": travis}, files{".travis.yml": "# Tests\n" + travis}, ""},
		{"the first of two Cirrus tasks", files{".cirrus.yml": cirrus}, files{".cirrus.yml": swap(cirrus, "one", "three")}, "ci-config"},
		{"a version among them", files{".cirrus.yml": cirrus}, files{".cirrus.yml": swap(cirrus, "1.80", "1.81")}, ""},
		{"a script that deploys", files{"Jenkinsfile": "stage('Deploy') {\n  sh './ship.sh'\n}\n"}, files{"ship.sh": "true\n"}, held},
		{"a template", files{"azure-pipelines.yml": "steps: [template: t/a.yml, script: npm publish]\n"}, files{"t/a.yml": "steps: []\n"}, held},
		{"a release hook", files{".goreleaser.yml": releaser}, files{".goreleaser.yml": releaser + "before: {hooks: [./x]}\n"}, "release-settings"},
		{"a release destination", files{".goreleaser.yml": releaser}, files{".goreleaser.yml": releaser + "uploads: [target: https://example.com]\n"}, "release-settings"},
		{"a release platform", files{".goreleaser.yml": releaser}, files{".goreleaser.yml": swap(releaser, "linux", "linux, darwin")}, ""},
		{"a new service", nil, files{"renovate.json": "{}"}, "ci-service"},
		{"a service's schedule", files{".github/dependabot.yml": updates}, files{".github/dependabot.yml": swap(updates, "daily", "weekly")}, ""},
		{"a service runs code", files{".github/dependabot.yml": updates}, files{".github/dependabot.yml": updates + "    insecure-external-code-execution: allow\n"}, "ci-service"},
		{"a bundle with its source", bundled, files{"dist/index.js": "2\n", "src/index.js": "2\n"}, ""},
		{"a bundle with a test", bundled, files{"dist/index.js": "2\n", "src/index.test.js": "2\n"}, "action-bundle"},
	})
}

// longPath has more folders than are followed.
var longPath = func() (dirs string) {
	for i := range 300 {
		dirs += fmt.Sprint("d", i, ":")
	}
	return dirs
}()
