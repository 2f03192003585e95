package manifest

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
)

// treeContext answers the questions about a path that take the rest of the tree.
type treeContext struct {
	tree     git.Tree
	borrowed map[string]string // files that have a role because another file points to them
	linked   map[string]string // for the target of a symlink with a role, the symlink
	vendors  map[string]bool
}

// scanTree looks at the top of the tree and into its settings folders.
func (r *Reader) scanTree(tree git.Tree) (*treeContext, error) {
	s := &treeContext{tree: tree, linked: map[string]string{}, vendors: map[string]bool{}}
	starters := map[string]string{}
	err := s.survey("", starters)
	if err == nil {
		s.borrowed, err = reach(starters, func(name, role string) ([]string, error) { return r.namedBy(tree, name, role) })
	}
	return s, err
}

func (s *treeContext) survey(dir string, starters map[string]string) error {
	entries, err := s.tree.List(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		switch entry, name := entries[i], path.Join(dir, entries[i].Name); {
		case entry.Mode == git.ModeTree && holdsStarters(name):
			err = s.survey(name, starters)
		case entry.Mode == git.ModeSymlink:
			err = s.follow(name, entry.ID)
		case isFile(entry.Mode):
			if role := starterRole(name); role != "" {
				starters[name] = role
			}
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

func (r *Reader) namedBy(tree git.Tree, name, role string) ([]string, error) {
	entry, err := tree.Stat(name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !isFile(entry.Mode) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	key := version{name, role, entry.ID}
	if _, known := r.names[key]; !known {
		content, err := tree.ReadBlob(entry.ID, r.limit)
		if err != nil && !errors.Is(err, git.ErrTooLarge) {
			return nil, err
		}
		r.names[key] = namedBy(name, role, content)
	}
	return r.names[key], nil
}

func (s *treeContext) kindOf(change *facts.Change) (fileKind, error) {
	name := string(change.Path)
	kind := kindOf(change.Folded)
	switch role := s.borrowed[name]; {
	case role == "":
	case role == rolePackage && kind.role == "":
		return fileKind{role, readRequirements}, nil
	case role != rolePackage && (kind.role == "" || kind.role == roleBuildScript || kind.role == roleInstallCode):
		return fileKind{role, readWhole}, nil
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
