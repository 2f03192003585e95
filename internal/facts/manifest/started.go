package manifest

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies/data"
)

// A file that a tool runs or obeys by itself can name others: a hook its script, instructions a
// page, requirements more requirements. Those are as trusted as the first, and take its role.
// What a command reaches by way of a build tool or the tests is the project's source, and does not.

var inertPrograms = data.Words("tools", "inert")

// starterRole returns the role that a file gives to those that it names, or "".
func starterRole(name string) string {
	folded := strings.ToLower(name)
	switch role := Role(folded); {
	case folded == "package.json":
		return roleInstallHook
	case role == roleHookConfig:
		return roleGitHook
	case role == roleDevContainer, folded == ".vscode/tasks.json":
		return roleEditorScript
	case role == rolePackage && match.Suffix(folded, ".txt .in"), match.Is(role, "agent-settings agent-instructions git-hook shell-hook"):
		return role
	}
	return ""
}

// holdsStarters reports whether a folder is searched for files that name others.
func holdsStarters(dir string) bool {
	return !strings.Contains(dir, "/") && guarded.IsFolder(dir) || dir == "requirements" || path.Dir(dir) == ".devcontainer"
}

// reach returns the role of each path that the starters name, directly or by way of others.
func reach(starters map[string]string, named func(name, role string) ([]string, error)) (map[string]string, error) {
	roles, reached := maps.Clone(starters), map[string]string{}
	for queue := slices.Sorted(maps.Keys(starters)); len(queue) > 0; queue = queue[1:] {
		names, err := named(queue[0], roles[queue[0]])
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if !fs.ValidPath(name) {
				continue
			} else if roles[name] == "" {
				roles[name], queue = roles[queue[0]], append(queue, name)
			}
			reached[name] = roles[name]
		}
	}
	return reached, nil
}

// Started returns the paths in a work tree that are run or obeyed along with some shell
// commands, or with any of its files that tools start by themselves, even an ignored one.
func Started(tree fs.FS, commands []string, limit int64) []string {
	starters := map[string]string{"": roleGitHook}
	_ = fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error { // what cannot be read starts nothing
		if err == nil && entry.IsDir() && name != "." && (name == ".git" || !holdsStarters(name)) {
			return fs.SkipDir
		} else if role := starterRole(name); err == nil && !entry.IsDir() && role != "" && role != rolePackage {
			starters[name] = role
		}
		return nil
	})
	reached, _ := reach(starters, func(name, role string) ([]string, error) {
		if name == "" {
			return scriptsInAll(commands), nil
		} else if info, err := fs.Stat(tree, name); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
			return nil, nil
		}
		content, _ := fs.ReadFile(tree, name)
		return namedBy(name, role, content), nil
	})
	return slices.Sorted(maps.Keys(reached))
}

var (
	pageImport = match.Regexp(`(?:^|\s)@([\w./-]*\w)`)
	pipInclude = match.Regexp(`(?m)^\s*(?:-[rc]|--(?:req|con)[a-z]*)[\s=]*(\S+)`)
)

// namedBy returns the paths that one file names. One that cannot be parsed was held when it arrived.
func namedBy(name, role string, content []byte) (paths []string) {
	content = text.Normalize(content)
	code, ext := string(content), strings.ToLower(path.Ext(name))
	switch interpreter, hasShebang := script.Interpreter(code); {
	case text.IsBinary(content):
	case role == roleInstructions, role == rolePackage:
		pattern := pageImport
		if role == rolePackage {
			pattern = pipInclude
		}
		for _, found := range pattern().FindAllStringSubmatch(strings.ReplaceAll(code, "\\\n", ""), -1) {
			paths = append(paths, path.Join(path.Dir(name), found[1]))
		}
	case match.Is(ext, ".json .jsonc .yml .yaml .toml"):
		document, _ := (&file{path: name, content: content}).decode()
		paths = scriptsInAll(commandsOf(role, document))
	case match.Is(interpreter, script.Shells), !hasShebang && (match.Is(ext, ".sh .bash .zsh .ps1") || ext == "" || path.Base(name)[0] == '.'):
		paths = scriptsIn(script.Read(code, 0).Commands, name)
	case hasShebang, match.Is(ext, scriptEnds):
		paths = scriptsIn(script.ImportCommands(code, "", 0), name)
	}
	return paths
}

// commandsOf returns the values of a settings file that are run unasked, as shell code.
func commandsOf(role string, document node) (commands []string) {
	keys := "command args run entry extends hooks source"
	switch {
	case role == roleInstallHook:
		scripts := document.get("scripts")
		for script := range reachedScripts(scripts, "preinstall", "install", "postinstall") {
			commands = append(commands, scripts.get(script).text())
		}
		return commands
	case role == roleEditorScript && !strings.Contains(strings.ToLower(document.text()), `"folderopen"`):
		keys = "initializeCommand" // a container's other commands run inside it
	case role == roleShellHook:
		document = node{[]any{map[string]any{"hooks": document.get("hooks").value}, document.get("env").value}}
	case role == roleGitHook:
		keys = "run entry extends"
	}
	previous := ""
	document.walk(nil, "", func(at []string, _ string, leaf node) {
		switch value := leaf.text(); {
		case !match.AnyIs(at, keys) || match.AnyIs(at, "matcher prompt"):
		case slices.Contains(at, "extends"):
			commands = append(commands, ". "+value)
		case previous == "-m":
			commands = append(commands, "python -m "+value)
		default:
			commands = append(commands, value)
		}
		previous = leaf.text()
	})
	return commands
}

func scriptsInAll(commands []string) (paths []string) {
	for _, code := range commands {
		paths = append(paths, scriptsIn(script.Read(code, 0).Commands, "")...)
	}
	return paths
}

const (
	scriptEnds = ".sh .bash .py .rb .js .cjs .mjs .ts .mts .ps1"
	// sourcing are the commands whose operand is code, whatever its name. Most are direnv's.
	sourcing = "source_env source_env_if_exists source_up source_up_if_exists dotenv dotenv_if_exists"
)

// pathEnd matches a word's end after all that is not known: a variable, or an option's name.
var pathEnd = match.Regexp(`(?:^|[*}]/|=)([\w@./-]+)$`)

// scriptsIn returns the words of commands that can be the path of a script.
func scriptsIn(commands []script.Command, from string) (paths []string) {
	for _, c := range commands {
		dir, program := strings.TrimLeft(c.Dir, "*/"), script.ProgramName(c.Words[0])
		if c.Words[0] == script.Imports {
			paths = append(paths, script.OwnModule(from, dir, c.Words[1])...)
			continue
		} else if c.Words[0] == script.Searches {
			continue
		}
		runsNext := match.Is(program, script.Interpreters+" "+sourcing)
		for i, word := range c.Words {
			if i > 0 && match.Is(program, inertPrograms) {
				break
			} else if i > 0 && c.Words[i-1] == "-m" && program == "python" {
				module := path.Join(dir, strings.ReplaceAll(word, ".", "/"))
				paths = append(paths, module+".py", module+"/__main__.py")
				break
			}
			found := pathEnd().FindStringSubmatch(word)
			if found == nil || found[1][0] == '-' {
				continue
			}
			ext := path.Ext(found[1])
			if i > 0 && runsNext || match.Is(ext, scriptEnds) || ext == "" && strings.Contains(word, "/") {
				bases := []string{dir}
				if from != "" && (found[1] != word || dir != c.Dir) { // as in "$(dirname "$0")/lib.sh"
					bases = append(bases, path.Join(path.Dir(from), dir))
				}
				for _, base := range bases {
					if paths = append(paths, path.Join(base, found[1])); ext == "" {
						paths = append(paths, path.Join(base, found[1])+".js")
					}
				}
			}
			runsNext = runsNext && (i == 0 || word == "run")
		}
	}
	return paths
}
