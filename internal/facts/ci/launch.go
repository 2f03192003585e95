package ci

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// toolSettings are the files that a tool obeys without being told to.
var toolSettings = [...]struct{ tools, files string }{
	{"goreleaser", ".goreleaser.yml .goreleaser.yaml goreleaser.yml goreleaser.yaml .config/goreleaser.yml .config/goreleaser.yaml"},
	{"semantic-release", ".releaserc .releaserc.json .releaserc.yml .releaserc.yaml .releaserc.js .releaserc.cjs release.config.js release.config.cjs release.config.mjs"},
	{"release-it", ".release-it.json .release-it.js .release-it.cjs .release-it.ts .release-it.yml .release-it.yaml .release-it.toml"},
	{"release-please", "release-please-config.json"},
	{"release-plz", "release-plz.toml .release-plz.toml"},
	{"changeset", ".changeset/config.json"},
	{"jreleaser", "jreleaser.yml jreleaser.toml jreleaser.json"},
	{"bake", "docker-bake.hcl docker-bake.json"},
	{"tox", "tox.ini tox.toml"},
	{"nox", "noxfile.py"},
	{"invoke inv", "tasks.py"},
	{"rake", "Rakefile"},
	{"just", "justfile Justfile .justfile"},
	{"task", "Taskfile.yml Taskfile.yaml"},
	{"mage", "magefile.go magefiles/*.go"},
	{"fastlane", "fastlane/Fastfile"},
	{"gulp", "gulpfile.js gulpfile.mjs gulpfile.ts"},
	{"grunt", "Gruntfile.js"},
	{"mkdocs", "mkdocs.yml"},
	{"webpack rollup vite tsup tsdown rolldown", "%.config.js %.config.mjs %.config.cjs %.config.ts %.config.mts"},
}

// packScripts are the npm scripts that run when a package is made.
const packScripts = "pack prepare prepublishOnly"

// These handle a script without running it.
const inertPrograms = "echo printf cat cp mv rm ls ln chmod chown touch test [ git grep sed awk diff head tail tar zip install shellcheck shfmt sha256sum curl wget find"

// command follows the files that a command line runs.
func (t *tracer) command(words []string, at origin) {
	name, args := programName(words[0]), words[1:]
	if strings.ContainsAny(words[0], `/\`) && !hasAnyPrefix(words[0], "/usr/ /bin/ /opt/") && !strings.Contains(words[0], "node_modules/") {
		t.follow(words[0], opaque, at)
	}
	if isAny(name, "semantic-release release-it np") || isAny(name, "changeset lerna") && slices.Contains(args, "publish") {
		t.scripts(strings.Fields("version publish "+packScripts), at, isAny(name, "changeset lerna")) // they run npm
	}
	switch {
	case words[0] == obeys:
		t.follow(args[0], opaque, at)
	case words[0] == imports:
		t.followImport(args[0], at)
	case isAny(name, "make gmake"):
		t.make(args, at)
	case isAny(name, "npm pnpm yarn bun"):
		t.packageManager(name, args, at)
	case isAny(name, "run-s run-p npm-run-all turbo lerna"):
		t.scripts(operands(args), at, name == "turbo" || name == "lerna")
	case name == "go" && len(args) > 1 && args[0] == "run":
		t.goRun(operands(args[1:]), at)
	case isAny(name, "docker podman buildah") && hasAny(args, "build bud"):
		t.imageBuild(args, at)
	case isAny(name, interpreters):
		t.interpreter(name, args, at)
	case !isAny(name, inertPrograms):
		t.tool(name, args, at)
	}
}

func (t *tracer) interpreter(name string, args []string, at origin) {
	lang := opaque
	if isAny(name, shells) {
		lang = shellCode
	}
	if modules := flagValues(args, "-m"); name == "python" && len(modules) > 0 {
		base := strings.ReplaceAll(modules[0], ".", "/")
		_ = t.follow(base+".py", lang, at) || t.follow(base+"/__main__.py", lang, at)
		t.tool(modules[0], args, at)
		return
	}
	if slices.ContainsFunc(args, func(flag string) bool { return takesCode(name, flag) || flag == "--test" }) {
		return
	}
	for _, preloaded := range flagValues(args, "-r --require --import") {
		t.follow(preloaded, lang, at)
	}
	for _, arg := range without(args, "-r --require --import -o -eo -euo -euxo -W -X -ExecutionPolicy") {
		if arg != "run" {
			_ = t.follow(arg, lang, at) || name == "node" && t.follow(arg+".js", lang, at)
			break
		}
	}
}

// tool follows a tool's settings, and scripts that any program is handed.
func (t *tracer) tool(name string, args []string, at origin) {
	for _, arg := range args {
		if hasAnySuffix(arg, ".sh .bash .ps1") && !strings.Contains(arg, "*.") {
			t.follow(arg, opaque, at)
		}
	}
	for _, known := range toolSettings {
		if !isAny(name, known.tools) {
			continue
		}
		files := flagValues(args, "--config -c -f")
		for _, file := range append(files, strings.Fields(strings.ReplaceAll(known.files, "%", name))...) {
			t.follow(file, opaque, at)
		}
	}
	if isAny(name, "semantic-release release-it") {
		for _, file := range t.locate("package.json", at) {
			t.enter(file, packageFile, "key "+strings.TrimPrefix(name, "semantic-"), at.dir)
		}
	}
}

func (t *tracer) goRun(args []string, at origin) {
	for i, arg := range args {
		if strings.HasSuffix(arg, ".go") {
			t.follow(arg, opaque, at)
		} else if i == 0 && strings.HasPrefix(arg, "./") && path.Clean(arg) != "." {
			for _, file := range t.locate(arg+"/*.go", at) {
				if !strings.HasSuffix(file, "_test.go") {
					t.enter(file, opaque, "", at.dir)
				}
			}
		}
	}
}

func (t *tracer) imageBuild(args []string, at origin) {
	files := flagValues(args, "-f --file")
	if len(files) == 0 {
		files = []string{path.Join(args[len(args)-1], "Dockerfile"), "Dockerfile", "Containerfile"}
	}
	for _, file := range files {
		if t.follow(file, opaque, at) {
			return
		}
	}
}

func (t *tracer) make(args []string, at origin) {
	for _, dir := range flagValues(args, "-C --directory") {
		at.dir = path.Join(at.dir, strings.TrimPrefix(dir, "*/"))
	}
	var files []string
	names := flagValues(args, "-f --file --makefile")
	if len(names) == 0 {
		names = []string{"GNUmakefile", "makefile", "Makefile"}
	}
	for _, name := range names {
		files = append(files, t.locate(name, origin{dir: at.dir})...)
	}
	for i := 0; i < len(files) && i < maxChoices; i++ {
		if included := t.program(files[i], makefile)["include"]; included != nil {
			for _, name := range included.next {
				files = append(files, t.locate(name, origin{at.dir, files[i]})...)
			}
		}
	}
	parts := []string{""}
	for _, target := range without(args, "-C --directory -f --file --makefile") {
		if !strings.Contains(target, "=") && !isVersion(target) {
			parts = append(parts, "target "+target)
		}
	}
	if len(parts) == 1 {
		parts = append(parts, defaultGoal)
	}
	t.makeParts(set(files), parts, at.dir)
}

// makeParts follows targets and variables through makefiles that are read as one.
func (t *tracer) makeParts(files, parts []string, dir string) {
	goals := len(parts)
	for i := 0; i < len(parts) && t.spend(); i++ {
		for _, file := range files {
			names := []string{parts[i]}
			// A goal that is not known may be any target, but a need that is not known is a list of sources.
			wild := strings.Contains(parts[i], "*") && (i < goals || strings.HasPrefix(parts[i], "variable "))
			if asked := [3]string{file, parts[i], dir + "?"}; !t.visited[asked] && (wild || strings.HasPrefix(parts[i], "target ")) {
				t.visited[asked] = true
				known := t.program(file, makefile)
				for name := range known {
					if matches(name, parts[i]) || wild && matches(parts[i], name) {
						names = append(names, name)
					}
				}
				t.traced += len(known) / 100
			}
			for _, name := range set(names) {
				if p := t.enter(file, makefile, name, dir); p != nil {
					parts = append(parts, p.next...)
				}
			}
		}
	}
}

func (t *tracer) packageManager(name string, args []string, at origin) {
	const dirFlags = "--prefix -C --dir --cwd"
	for _, dir := range flagValues(args, dirFlags) {
		at.dir = path.Join(at.dir, dir)
	}
	words := without(args, dirFlags+" --filter -F --workspace")
	everywhere := hasAny(args, "-r --recursive --workspaces -ws workspace workspaces") || len(flagValues(args, "--filter -F --workspace -w")) > 0
	if len(words) == 0 {
		words = []string{"install"}
	}
	var scripts string
	switch verb := words[0]; {
	case isAny(verb, "run run-script workspace workspaces") && len(words) > 1:
		if scripts = words[1]; everywhere {
			scripts = strings.Join(words[1:], " ")
		}
	case isAny(verb, "install i ci add"):
		scripts = "install prepare prepublish"
	case verb == "publish" || verb == "pack":
		scripts = verb + " " + packScripts
	case verb == "t":
		scripts = "test"
	default:
		scripts = verb
	}
	t.scripts(strings.Fields(scripts), at, everywhere)
	if name == "bun" {
		t.interpreter(name, args, at)
	} else if name != "npm" && !isAny(programName(words[0]), "run install add npm pnpm yarn bun") { // they run a package's programs too
		t.command(words, at)
	}
}

// scripts follows npm scripts with their pre and post twins.
func (t *tracer) scripts(names []string, at origin, everywhere bool) {
	files := t.locate("package.json", origin{dir: at.dir})
	if everywhere {
		files = slices.Concat(files, t.glob(at.dir, "packages/*/package.json"), t.glob(at.dir, "apps/*/package.json"))
	}
	for _, file := range files {
		for _, name := range names {
			wanted := []string{"script pre" + name, "script " + name, "script post" + name}
			if strings.Contains(name, "*") {
				wanted = slices.DeleteFunc(slices.Sorted(maps.Keys(t.program(file, packageFile))), func(known string) bool {
					return !matches("script "+name, known)
				})
			}
			for _, part := range wanted {
				t.enter(file, packageFile, part, path.Dir(file))
			}
		}
	}
}
