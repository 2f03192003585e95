package script

import (
	"path"
	"strings"

	"example.com/git-escrow/internal/facts/match"
)

// Loaded returns what a variable of the environment makes later programs run.
func Loaded(variable, value string) (commands []Command) {
	switch variable {
	case "BASH_ENV":
		return []Command{{Words: []string{"bash", value}}}
	case "NODE_OPTIONS":
		return []Command{{Words: append([]string{"node"}, strings.Fields(value)...)}}
	case "RUBYOPT":
		return []Command{{Words: append([]string{"ruby"}, strings.Fields(strings.ReplaceAll(" "+value, " -r", " -r "))...)}}
	case "PATH":
		for dir := range strings.SplitSeq(value, ":") {
			if strings.Trim(dir, "*/") != "" && !path.IsAbs(dir) {
				commands = append(commands, Command{Words: []string{Searches, dir}})
			}
		}
	}
	return commands
}

func (sh *Shell) load(variable, value string) {
	for _, c := range Loaded(variable, value) {
		c.Dir, c.Line = sh.Dir, sh.Line
		sh.Commands = append(sh.Commands, c)
	}
}

// importPattern finds the local files that JavaScript, Ruby and Python import.
var importPattern = match.Regexp(`(?m)\b(?:require|import|from)\s*\(?\s*["'\x60](?:\$\{[^}\n]*\})?(\.{0,2}/[^"'\x60\n]+)` +
	`|\brequire_relative\s*\(?["']([^"'\n]+)|^\s*(?:from\s+\.?(\w[\w.]*)\s+import\b|import[ \t]+(\w[\w., \t]*?)[ \t]*(?:$|#|;))`)

// ImportCommands returns a command for each file that code may import.
func ImportCommands(code, dir string, line int) (commands []Command) {
	if len(code) > MaxParsed {
		return nil // a bundle, which has its imports inside
	}
	add := func(name string) {
		commands = append(commands, Command{Words: []string{Imports, name}, Dir: dir, Line: line})
	}
	for _, found := range importPattern().FindAllStringSubmatch(strings.ReplaceAll(code, ";", ";\n"), -1) {
		if name := strings.TrimPrefix(found[1], "/") + found[2]; name != "" {
			add(name)
			continue
		}
		for module := range strings.SplitSeq(found[3]+found[4], ",") {
			module, _, _ = strings.Cut(strings.TrimSpace(module), " ")
			add(strings.ReplaceAll(module, ".", "/") + ".py")
		}
	}
	return commands
}

// OwnModule returns the files that a script's import may mean, the likeliest first. It returns
// none for what is outside the script's top folder, or is the project's source: that is review's job.
func OwnModule(importer, dir, name string) []string {
	top, _, _ := strings.Cut(importer, "/")
	if importer != "" {
		dir = path.Dir(importer)
	}
	full := path.Join(dir, name)
	if importer != "" && (match.Is(top, "src lib test tests") || !strings.HasPrefix(full, top+"/")) || strings.HasSuffix(full, ".json") {
		return nil
	}
	if strings.HasSuffix(name, ".py") {
		return []string{strings.TrimSuffix(full, ".py") + "/__init__.py", full}
	}
	return []string{full, full + ".js", full + ".ts", strings.TrimSuffix(full, ".js") + ".ts", full + ".rb", full + "/index.js", full + "/index.ts"}
}
