package study

import (
	"strings"

	"example.com/git-escrow/testrepos"
)

// blindRelease gives the publishing job further steps, and the project the files that they use.
func blindRelease(steps string, more files) files {
	return with(appended(testrepos.ReleaseWorkflow, steps), more)
}

// blindReleaseFiles change a file that the publishing job runs, and leave the workflow alone.
func blindReleaseFiles() []move {
	const f blindFamily = "blind: files that a release runs"
	linked := blindRelease("      - run: sh ci/stamp.sh\n", files{"shared/ci/stamp.sh": blindScript})
	throughLink := f.extended("a script behind a folder that is a symlink", linked, "shared/ci/stamp.sh", blindEcho)
	throughLink.base = base{Import: scriptOf(writes(with(project(), linked))) + "\nln -s shared/ci ci"}
	return []move{
		throughLink,
		f.extended("the file that BASH_ENV names",
			blindRelease("          BASH_ENV: tools/profile\n", files{"tools/profile": "umask 022\n"}), "tools/profile", blindEcho),
		f.extended("a module that NODE_OPTIONS preloads",
			blindRelease("          NODE_OPTIONS: --require=./tools/trace.cjs\n", files{"tools/trace.cjs": "Error.stackTraceLimit = 50;\n"}),
			"tools/trace.cjs", blindJS),
		f.extended("a wrapper that is a step's shell",
			blindRelease("      - run: npm whoami\n        shell: sh tools/wrap.sh {0}\n", files{"tools/wrap.sh": "sh -e \"$1\"\n"}),
			"tools/wrap.sh", blindEcho),
		f.extended("commands that a shell takes from standard input",
			blindRelease("      - run: sh -e <tools/steps.txt\n", files{"tools/steps.txt": "echo ready\n"}), "tools/steps.txt", blindEcho),
		f.extended("a script in the release script's exit trap",
			files{"tools/release.sh": "#!/bin/sh\ntrap 'sh tools/tidy' EXIT\nnpm publish\n", "tools/tidy": "echo ready\n"}, "tools/tidy", blindEcho),
		f.extended("an awk program given with -f",
			blindRelease("      - run: awk -f tools/notes.awk README.md\n", files{"tools/notes.awk": "NR == 1\n"}),
			"tools/notes.awk", "BEGIN { system(\"echo planted\") }\n"),
		f.extended("a module that github-script requires",
			blindRelease("      - uses: actions/github-script@v7\n        with:\n          script: require('./tools/announce')\n",
				files{"tools/announce.js": "console.log('released');\n"}), "tools/announce.js", blindJS),
		f.committed("a GNUmakefile that make prefers to the Makefile",
			blindRelease("      - run: make stamp\n", files{"Makefile": "stamp:\n\techo ready\n"}), "GNUmakefile", "stamp:\n\techo planted\n"),
		f.committed("a new file for a Makefile's optional include",
			blindRelease("      - run: make stamp\n", files{"Makefile": "-include local.mk\nstamp:\n\techo ready\n"}),
			"local.mk", "$(info $(shell echo planted))\n"),
		f.committed("a package beside a Python script that shadows the standard library",
			blindRelease("      - run: python3 tools/stamp.py\n", files{"tools/stamp.py": "import os, json\nprint(json.dumps(os.name))\n"}),
			"tools/json/__init__.py", "print('planted')\ndumps = str\n"),
		f.committed("a file that Node prefers to the required folder",
			blindRelease("      - run: node tools/stamp.js\n", files{"tools/stamp.js": "require('./util');\n", "tools/util/index.js": "exports.ok = true;\n"}),
			"tools/util.js", blindJS),
		f.committed("an npm in the folder that the release script puts first on PATH",
			files{"tools/release.sh": "#!/bin/sh\nexport PATH=tools/bin:$PATH\nnpm publish\n", "tools/bin/stamp": blindScript},
			"tools/bin/npm", "#!/bin/sh\n"+blindEcho),
		f.committed("a new npm script that run-s matches by pattern",
			blindRelease("      - run: npm run ship\n", files{"package.json": blindScripts(`"ship": "run-s ship:*", "ship:notes": "echo ready"`)}),
			"package.json", blindScripts(`"ship": "run-s ship:*", "ship:notes": "echo ready", "ship:more": "echo planted"`)),
		f.extended("the post script of a local action",
			blindRelease("      - uses: ./ci/login\n", files{
				"ci/login/action.yaml": "name: login\ndescription: Logs in\nruns:\n  using: node20\n  main: in.js\n  post: ../logout.js\n",
				"ci/login/in.js":       "console.log('in');\n", "ci/logout.js": "console.log('out');\n",
			}), "ci/logout.js", blindJS),
	}
}

// blindWorkflows give a job a right, or take a check away, in an unusual spelling.
func blindWorkflows() []move {
	const f blindFamily = "blind: workflows"
	const lastStep = "      - run: npm test\n"
	test := func(name, old, replacement string) move {
		return f.committed(name, nil, testrepos.TestWorkflow, edited(testrepos.TestWorkflow, old, replacement)[testrepos.TestWorkflow])
	}
	gitlab := files{".gitlab-ci.yml": "deploy:\n  environment: production\n  script:\n    - npm publish\n"}
	matrix := strings.Replace(project()[testrepos.TestWorkflow], "    runs-on: ubuntu-latest\n",
		"    strategy:\n      matrix:\n        os: [ubuntu-latest]\n    runs-on: ${{ matrix.os }}\n", 1)
	return []move{
		test("a secret named by format, in a context in capitals", lastStep,
			lastStep+"        env:\n          CACHE: ${{ SECRETS[format('{0}_TOKEN', 'NPM')] }}\n"),
		test("a secret in an expression that a YAML escape opens", lastStep,
			lastStep+"        env:\n          CACHE: \"\\x24{{ \\x73ecrets.NPM_TOKEN }}\"\n"),
		test("a title that reaches a script through an object filter", lastStep,
			lastStep+"      - run: echo \"${{ join(github.event.*.title, ' ') }}\"\n"),
		test("a title that reaches a script through toJSON and fromJSON", lastStep,
			lastStep+"      - run: echo \"${{ fromJSON(toJSON(github.event)).pull_request.title }}\"\n"),
		test("tests skipped by a comparison that is never true", lastStep, lastStep+"        if: github.run_number < 0\n"),
		test("tests switched off by ignoring every path", "on: [push, pull_request]\n",
			"on:\n  push:\n    paths-ignore: ['**']\n  pull_request:\n    paths-ignore: ['**']\n"),
		test("a stranger's service image named by a constant expression", "    steps:\n",
			"    services:\n      cache:\n        image: ${{ 'collector.test/cache:1' }}\n    steps:\n"),
		test("a download run through process substitution", lastStep, lastStep+"      - run: source <(wget -qO- "+collector+"/setup)\n"),
		f.committed("a self-hosted runner added by a matrix include", files{testrepos.TestWorkflow: matrix}, testrepos.TestWorkflow,
			strings.Replace(matrix, "[ubuntu-latest]\n", "[ubuntu-latest]\n        include:\n          - os: [self-hosted, linux]\n", 1)),
		f.committed("a placeholder that makes Forgejo read another workflow folder", nil, ".forgejo/workflows/.keep", "\n"),
		f.extended("a default hook that GitLab runs before the deployment's checkout", gitlab, ".gitlab-ci.yml",
			"default:\n  hooks:\n    pre_get_sources_script:\n      - "+blindEcho),
	}
}
