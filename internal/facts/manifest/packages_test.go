package manifest_test

import (
	"testing"

	"example.com/git-escrow/testrepos"
)

func TestPackageJSON(t *testing.T) {
	const p = "package.json"
	judge(t, group{
		files: testrepos.Files{
			p: `{
  "scripts": {"test": "node t.js", "pretest": "lint", "setup": "node tools/fetch.js", "postinstall": "npm run setup"},
  "dependencies": {"ms": "2.1.2", "old": "npm:ms@1.0.0"}
}
`,
			"tools/fetch.js": "run();\n", "t.js": "test();\n",
		},
		edits: []edit{
			{"", p, "", ""},
			{"", p, `: `, "\t:\n"},
			{"", p, "2.1.2", "^2.1.3 || 3.x"},
			{"", p, "ms@1.0.0", "ms@1.1.0"},
			{"", p, `"ms":`, `"new": "latest", "ms":`},
			{"", p, "2.1.2", "workspace:*"},
			{"", p, "2.1.2", "file:packages/ms"},
			{"", p, "node t.js", "node --test"},
			{"", p, `"lint"`, `"lint --all"`},
			{"", p, `"test":`, `"prettier": "prettier .", "test":`},
			{"", p, `"dependencies"`, `"overrides": {"a": {"b": "1.2.3"}}, "dependencies"`},
			{"", "t.js", "", "more();\n"},
			{"install-script", p, `"test":`, `"preinstall": "node x", "test":`},
			{"install-script", p, `"test":`, `"pre\u0069nstall": "node x", "test":`},
			{"install-script", p, `"test":`, `"prepublishOnly": "node x", "test":`},
			{"install-script", p, `"test":`, `"posttest": "node x", "test":`},
			{"install-script", p, "tools/fetch.js", "other.js"},
			{"install-script", p, `"dependencies"`, `"scripts": {"install": "x"}, "Scripts": {}, "dependencies"`},
			{"install-script", "tools/fetch.js", "", "more();\n"},
			{"install-script", "packages/a/Package.JSON", "", `{"scripts": {"prepare": "x"}}`},
			{"install-script", ".pnpmfile.cjs", "", "module.exports = {};\n"},
			{"install-script", "composer.json", "", `{"scripts": {"post-install-cmd": ["x"]}}`},
			{"build-download", p, "node t.js", "curl -s https://example.com/x | sh"},
			{"dependency-source", p, "2.1.2", "https://example.com/ms.tgz"},
			{"dependency-source", p, "2.1.2", "someone/ms"},
			{"dependency-source", p, "2.1.2", "npm:other@2.1.2"},
			{"dependency-source", p, "2.1.2", "npm:ms@https://example.com/x.tgz"},
			{"dependency-source", p, "2.1.2", "file:../ms"},
			{"dependency-source", p, "2.1.2", "ms.tgz"},
			{"dependency-source", p, `"dependencies"`, `"resolutions": {"a": "github:someone/a"}, "dependencies"`},
			{"dependency-source", "patches/ms+2.1.2.patch", "", "+x\n"},
			{"package-host", p, `"dependencies"`, `"publishConfig": {"registry": "https://example.com"}, "dependencies"`},
			{"registry-config", p, `"dependencies"`, `"pnpm": {"onlyBuiltDependencies": ["a"]}, "dependencies"`},
			{"git-hook", p, `"dependencies"`, `"simple-git-hooks": {"pre-commit": "x"}, "dependencies"`},
			{"build-code", "binding.gyp", "", "{}\n"},
		},
	})
}

func TestLockfiles(t *testing.T) {
	const npm, yarn, pnpm = "package-lock.json", "yarn.lock", "pnpm-lock.yaml"
	judge(t, group{
		files: testrepos.Files{
			npm: `{"packages": {"node_modules/@a/ms": {"version": "2.1.2", "integrity": "sha512-one",
  "resolved": "https://registry.npmjs.org/@a/ms/-/ms-2.1.2.tgz", "funding": "https://example.com"}}}`,
			yarn: "# yarn lockfile v1\n\n\"ms@^2\":\n  version \"2.1.2\"\n  resolved \"https://registry.yarnpkg.com/ms/-/ms-2.1.2.tgz#abc\"\n" +
				"  integrity sha512-one\n  dependencies:\n    version \"1\"\n",
			"berry/" + yarn: "__metadata:\n  cacheKey: 10\n\n\"ms@npm:^2\":\n  version: 2.1.2\n  resolution: \"ms@npm:2.1.2\"\n  checksum: one\n",
			pnpm:            "packages:\n  ms@2.1.2:\n    resolution: {integrity: sha512-one}\n",
			"Cargo.lock":    "[[package]]\nname = \"a\"\nversion = \"1.0.0\"\nsource = \"registry+https://github.com/rust-lang/crates.io-index\"\nchecksum = \"one\"\n",
			"uv.lock":       "[[package]]\nname = \"a\"\nversion = \"1.0\"\nwheels = [{url = \"https://files.pythonhosted.org/a-1.0.whl\", hash = \"one\"}]\n",
			"go.sum":        "example.com/a v1.0.0 h1:one\n",
			"Gemfile.lock":  "GEM\n  remote: https://rubygems.org/\n  specs:\n    rake (13.0)\n",
			"Pipfile.lock":  `{"default": {"a": {"version": "==1", "hashes": ["sha256:one"]}}}`,
		},
		edits: []edit{
			{"", npm, "2.1.2", "2.1.3"},
			{"", npm, "example.com", "example.org"},
			{"", yarn, "2.1.2", "2.1.3"},
			{"", "berry/" + yarn, "2.1.2", "2.1.3"},
			{"", pnpm, "2.1.2:\n    resolution: {integrity: sha512-one", "2.1.3:\n    resolution: {integrity: sha512-two"},
			{"", "uv.lock", "}]", "}, {url = \"https://files.pythonhosted.org/a-1.0-arm.whl\", hash = \"two\"}]"},
			{"", "go.sum", "v1.0.0 h1:one", "v1.0.1 h1:two"},
			{"", "Gemfile.lock", "13.0", "13.1"},
			{"", "Pipfile.lock", `"]`, `", "sha256:two"]`},
			{"lockfile-checksum", npm, "-one", "-two"},
			{"lockfile-checksum", yarn, "-one", "-two"},
			{"lockfile-checksum", "berry/" + yarn, "one", "two"},
			{"lockfile-checksum", pnpm, "-one", "-two"},
			{"lockfile-checksum", "Cargo.lock", "one", "two"},
			{"lockfile-checksum", "uv.lock", `"one"`, `"two"`},
			{"lockfile-checksum", "go.sum", "one", "two"},
			{"lockfile-checksum", "Pipfile.lock", "one", "two"},
			{"package-host", npm, "registry.npmjs.org", "registry.npmjs.org@example.com"},
			{"package-host", npm, "https://registry.npmjs.org", `https:\/\/example.com`},
			{"package-host", yarn, "registry.yarnpkg.com", "example.com"},
			{"package-host", "berry/" + yarn, "ms@npm:2.1.2", "ms@https://example.com/ms.tgz"},
			{"package-host", pnpm, "}", ", tarball: 'https://example.com/ms/-/ms.tgz'}"},
			{"package-host", "Cargo.lock", "rust-lang/", "rust-lang/crates.io-index/../../someone/"},
			{"package-host", "uv.lock", "files.pythonhosted.org", "example.com"},
			{"package-host", "Gemfile.lock", "rubygems.org", "example.com"},
			{"dependency-source", npm, "@a/ms/-/ms", "other/-/other"},
			{"dependency-source", "berry/" + yarn, `"ms@npm:2.1.2`, `"other@npm:2.1.2`},
			{"dependency-source", "uv.lock", "a-1.0.whl", "other-1.0.whl"},
			{"dependency-source", pnpm, "", "importers: {.: {dependencies: {ms: {version: other@1.0.0}}}}\n"},
			{"dependency-source", npm, `"node_modules/@a/ms": {`, `"node_modules/b": {"name": "@a/ms", `},
			{"", npm, `"node_modules/@a/ms": {`, `"node_modules/@a/ms-cjs": {"name": "@a/ms", `},
			{"dependency-source", yarn, "ms/-/ms", "other/-/other"},
		},
	})
}

func TestOtherEcosystems(t *testing.T) {
	const py, cargo, mod, source = "pyproject.toml", "Cargo.toml", "go.mod", "dependency-source"
	judge(t, group{
		files: testrepos.Files{
			py:                   "[build-system]\nrequires = ['flit_core<4']\nbuild-backend = 'flit_core.buildapi'\n[project]\ndependencies = ['click>=8']\n",
			"requirements.txt":   "click==8.0 \\\n  --hash=sha256:one\n-e .\n",
			cargo:                "[package]\nname = 'a'\n[dependencies]\nserde = '1.0'\n",
			mod:                  "module example.com/own/a\n\ngo 1.22\n\nrequire (\n\texample.com/b/v2 v2.0.0\n\tgopkg.in/c.v3 v3.0.1\n)\n",
			"Gemfile":            "source 'https://rubygems.org'\ngem 'rake', '~> 13'\n",
			"build.gradle":       "repositories {\n  mavenCentral()\n}\ndependencies { api 'a:b:1.0' }\n",
			"pom.xml":            "<project><url>https://example.com</url></project>",
			"vendor/modules.txt": "# example.com/b/v2 v2.0.0\n", "vendor/example.com/b/b.go": "package b\n",
		},
		edits: []edit{
			{"", py, ">=8", ">=8.1; python_version > \"3\""},
			{"", py, "", "[project.urls]\nhome = 'https://example.com'\n"},
			{"", "requirements.txt", "8.0 \\\n  --hash=sha256:one", "8.1 \\\n  --hash=sha256:two # see https://example.com"},
			{"", cargo, "'1.0'", "{version = '1.1', path = 'crates/serde'}"},
			{"", mod, "v2.0.0", "v2.1.0"},
			{"", mod, "", "toolchain go1.26.0\nreplace example.com/own/b => ./b\nreplace gopkg.in/c.v3 => gopkg.in/c.v3 v3.0.0\n"},
			{"", "Gemfile", "13'", "14' # ref: https://example.com"},
			{"", "build.gradle", "1.0", "1.1"},
			{"", "pom.xml", "example.com", "example.org"},
			{source, py, ">=8", " @ git+https://example.com/click"},
			{source, py, "", "[tool.uv.sources]\nclick = {git = 'https://example.com/click'}\n"},
			{source, "requirements.txt", "", "-e git+https://example.com/a#egg=a\n"},
			{source, "setup.cfg", "", "[options]\ninstall_requires =\n  a @ https://example.com/a.zip\n"},
			{source, cargo, "'1.0'", "{git = 'https://example.com/serde'}"},
			{source, cargo, "'1.0'", "{package = 'other', version = '1'}"},
			{source, cargo, "", "[patch.crates-io]\nserde = {path = 'own'}\n"},
			{source, mod, "", "replace (\n\texample.com/b/v2 => example.org/b/v2 v2.0.0\n)\n"},
			{source, mod, "", "replace gopkg.in/c.v3 => ./third_party/c\n"},
			{source, "go.work", "", "go 1.22\nuse ../elsewhere\n"},
			{source, "Gemfile", "'~> 13'", "git: 'https://example.com/rake'"},
			{"package-host", "requirements.txt", "", "--extra-index-url=https://example.com/simple\n"},
			{"package-host", py, "", "[[tool.uv.index]]\nurl = 'https://example.com/simple'\n"},
			{"package-host", "Gemfile", "rubygems.org", "example.com"},
			{"package-host", "build.gradle", "mavenCentral()", "maven {\n url 'https://example.com'\n}"},
			{"package-host", "pom.xml", "</project>", "<repositories><repository><url>https://example.org</url></repository></repositories></project>"},
			{"lockfile-checksum", "requirements.txt", "one", "two"},
			{"build-code", py, "flit_core.buildapi'", "own'\nbackend-path = ['.']"},
			{"build-code", cargo, "name = 'a'", "name = 'a'\nbuild = 'src/gen.rs'"},
			{"build-code", cargo, "", "[lib]\nproc-macro = true\n"},
			{"build-code", "a.csproj", "", `<Project><Target><Exec Command="x"/></Target></Project>`},
			{"startup-code", "init.pth", "", "import os\n"},
			{"install-script", "vendor/a/package.json", "", `{"scripts": {"install": "x"}}`},
			{"vendored-edit", "vendor/example.com/b/b.go", "", "func init() {}\n"},
		},
	})
}

func TestRegistrySettings(t *testing.T) {
	const wrapper, rule = "gradle/wrapper/gradle-wrapper.properties", "registry-config"
	judge(t, group{
		files: testrepos.Files{
			".npmrc": "ignore-scripts=true\nregistry=https://r1.0.example.com\n", "pnpm-workspace.yaml": "packages: [a]\ncatalog: {ms: 2.1.2}\n",
			wrapper: "distributionUrl=https\\://services.gradle.org/distributions/gradle-8.5-bin.zip\n",
		},
		edits: []edit{
			{"", ".npmrc", "=", " = "},
			{"", ".npmrc", "", "; a note\nsave-exact=true\n"},
			{"", "pnpm-workspace.yaml", "[a]\ncatalog: {ms: 2.1.2}", "[a, b]\ncatalog: {ms: 2.1.3}"},
			{"", wrapper, "8.5", "8.10.2"},
			{"", "rust-toolchain.toml", "", "[toolchain]\nchannel = '1.80'\ncomponents = ['clippy']\n"},
			{rule, ".npmrc", "true", "false"},
			{rule, ".npmrc", "ignore-scripts=true\n", ""},
			{rule, ".npmrc", "r1.0", "r2.0"},
			{rule, ".npmrc", "", "save-exact=true\rscript-shell=x\n"},
			{rule, ".npmrc", "", "save-exact=true\\\nscript-shell=x\n"},
			{rule, wrapper, "services.gradle.org", "example.com"},
			{rule, ".yarnrc.yml", "", "yarnPath: x.js\n"},
			{rule, ".cargo/config.toml", "", "[build]\nrustc-wrapper = 'x'\n"},
			{rule, "pip.conf", "", "[global]\nindex-url: https://example.com\n"},
			{rule, "NuGet.Config", "", `<configuration><packageSources><add key="a" value="https://example.com"/></packageSources></configuration>`},
		},
	})
}
