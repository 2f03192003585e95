package manifest

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

// The scripts that npm, Yarn and pnpm run without being asked.
var (
	installScripts = []string{
		"preinstall", "install", "postinstall", "preprepare", "prepare", "postprepare", "prepublish",
		"predependencies", "dependencies", "postdependencies", "preuninstall", "uninstall", "postuninstall", "pnpm:devPreinstall",
	}
	releaseScripts = []string{"prepublishOnly", "prepack", "postpack", "publish", "postpublish", "preversion", "version", "postversion"}
)

func readPackageJSON(f *file, document node) {
	readScripts(f, document.get("scripts"))
	for _, section := range []string{"dependencies", "devDependencies", "optionalDependencies", "peerDependencies"} {
		for name, spec := range document.get(section).fields() {
			f.add(kindDependency, name, "")
			f.npmSource(name, spec.text())
		}
	}
	for _, overrides := range []node{document.get("overrides"), document.get("resolutions"), document.get("catalog"), document.get("catalogs")} {
		f.npmSources(overrides)
	}
	readPNPMWorkspace(f, document.get("pnpm"))
	for name, patch := range document.get("patchedDependencies").fields() {
		f.source(name, patch.text())
	}
	f.settings("trustedDependencies", document.get("trustedDependencies"))
	f.hosts(document.get("publishConfig", "registry").text())
	f.hosts(document.get("packageManager").text())
	f.hosts(document.get("binary", "host").text())
	if document.get("gypfile").text() == "true" {
		f.add(kindBuild, "gypfile", "true")
	}
	for _, tool := range []string{"husky", "simple-git-hooks", "gitHooks", "pre-commit"} {
		if hooks := document.get(tool); hooks.exists() {
			f.add(kindHook, tool, hooks.text())
		}
	}
}

func readScripts(f *file, scripts node) {
	atInstall := reachedScripts(scripts, "preinstall", "install", "postinstall")
	for name, command := range scripts.fields() {
		kind := kindScript
		switch main := strings.TrimPrefix(strings.TrimPrefix(name, "pre"), "post"); {
		case atInstall[name] || slices.Contains(installScripts, name):
			kind = kindInstallScript
		case slices.Contains(releaseScripts, name):
			kind = kindReleaseScript
		case main != name && scripts.get(main).exists():
			kind = kindScriptTwin
		}
		f.add(kind, name, command.text())
		f.scanLine(command.text(), 0)
	}
}

var scriptCall = match.Regexp(`[\w:.@/-]+`)

// reachedScripts returns the scripts that the first ones run, with those among them.
func reachedScripts(scripts node, first ...string) map[string]bool {
	reached, table := map[string]bool{}, scripts.table()
	for queue := first; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if reached[name] || table[name] == nil {
			continue
		}
		reached[name] = true
		running := false
		for _, word := range scriptCall().FindAllString(node{table[name]}.text(), -1) {
			if running {
				queue = append(queue, word, "pre"+word, "post"+word)
			}
			running = running || slices.Contains([]string{"npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all", "--run"}, word)
		}
	}
	return reached
}

// npmSources reads a table of specifiers, however it is nested.
func (f *file) npmSources(table node) {
	table.walk(nil, "", func(keys []string, _ string, spec node) {
		if len(keys) > 0 {
			f.npmSource(keys[len(keys)-1], spec.text())
		}
	})
}

// npmSource notes a specifier that is no version, range or tag of the package's own name.
func (f *file) npmSource(name, spec string) {
	protocol, rest, _ := strings.Cut(strings.TrimSpace(spec), ":")
	switch {
	case protocol == "workspace", protocol == "catalog", strings.HasPrefix(spec, "$"):
	case protocol == "file", protocol == "link", protocol == "portal":
		f.localSource(name, rest)
	case strings.HasPrefix(spec, ".") && spec != ".", isArchiveName(spec) && rest == "":
		f.localSource(name, spec)
	case protocol == "npm", protocol == "jsr":
		// An alias keeps its meaning when only its version moves.
		target := rest
		if at := strings.LastIndex(rest, "@"); at > 0 && !strings.ContainsAny(rest[at:], ":/") {
			target = rest[:at]
		}
		if target != name && strings.Trim(target, "^~<>=.0123456789x* |") != "" {
			f.source(name, protocol+":"+target)
		}
	case strings.ContainsAny(spec, ":/"):
		f.source(name, spec)
	}
}

func readPNPMWorkspace(f *file, document node) {
	for key, value := range document.fields() {
		switch key {
		case "catalog", "catalogs", "overrides", "packageExtensions":
			f.npmSources(value)
		case "patchedDependencies":
			for name := range value.fields() {
				f.source(withoutVersion(name), "a patch")
			}
		default:
			f.settings(key, value)
		}
	}
}

func readDeno(f *file, document node) {
	for _, imports := range []node{document.get("imports"), document.get("scopes"), document.get("importMap")} {
		imports.walk(nil, "", func(keys []string, _ string, target node) {
			if spec := target.text(); strings.HasPrefix(spec, "npm:") || strings.HasPrefix(spec, "jsr:") {
				f.add(kindDependency, withoutVersion(spec), "")
			} else if strings.Contains(spec, ":") {
				f.source(strings.Join(keys, "."), versionNumber().ReplaceAllString(spec, "${1}0$3"))
				f.hosts(spec)
			}
		})
	}
	for _, task := range document.get("tasks").fields() {
		f.scanLine(task.text(), 0)
	}
	f.settings("allowScripts", document.get("allowScripts"))
}

// withoutVersion cuts the version from "name@1.0.0" or "@scope/name@1.0.0".
func withoutVersion(spec string) string {
	for i := 1; i < len(spec); i++ {
		if spec[i] == '@' && spec[i-1] != ':' && spec[i-1] != '/' {
			return spec[:i]
		}
	}
	return spec
}

func readComposer(f *file, document node) {
	for name, command := range document.get("scripts").fields() {
		kind := kindScript
		if strings.HasPrefix(name, "pre-") || strings.HasPrefix(name, "post-") || name == "init" || name == "command" {
			kind = kindInstallScript
		}
		f.add(kind, name, command.text())
		f.scanLine(command.text(), 0)
	}
	for _, section := range []string{"require", "require-dev"} {
		for name := range document.get(section).fields() {
			f.add(kindDependency, name, "")
		}
	}
	document.get("repositories").walk(nil, "", func(_ []string, _ string, leaf node) { f.hosts(leaf.text()) })
	for _, key := range []string{"allow-plugins", "secure-http", "disable-tls", "cafile"} {
		f.settings(key, document.get("config", key))
	}
	if document.get("type").text() == "composer-plugin" {
		f.add(kindBuild, "type", "composer-plugin")
	}
}
