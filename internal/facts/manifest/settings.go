package manifest

import (
	"slices"
	"strconv"
	"strings"
)

// readWhole is for a file in which any change counts, but for its line ends.
func readWhole(f *file) error {
	f.put(item{kind: kindContent, value: f.mode + fingerprint(strings.TrimSpace(string(f.content)))})
	return nil
}

func readSettings(f *file, document node) { f.settings("", document) }

// settings notes each value below a node under its dotted name. The order in a
// list of plain values counts only for a command's words.
func (f *file) settings(name string, value node) {
	if !value.exists() {
		return
	}
	value.walk(strings.Fields(name), "", func(keys []string, at string, leaf node) {
		if f.full() || leaf.table() != nil { // an empty table sets nothing
			return
		}
		it := item{kind: kindSetting, name: strings.Join(keys, "."), id: at, value: leaf.text(), shown: outline(leaf.text())}
		if list, position, inList := cutLast(at, "/"); inList && !strings.HasSuffix(position, ".") && !isCommand(keys) {
			it.id = list + "=" + it.value
		}
		f.put(it)
	})
}

func isCommand(keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return containsAny(strings.ToLower(key), "command", "args", "flags") })
}

// outline keeps of a setting's value only what cannot be a password.
func outline(value string) string {
	if _, err := strconv.ParseBool(value); err == nil || value == "none" {
		return strings.ToLower(value)
	}
	if address := addresses().FindString(value); address != "" {
		return hostOf(address)
	}
	return ""
}

// readINI reads lines of "name = value", "name: value" or "name value". As npm
// does, it ends a line at a lone CR too, and joins none.
func readINI(f *file) {
	section := ""
	for i, line := range strings.Split(strings.ReplaceAll(string(f.content), "\r", "\n"), "\n") {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == ';' || line[0] == '#' || line == "---":
		case line[0] == '[' && strings.HasSuffix(line, "]"):
			section = strings.ToLower(strings.Trim(line[:min(len(line), maxShown)], "[] ")) + "."
		default:
			end := strings.IndexAny(line+" ", "= \t")
			name := section + strings.ToLower(strings.Trim(line[:end], `"':`))
			value := strings.ReplaceAll(strings.Trim(strings.TrimLeft(line[end:], "= \t"), `"'`), `\:`, ":")
			f.put(item{kind: kindSetting, name: name, value: unversioned(value), shown: outline(value), line: i + 1})
		}
	}
}

// readTasks notes the tasks that VS Code starts when the folder opens. One can
// depend on any other, so each stands for the whole file.
func readTasks(f *file, document node) {
	whole := ""
	document.walk(nil, "", func(keys []string, _ string, leaf node) {
		if len(keys) > 0 && keys[len(keys)-1] == "runOn" && !strings.EqualFold(leaf.text(), "default") && whole == "" {
			whole = fingerprint(document.text())
			f.put(item{kind: kindAutorun, name: "runOn", value: whole})
		}
	})
}

func readWorkspace(f *file, document node) {
	f.settings("", document.get("settings"))
	f.settings("", document.get("extensions"))
	readTasks(f, document.get("tasks"))
}

func readDevContainer(f *file, document node) {
	for key, value := range document.fields() {
		switch key {
		case "image":
			f.put(item{kind: kindSetting, name: key, value: withoutTag(value.text())})
		case "features":
			for feature := range value.fields() {
				f.put(item{kind: kindSetting, name: "features." + withoutTag(feature)})
			}
		default:
			f.settings(key, value)
		}
	}
}

func withoutTag(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if name, tag, ok := cutLast(image, ":"); ok && !strings.Contains(tag, "/") {
		return name
	}
	return image
}

// readMise leaves out tool versions and tasks, which run only when asked.
func readMise(f *file, document node) {
	for key, value := range document.fields() {
		if key != "tools" && key != "tasks" && key != "min_version" {
			f.settings(key, value)
		}
	}
	document.get("tools").walk(nil, "", func(keys []string, _ string, leaf node) {
		if len(keys) > 0 && strings.Contains(keys[0], ":") {
			f.put(item{kind: kindSetting, name: "tools." + keys[0]})
		}
		if len(keys) > 1 && keys[len(keys)-1] != "version" || containsAny(leaf.text(), "{{", ":") {
			f.put(item{kind: kindSetting, name: "tools." + strings.Join(keys, "."), value: leaf.text()})
		}
	})
}

func readPreCommit(f *file, document node) {
	for _, repo := range document.get("repos").list() {
		address := strings.TrimSuffix(strings.TrimSuffix(repo.get("repo").text(), "/"), ".git")
		if address != "local" && address != "meta" && address != "builtin" {
			f.put(item{kind: kindHook, name: publisherOf(address)})
			f.add(kindHookVersion, strings.ToLower(address), repo.get("rev").text())
		}
		for _, hook := range repo.get("hooks").list() {
			name, language := hook.get("id").text(), hook.get("language").text()
			if entry := hook.get("entry"); entry.exists() && language != "fail" && language != "pygrep" {
				f.put(item{kind: kindHook, name: name, value: entry.text() + " " + hook.get("args").text()})
			}
			for _, dependency := range hook.get("additional_dependencies").list() {
				if spec := dependency.text(); strings.Contains(spec, ":") {
					f.source(name, spec)
				}
			}
		}
	}
}
