package manifest

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

var (
	requirementName = match.Regexp(`^[A-Za-z0-9][\w.-]*`)
	pipOption       = match.Regexp(`(?:^|\s)(-[if]|--(?:ind|ext|fin|tru|pyp)[a-z-]*)[\s=]*(\S+)`)
	pipHash         = match.Regexp(`--hash[\s=]+(\S+)`)
	pipComment      = match.Regexp(`(^|\s)#.*`)
)

func readRequirements(f *file) error {
	for line := range strings.Lines(strings.ReplaceAll(string(f.content), "\\\n", "")) {
		f.requirement(pipComment().ReplaceAllString(line, ""))
	}
	return nil
}

// requirement reads one line as pip does.
func (f *file) requirement(line string) {
	line = strings.TrimSpace(line)
	if options := pipOption().FindAllStringSubmatch(line, -1); options != nil {
		for _, option := range options {
			f.index(option[2])
		}
		return
	}
	for _, flag := range []string{"--editable", "-e"} {
		line = strings.TrimLeft(strings.TrimPrefix(line, flag), " =")
	}
	name := pythonName(requirementName().FindString(line))
	spec, _, _ := strings.Cut(line, " --hash")
	spec, _, _ = strings.Cut(spec, ";")
	switch before, target, direct := strings.Cut(spec, "@"); {
	case direct && name != "" && !strings.Contains(before, ":"):
		f.pythonSource(name, strings.TrimSpace(target))
	case strings.Contains(spec, ":") || strings.HasPrefix(spec, ".") || strings.HasPrefix(spec, "/") || isArchiveName(spec):
		f.pythonSource("a requirement", spec)
	case name != "":
		f.add(kindDependency, name, "")
		f.pinnedHashes(strings.TrimSpace(spec), line)
	}
}

func pythonName(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.ReplaceAll(name, "_", "-"), ".", "-"))
}

func (f *file) pythonSource(name, target string) {
	if local := strings.TrimPrefix(target, "file:"); strings.Contains(local, ":") {
		f.source(name, target)
	} else {
		f.localSource(name, local)
	}
}

func (f *file) pinnedHashes(pin, line string) {
	var hashes []string
	for _, match := range pipHash().FindAllStringSubmatch(line, -1) {
		hashes = append(hashes, match[1])
	}
	f.hashes(pin, hashes)
}

// index notes a place where packages are looked for.
func (f *file) index(place string) {
	if strings.Contains(place, "://") {
		f.hosts(place)
	} else if place != "" {
		f.add(kindHost, place, "")
	}
}

func (f *file) requirements(lists node) {
	lists.walk(nil, "", func(keys []string, _ string, leaf node) {
		if !slices.Contains(keys, "include-group") {
			f.requirement(leaf.text())
		}
	})
}

func readPyProject(f *file, document node) {
	build, tool := document.get("build-system"), document.get("tool")
	for _, lists := range []node{
		document.get("project", "dependencies"), document.get("project", "optional-dependencies"), document.get("dependency-groups"),
		build.get("requires"), tool.get("pdm", "dev-dependencies"), tool.get("uv", "dev-dependencies"),
		tool.get("uv", "override-dependencies"), tool.get("uv", "constraint-dependencies"),
	} {
		f.requirements(lists)
	}
	for _, requirement := range build.get("requires").list() {
		f.add(kindBuild, "build requirement "+strings.ToLower(requirementName().FindString(requirement.text())), "")
	}
	for name, value := range map[string]node{
		"build-backend": build.get("build-backend"), "backend-path": build.get("backend-path"), "tool.poetry.build": tool.get("poetry", "build"),
		"tool.setuptools.cmdclass": tool.get("setuptools", "cmdclass"), "tool.hatch.build.hooks.custom": tool.get("hatch", "build", "hooks", "custom"),
		"tool.pdm.build.custom-hook": tool.get("pdm", "build", "custom-hook"),
	} {
		if value.exists() {
			f.add(kindBuild, name, value.text())
		}
	}
	for name, command := range tool.get("pdm", "scripts").fields() {
		if strings.HasPrefix(name, "pre_") || strings.HasPrefix(name, "post_") {
			f.add(kindInstallScript, name, command.text())
		}
	}
	f.dependencyTables(tool.get("uv", "sources"))
	f.dependencyTables(tool.get("poetry", "dependencies"))
	f.dependencyTables(tool.get("poetry", "dev-dependencies"))
	for _, group := range tool.get("poetry", "group").fields() {
		f.dependencyTables(group.get("dependencies"))
	}
	for _, indexes := range []node{tool.get("uv"), tool.get("poetry", "source"), tool.get("pdm", "source"), tool.get("rye", "sources")} {
		indexes.walk(nil, "", func(keys []string, _ string, leaf node) {
			if len(keys) > 0 && keys[0] != "sources" && !strings.HasSuffix(keys[0], "dependencies") {
				f.hosts(leaf.text())
			}
		})
	}
}

func readPipfile(f *file, document node) {
	for section, table := range document.fields() {
		if section == "source" {
			for _, source := range table.list() {
				f.index(source.get("url").text())
			}
		} else if section != "requires" && section != "scripts" && section != "pipenv" {
			f.dependencyTables(table)
		}
	}
}

func readCondaEnvironment(f *file, document node) {
	for _, channel := range document.get("channels").list() {
		if name := channel.text(); strings.Contains(name, "://") {
			f.hosts(name)
		} else {
			f.add(kindHost, "conda:"+name, "")
		}
	}
	for _, dependency := range document.get("dependencies").list() {
		if channel, _, named := strings.Cut(dependency.text(), "::"); named && dependency.table() == nil {
			f.add(kindHost, "conda:"+channel, "")
		}
		f.requirements(dependency.get("pip"))
	}
}

var directRequirement = match.Regexp(`\b(git|hg|svn|bzr)\+\w+://|@\s*\w+://|^\s*(-e\s+)?https?://\S+\s*$|(?i:index[-_]url|dependency_links|find[-_]links)|(^|\s)-[if]\s+https?:`)

// readEmbeddedRequirements reads an INI file that has requirements among its values.
func readEmbeddedRequirements(f *file) {
	for number, line := range codeLines(f.content) {
		if directRequirement().MatchString(line) {
			for _, address := range addresses().FindAllString(line, -1) {
				f.put(item{kind: kindSource, name: "a requirement", id: address, shown: address, line: number})
			}
		}
		f.scanLine(line, number)
	}
}
