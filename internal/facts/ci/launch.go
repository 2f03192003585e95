package ci

import (
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
	"example.com/git-escrow/policies/data"
)

var (
	settingsFiles = data.Table("tool_settings")
	inertPrograms = data.Words("tools", "inert")
)

// packScripts are the npm scripts that run when a package is made.
const packScripts = "pack prepare prepublishOnly"

// preloadFlags name a module that an interpreter runs first.
const preloadFlags = "-r --require --import --loader --experimental-loader"

// command follows the files that a command line runs.
func (t *tracer) command(words []string, at workDir) {
	name, args := script.ProgramName(words[0]), words[1:]
	if strings.ContainsAny(words[0], `/\`) && !match.Prefix(words[0], "/usr/ /bin/ /opt/") && !strings.Contains(words[0], "node_modules/") {
		t.follow(words[0], opaque, at)
	}
	for _, dir := range t.path {
		if !strings.ContainsAny(words[0], "/*\x00") {
			t.follow(dir.name+"/"+words[0], opaque, dir.at)
		}
	}
	if match.Is(name, "semantic-release release-it np") || match.Is(name, "changeset lerna") && slices.Contains(args, "publish") {
		t.scripts(strings.Fields("version publish "+packScripts), at, match.Is(name, "changeset lerna")) // they run npm
	}
	switch {
	case words[0] == script.RunsFile:
		t.follow(args[0], opaque, at)
	case words[0] == script.Imports:
		t.followImport(args[0], at)
	case words[0] == script.Searches:
		if dir := (workPath{args[0], at}); !slices.Contains(t.path, dir) {
			t.path = append(t.path, dir)
		}
		if len(t.path) > maxChoices {
			t.traced = maxTraced + 1
		}
	case match.Is(name, "awk gawk mawk sed"):
		for _, program := range flagValues(args, "-f --file") {
			t.follow(program, opaque, at)
		}
	case match.Is(name, "make gmake"):
		t.make(args, at)
	case match.Is(name, "npm pnpm yarn bun"):
		t.packageManager(name, args, at)
	case match.Is(name, "run-s run-p npm-run-all turbo lerna"):
		t.scripts(script.Operands(args), at, name == "turbo" || name == "lerna")
	case name == "go" && len(args) > 1 && args[0] == "run":
		t.goRun(script.Operands(args[1:]), at)
	case match.Is(name, "docker podman buildah") && match.AnyIs(args, "build bud"):
		t.imageBuild(args, at)
	case match.Is(name, script.Interpreters):
		t.interpreter(name, args, at)
	case !match.Is(name, inertPrograms):
		t.tool(name, args, at)
	}
}

func (t *tracer) interpreter(name string, args []string, at workDir) {
	lang := opaque
	if match.Is(name, script.Shells) {
		lang = shellCode
	}
	if modules := flagValues(args, "-m"); name == "python" && len(modules) > 0 {
		base := strings.ReplaceAll(modules[0], ".", "/")
		_ = t.follow(base+".py", lang, at) || t.follow(base+"/__main__.py", lang, at)
		t.tool(modules[0], args, at)
		return
	}
	if slices.ContainsFunc(args, func(flag string) bool { return script.TakesCode(name, flag) || flag == "--test" }) {
		return
	}
	for _, preloaded := range flagValues(args, preloadFlags) {
		_ = t.follow(preloaded, lang, at) || t.follow(preloaded+".js", lang, at) || t.follow(preloaded+".rb", lang, at)
	}
	for _, arg := range without(args, preloadFlags+" -o -eo -euo -euxo -W -X -ExecutionPolicy") {
		if arg != "run" {
			_ = t.follow(arg, lang, at) || name == "node" && t.follow(arg+".js", lang, at)
			break
		}
	}
}

// tool follows a tool's settings, and scripts that any program is handed.
func (t *tracer) tool(name string, args []string, at workDir) {
	for _, arg := range args {
		if match.Suffix(arg, ".sh .bash .ps1") && !strings.Contains(arg, "*.") {
			t.follow(arg, opaque, at)
		}
	}
	for _, known := range settingsFiles {
		if !slices.Contains(strings.Split(known[0], ","), name) {
			continue
		}
		files := flagValues(args, "--config -c -f")
		for _, file := range append(files, strings.Fields(strings.ReplaceAll(strings.Join(known[1:], " "), "%", name))...) {
			t.follow(file, opaque, at)
		}
	}
	if match.Is(name, "semantic-release release-it") {
		for _, file := range t.locate("package.json", at) {
			t.enter(file, packageFile, "key "+strings.TrimPrefix(name, "semantic-"), at.dir)
		}
	}
}

func (t *tracer) goRun(args []string, at workDir) {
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

func (t *tracer) imageBuild(args []string, at workDir) {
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

func (t *tracer) make(args []string, at workDir) {
	for _, dir := range flagValues(args, "-C --directory") {
		at.dir = path.Join(at.dir, strings.TrimPrefix(dir, "*/"))
	}
	var files []string
	names := flagValues(args, "-f --file --makefile")
	if len(names) == 0 {
		names = []string{"GNUmakefile", "makefile", "Makefile"}
	}
	for _, name := range names {
		files = append(files, t.locate(name, workDir{dir: at.dir})...)
	}
	for i := 0; i < len(files) && i < maxChoices; i++ {
		if included := t.program(files[i], makefile)["include"]; included != nil {
			for _, name := range included.Next {
				files = append(files, t.locate(name, workDir{at.dir, files[i]})...)
			}
		}
	}
	parts := []string{""}
	for _, target := range without(args, "-C --directory -f --file --makefile") {
		if !strings.Contains(target, "=") && !match.Version(target) {
			parts = append(parts, "target "+target)
		}
	}
	if len(parts) == 1 {
		parts = append(parts, script.DefaultGoal)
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
					if match.Glob(name, parts[i]) || wild && match.Glob(parts[i], name) {
						names = append(names, name)
					}
				}
				t.traced += len(known) / 100
			}
			for _, name := range set(names) {
				if p := t.enter(file, makefile, name, dir); p != nil {
					parts = append(parts, p.Next...)
				}
				parts = append(parts, t.stemNeeds(files, t.program(file, makefile)[name], name, parts[i], dir)...)
			}
		}
	}
}

// stemNeeds returns the targets that a pattern rule, such as "%: common-%", needs for a goal.
func (t *tracer) stemNeeds(files []string, rule *script.Part, pattern, goal, dir string) (needs []string) {
	before, after, isPattern := strings.Cut(pattern, "*")
	asked := [3]string{pattern, goal, dir + "%"}
	if rule == nil || !isPattern || pattern == goal || len(goal) < len(before)+len(after) || t.visited[asked] {
		return nil
	}
	t.visited[asked] = true
	for _, need := range rule.Next {
		made := strings.Replace(need, "%", goal[len(before):len(goal)-len(after)], 1)
		if made != need && t.spend() && slices.ContainsFunc(files, func(file string) bool { return t.program(file, makefile)[made] != nil }) {
			needs = append(needs, made)
		}
	}
	return needs
}

func (t *tracer) packageManager(name string, args []string, at workDir) {
	const dirFlags = "--prefix -C --dir --cwd"
	for _, dir := range flagValues(args, dirFlags) {
		at.dir = path.Join(at.dir, dir)
	}
	words := without(args, dirFlags+" --filter -F --workspace")
	everywhere := match.AnyIs(args, "-r --recursive --workspaces -ws workspace workspaces") || len(flagValues(args, "--filter -F --workspace -w")) > 0
	if len(words) == 0 {
		words = []string{"install"}
	}
	var scripts string
	switch verb := words[0]; {
	case match.Is(verb, "run run-script workspace workspaces") && len(words) > 1:
		if scripts = words[1]; everywhere {
			scripts = strings.Join(words[1:], " ")
		}
	case match.Is(verb, "install i ci add"):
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
	} else if name != "npm" && !match.Is(script.ProgramName(words[0]), "run install add npm pnpm yarn bun") { // they run a package's programs too
		t.command(words, at)
	}
}

// scripts follows npm scripts with their pre and post twins.
func (t *tracer) scripts(names []string, at workDir, everywhere bool) {
	files := t.locate("package.json", workDir{dir: at.dir})
	if everywhere {
		files = slices.Concat(files, t.glob(at.dir, "packages/*/package.json"), t.glob(at.dir, "apps/*/package.json"))
	}
	for _, file := range files {
		for _, name := range names {
			wanted := []string{"script pre" + name, "script " + name, "script post" + name}
			if strings.Contains(name, "*") {
				wanted = slices.DeleteFunc(slices.Sorted(maps.Keys(t.program(file, packageFile))), func(known string) bool {
					return !match.Glob("script "+name, known)
				})
			}
			for _, part := range wanted {
				t.enter(file, packageFile, part, path.Dir(file))
			}
		}
	}
}
