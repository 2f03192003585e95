package manifest

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
)

// treeContext answers the questions about a path that take the rest of the tree.
type treeContext struct {
	tree     git.Tree
	borrowed map[string]fileKind // files that have a role because another file points to them
	linked   map[string]string   // for the target of a symlink with a role, the symlink
	vendors  map[string]bool
}

// commandFiles are the files at the top whose commands run by themselves. A
// script that such a command names is as trusted as the command.
var commandFiles = sync.OnceValue(func() map[string]string {
	roles := map[string]string{"package.json": roleInstallHook}
	for _, e := range entries() {
		if e.Format == "commands" {
			roles[e.Path] = e.Role
		}
	}
	return roles
})

// scanTree looks at the top of the tree and into its settings folders.
func (r *Reader) scanTree(tree git.Tree) (*treeContext, error) {
	s := &treeContext{
		tree: tree, borrowed: map[string]fileKind{}, linked: map[string]string{},
		vendors: map[string]bool{},
	}
	return s, r.surveyFolder(s, "")
}

func (r *Reader) surveyFolder(s *treeContext, dir string) error {
	entries, err := s.tree.List(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		entry := entries[i]
		switch name := path.Join(dir, entry.Name); {
		case entry.Mode == git.ModeTree && dir == "" && guarded.IsFolder(name):
			err = r.surveyFolder(s, name)
		case entry.Mode == git.ModeSymlink:
			err = s.follow(name, entry.ID)
		case isFile(entry.Mode) && commandFiles()[name] != "":
			err = r.noteCommands(s, name, entry.ID)
		}
	}
	return err
}

func (s *treeContext) follow(link, blob string) error {
	if folded := strings.ToLower(link); Role(folded) == "" && Role(folded+"/x") == "" {
		return nil
	}
	const longestPath = 4096
	target, err := s.tree.Peek(blob, longestPath)
	s.linked[path.Join(path.Dir(link), string(target))] = strings.ToLower(link)
	return err
}

func (r *Reader) noteCommands(s *treeContext, name, blob string) error {
	key := commandFiles()[name] + blob
	if _, known := r.uses[key]; !known {
		content, err := s.tree.ReadBlob(blob, r.limit)
		if err != nil && !errors.Is(err, git.ErrTooLarge) {
			return err
		}
		// A file that cannot be read was held when it arrived.
		document, _ := decodeJSON(text.Normalize(content))
		r.uses[key] = scriptsNamed(commandsOf(name, document))
	}
	for _, script := range r.uses[key] {
		s.borrowed[script] = fileKind{commandFiles()[name], readWhole}
	}
	return nil
}

func commandsOf(name string, document node) (commands []string) {
	if name == "package.json" {
		scripts := document.get("scripts")
		for script := range reachedScripts(scripts, "preinstall", "install", "postinstall") {
			commands = append(commands, scripts.get(script).text())
		}
		return commands
	}
	document.walk(nil, "", func(keys []string, _ string, leaf node) {
		if slices.Contains(keys, "command") || slices.Contains(keys, "args") {
			commands = append(commands, leaf.text())
		}
	})
	return commands
}

var scriptWord = match.Regexp(`(?:\$\{?\w+\}?"?/)?([\w@./-]+)`)

// scriptsNamed returns the words of commands that can be the path of a script.
func scriptsNamed(commands []string) (paths []string) {
	for _, command := range commands {
		for _, match := range scriptWord().FindAllStringSubmatch(command, -1) {
			word := path.Clean(match[1])
			switch path.Ext(word) {
			case ".sh", ".bash", ".py", ".rb", ".js", ".cjs", ".mjs", ".ts", ".mts", ".ps1":
				paths = append(paths, word)
			case "":
				if strings.Contains(match[1], "/") {
					paths = append(paths, word, word+".js")
				}
			}
		}
	}
	return paths
}

func (s *treeContext) kindOf(change *facts.Change) (fileKind, error) {
	name := string(change.Path)
	kind := kindOf(change.Folded)
	if borrowed, ok := s.borrowed[name]; ok && (kind.role == "" || kind.role == roleBuildScript || kind.role == roleInstallCode) {
		return borrowed, nil
	}
	for target, link := range s.linked {
		if rest, ok := strings.CutPrefix(name, target); ok && kind.role == "" && (rest == "" || rest[0] == '/') {
			kind = kindOf(link + strings.ToLower(rest))
		}
	}
	if base := path.Base(change.Folded); kind.role == "" && (base == "config" || base == "head" || base == "commondir") {
		if kind, err := s.gitFolderKind(path.Dir(name)); kind.role != "" || err != nil {
			return kind, err
		}
	}
	// Go's copies of modules come with such files, and nothing here uses them.
	if slices.Contains([]string{"", roleBuildScript, roleCodeOwners, roleAttributes, roleHookConfig}, kind.role) {
		if vendored, err := s.isVendored(name); vendored || err != nil {
			return fileKind{role: roleVendored}, err
		}
	}
	return kind, nil
}

// isVendored reports whether a path is in a folder that "go mod vendor" keeps.
func (s *treeContext) isVendored(name string) (bool, error) {
	at := strings.Index("/"+name, "/vendor/")
	if at < 0 {
		return false, nil
	}
	list := name[:at] + "vendor/modules.txt"
	if _, known := s.vendors[list]; !known {
		has, err := s.has(list)
		if err != nil {
			return false, err
		}
		s.vendors[list] = has
	}
	return s.vendors[list], nil
}

// gitFolderKind knows a bare repository inside the tree. Git obeys its settings,
// and so runs its commands, for anyone whose shell enters the folder.
func (s *treeContext) gitFolderKind(dir string) (fileKind, error) {
	entries, err := s.tree.List(dir)
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e git.Entry) bool { return strings.EqualFold(e.Name, name) && e.Mode != git.ModeTree })
	}
	if has("HEAD") && (has("config") || has("commondir")) {
		return fileKind{roleGitSettings, readWhole}, err
	}
	return fileKind{}, err
}

func (s *treeContext) has(name string) (bool, error) {
	_, err := s.tree.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
