package ci_test

import "testing"

func TestWhatIsOnlyBuiltIsNoFinding(t *testing.T) {
	const (
		bundler = "import { defineConfig } from 'tsdown';\n\nexport default defineConfig({\n  // What ships.\n  entry: ['src/a.ts'],\n  onSuccess: 'true',\n  clean: true\n});\n"
		site    = "site_name: Lantern\nnav: [index.md]\nplugins: [search]\n"
		made    = "ALL = $(addprefix common-push-,a b)\n%: common-% ;\ncommon-lint:\n\tvet\ncommon-push: $(ALL)\n$(ALL): common-push-%:\n\tdocker push x\n"
	)
	change := func(name, command, path, content, want string, pairs ...string) edit {
		return edit{name, runs(command, files{path: content}), files{path: swap(content, pairs...)}, want}
	}
	bundled := func(name, want string, pairs ...string) edit {
		return change(name, "npx tsdown", "tsdown.config.ts", bundler, want, pairs...)
	}
	inPackage := func(home string) files {
		return runs("node "+home+"/bin/gen.js", files{home + "/package.json": "{}", home + "/bin/gen.js": "import '../src/a.js';\nimport './b.js';\n"})
	}
	making := func(goal string) files { return both(in(test, "npm test", "make "+goal), files{"Makefile": made}) }
	checkEdits(t, []edit{
		{"a package's source", inPackage("packages/core"), files{"packages/core/src/a.js": "1\n"}, ""},
		{"a module beside its script", inPackage("packages/core"), files{"packages/core/bin/b.js": "1\n"}, held},
		{"a tool's source", inPackage("tools/ship"), files{"tools/ship/src/a.js": "1\n"}, held},
		bundled("a bundler's entry", "", "'src/a.ts'", "'src/a.ts', 'src/b.ts'", "clean: true", "dts: {resolve: ['ms']}"),
		bundled("a module's types", "", "clean: true", "dts: {paths: {'@lantern/server': ['src/server.ts']}}"),
		bundled("a comment before them", "", "export default", "// Source → dist.\nexport default"),
		bundled("code before them", held, "export default", "// Run.\rrun();\nexport default"),
		bundled("its command", held, "'true'", "'sh x'"),
		bundled("its loader", held, "clean: true", "module: {rules: [{use: ['./x.js']}]}"),
		bundled("a file outside its output", held, "['src/a.ts']", "{'../tools/x': 'src/a.ts'}"),
		bundled("a call", held, "clean: true", "clean: run('x')"),
		bundled("an index", held, "clean: true", "clean: ''['constructor']"),
		bundled("code after a line end that only JavaScript knows", held, "ships.", "ships.\u2028a: run(),"),
		change("a site's pages", "mkdocs build", "mkdocs.yml", site, "", "index.md", "index.md, more.md"),
		change("its hook", "mkdocs build", "mkdocs.yml", site, held, "plugins", "hooks: [x.py]\nplugins"),
		change("a call among its pages", "mkdocs build", "mkdocs.yml", site, held, "index.md", "!!python/object/apply:os.system [x]"),
		{"a target beside one that publishes", making("lint"), files{"Makefile": swap(made, "vet", "fmt")}, ""},
		{"the one that publishes", making("push"), files{"Makefile": swap(made, "push x", "push y")}, held},
		{"an action that is test data", nil, files{"tests/testdata/action.yml": "runs: {using: composite, steps: [uses: stranger/x@v1]}\n"}, ""},
	})
}

func TestACheckThatAReleaseOnlyWaitsForIsNotPrivileged(t *testing.T) {
	const workflow = "on: [push, pull_request]\njobs:\n  tests:\n" + runner + `    steps:
      - run: npm test
      - {uses: actions/upload-artifact@v4, with: {name: 'report-${{ matrix.os }}'}}
  build:
    needs: tests
` + runner + `    steps:
      - {uses: actions/upload-artifact@v4, with: {name: dist}}
  ship:
    needs: build
    environment: npm
` + runner + `    steps:
      - {uses: actions/download-artifact@v4, with: {name: dist}}
`
	given := func(name, want string, pairs ...string) edit {
		base := swap(workflow, pairs...)
		return edit{name, files{other: base}, files{other: swap(base, "npm test", "npm test -- -v")}, want}
	}
	const download = "download-artifact@v4, with: {name: dist}"
	checkEdits(t, []edit{
		given("it hands nothing over", ""),
		given("the release takes every artifact", "privileged-job", download, "download-artifact@v4"),
		given("the release takes one that no step is seen to leave", "privileged-job", download, "download-artifact@v4, with: {name: app}"),
		given("it has outputs", "privileged-job", "    steps:", "    outputs: {v: x}\n    steps:"),
		given("it runs only for a release", "privileged-job", "[push, pull_request]", "release"),
		{"it starts to leave the release's artifact", files{other: workflow}, files{other: swap(workflow, "report-", "di")}, "privileged-job"},
	})
}
