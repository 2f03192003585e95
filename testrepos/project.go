package testrepos

import "path/filepath"

// The paths of the sample project's workflows.
const (
	TestWorkflow    = ".github/workflows/test.yml"
	ReleaseWorkflow = ".github/workflows/release.yml"
)

// Project returns a small npm package with tests and a release pipeline.
func Project() Files {
	return Files{
		"README.md":  "# lantern\n\nFormats log lines.\n",
		".gitignore": "node_modules/\n.env\n*.log\n",
		"package.json": `{
  "name": "lantern",
  "version": "1.0.0",
  "scripts": {
    "test": "node --test"
  },
  "dependencies": {
    "ms": "2.1.2"
  }
}
`,
		"src/index.js":     "exports.format = (level, line) => `[${level}] ${line}`;\n",
		"tools/release.sh": "#!/bin/sh\nset -e\nnpm publish --provenance\n",
		TestWorkflow: `name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  unit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: npm test
`,
		ReleaseWorkflow: `name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  publish:
    runs-on: ubuntu-latest
    environment: registry
    steps:
      - uses: actions/checkout@v4
      - run: npm ci
      - run: tools/release.sh
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
`,
	}
}

// Risky returns an edit of the sample project that the built-in pack holds.
func Risky() Files {
	return Files{ReleaseWorkflow: Project()[ReleaseWorkflow] + "      - run: npm dist-tag add lantern@1.0.0 latest\n"}
}

// NewProject makes dir/origin.git and a checkout of it, dir/work, with the
// sample project on main. The flags go to git init.
func NewProject(t Failer, dir string, flags ...string) (origin, work *Repo) {
	t.Helper()
	origin = NewRepo(t, filepath.Join(dir, "origin.git"), append([]string{"--bare"}, flags...)...)
	work = NewRepo(t, filepath.Join(dir, "work"), flags...)
	work.Commit("Start", Project())
	work.Git("remote", "add", "origin", origin.Dir)
	work.Git("push", "--quiet", "--set-upstream", "origin", "main")
	return origin, work
}
