package manifest

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"example.com/git-escrow/internal/facts/match"
)

// dependencyTables reads the form that Cargo, Poetry, uv, Pipenv and pub share:
// a name with a version, or with a table that says where it comes from.
func (f *file) dependencyTables(dependencies node) {
	for name, written := range dependencies.fields() {
		f.add(kindDependency, name, "")
		for _, spec := range written.list() {
			f.dependencyTable(name, spec)
		}
	}
}

func (f *file) dependencyTable(name string, spec node) {
	var from []string
	for _, key := range []string{"git", "url", "file", "hosted", "registry", "registry-index", "rev", "ref", "branch", "tag"} {
		if value := spec.get(key); value.exists() {
			from = append(from, value.text())
		}
	}
	switch alias := spec.get("package").text(); {
	case len(from) > 0:
		f.source(name, strings.Join(from, " "))
	case spec.get("path").exists():
		f.localSource(name, spec.get("path").text())
	case alias != "" && alias != name:
		f.source(name, "the package "+alias)
	}
}

func readCargo(f *file, document node) {
	holders := []node{document, document.get("workspace")}
	for _, target := range document.get("target").fields() {
		holders = append(holders, target)
	}
	for _, holder := range holders {
		for _, section := range []string{"dependencies", "dev-dependencies", "build-dependencies", "dev_dependencies", "build_dependencies"} {
			f.dependencyTables(holder.get(section))
		}
	}
	f.dependencyTables(document.get("replace"))
	for _, patches := range document.get("patch").fields() {
		f.dependencyTables(patches)
		for name, patch := range patches.fields() {
			if target := patch.get("path").text(); target != "" {
				f.source(name, target)
			}
		}
	}
	if script := document.get("package", "build").text(); script != "" && script != "false" && path.Clean(script) != "build.rs" {
		f.add(kindBuild, "package.build", script)
	}
	if lib := document.get("lib"); lib.get("proc-macro").text() == "true" || lib.get("proc_macro").text() == "true" {
		f.add(kindBuild, "lib.proc-macro", "true")
	}
}

func readPubspec(f *file, document node) {
	for _, section := range []string{"dependencies", "dev_dependencies", "dependency_overrides"} {
		f.dependencyTables(document.get(section))
	}
}

// readGoModule reads the syntax alone, so that a directive of a later Go is no error.
func readGoModule(f *file) error {
	parsed, err := modfile.ParseLax(f.path, f.content, anyVersion)
	var problems modfile.ErrorList
	if errors.As(err, &problems) && len(problems) > 0 {
		return malformed("go.mod syntax", problems[0].Pos.Line)
	} else if err != nil {
		return malformed("go.mod syntax", 0)
	}
	own := ""
	if parsed.Module != nil {
		own = parsed.Module.Mod.Path
	}
	for _, required := range parsed.Require {
		if !required.Indirect {
			f.add(kindDependency, majorVersion().ReplaceAllString(required.Mod.Path, ""), "")
		}
	}
	for _, statement := range parsed.Syntax.Stmt {
		switch s := statement.(type) {
		case *modfile.Line:
			f.goDirective(own, s.Token)
		case *modfile.LineBlock:
			for _, line := range s.Line {
				f.goDirective(own, append([]string{s.Token[0]}, line.Token...))
			}
		}
	}
	return nil
}

// anyVersion stands in for the go command, which takes a branch's name as a version.
func anyVersion(name, _ string) (string, error) {
	_, major, _ := module.SplitPathVersion(name)
	return cmp.Or(module.PathMajorPrefix(major), "v0") + ".0.0", nil
}

var majorVersion = match.Regexp(`/v\d+$`)

func (f *file) goDirective(own string, words []string) {
	if len(words) < 2 {
		return
	}
	name := strings.Trim(words[1], "\"`")
	_, replacement, _ := strings.Cut(strings.NewReplacer(`"`, "", "`", "").Replace(strings.Join(words, " ")), "=> ")
	target, _, _ := strings.Cut(replacement, " ")
	switch verb := words[0]; {
	case verb == "use":
		f.localSource("the workspace", name)
	case verb == "tool":
		f.add(kindDependency, name, "")
	case verb != "replace", target == name: // another version of the same module
	case modfile.IsDirectoryPath(target) && (own == "" || sameOwner(own, name)):
		f.localSource(name, target)
	default:
		f.source(name, replacement)
	}
}

// sameOwner reports whether two modules belong to one project, by their first two elements.
func sameOwner(a, b string) bool {
	first, second := strings.SplitN(a+"//", "/", 3), strings.SplitN(b+"//", "/", 3)
	return !strings.Contains(first[0], ".") || first[0] == second[0] && first[1] == second[1]
}

var (
	codeDependency  = match.Regexp(`^(?:gem|pod|\w+\.add_(?:runtime_|development_)?dependency)[\s(]+["']([^"']+)|^\{:(\w+),`)
	codeSource      = match.Regexp(`(?:^|[\s,({]):?(?:git|github|gist|bitbucket|source|podspec|ref|branch|revision)(?::|\s*=>)\s*["']([^"']+)|^(?:git|github)[\s(]+["']([^"']+)|\burl:\s*"([^"]+)`)
	codePath        = match.Regexp(`\bpath(?::|\s*=>)\s*["']([^"']+)`)
	trailingComment = match.Regexp(`\s#[^"']*$`)
	codeRegistry    = match.Regexp(`^source[\s(]`)
	gemExtensions   = match.Regexp(`\.extensions\s*(=|<<|\+=)`)
)

// readCodeManifest reads a manifest that is a program, such as a Gemfile, line by line.
func readCodeManifest(f *file) {
	for number, line := range codeLines(f.content) {
		name := "a dependency"
		line = trailingComment().ReplaceAllString(line, "")
		if match := codeDependency().FindStringSubmatch(line); match != nil {
			name = match[1] + match[2]
			f.add(kindDependency, name, "")
		}
		for _, match := range codeSource().FindAllStringSubmatch(line, -1) {
			f.source(name, match[1]+match[2]+match[3])
		}
		if match := codePath().FindStringSubmatch(line); match != nil {
			f.localSource(name, match[1])
		}
		if codeRegistry().MatchString(line) {
			f.hosts(line)
		}
		if gemExtensions().MatchString(line) {
			f.add(kindBuild, "extensions", line)
		}
		f.scanLine(line, number)
	}
}

var (
	gradleRepositories = match.Regexp(`\b(repositories|resolvers|sourceControl)\b|\bmaven\s*[({]|\bapply[\s(]+from`)
	gradleDependency   = match.Regexp(`["']([\w.-]+:[\w.-]+):[^"']+["']`)
)

// readGradle takes each address within a block of repositories as a host.
func readGradle(f *file) {
	depth := 0
	for number, line := range codeLines(f.content) {
		if depth > 0 || gradleRepositories().MatchString(line) {
			f.hosts(line)
			depth = max(0, depth+strings.Count(line, "{")+strings.Count(line, "(")-strings.Count(line, "}")-strings.Count(line, ")"))
		}
		if match := gradleDependency().FindStringSubmatch(line); match != nil {
			f.add(kindDependency, match[1], "")
		}
		f.scanLine(line, number)
	}
}
