package overlay

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	roles "example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/text"
)

// maxHops is how many symlinks Linux follows in one path.
const maxHops = 40

// An alias is a symlink with a name that some tool knows, such as .envrc, and
// a path of the checkout that it leads to or through.
type alias struct {
	Name   text.Raw `json:"name"`
	Target text.Raw `json:"target"`
}

// aliases lists those of the checkout at root. A target need not exist yet.
func (s *snapshot) aliases(root string) (found []alias) {
	var visit func(dir string, folder *snapshot)
	visit = func(dir string, folder *snapshot) {
		for _, base := range slices.Sorted(maps.Keys(folder.Children)) {
			child := folder.Children[base]
			if child.Node.Kind == kindFolder {
				visit(path.Join(dir, base), child)
			} else if name := path.Join(dir, base); child.Node.Kind == kindLink && roles.Role(change.Fold(name)) != "" {
				for _, target := range s.follow(root, name) {
					found = append(found, alias{text.Raw(name), text.Raw(target)})
				}
			}
		}
	}
	visit(".", s)
	return found
}

// follow returns what a path becomes after each symlink in it, while it stays in the checkout.
func (s *snapshot) follow(root, name string) (hops []string) {
	for at, rest := ".", name; rest != "" && len(hops) < maxHops; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		at = path.Join(at, part)
		if n := s.find(at).node(); n.is(kindLink) {
			target := filepath.Join(root, path.Dir(at), string(n.Link))
			if filepath.IsAbs(string(n.Link)) {
				target = filepath.Clean(string(n.Link))
			}
			if !under(target, root) {
				break
			}
			at, rest = ".", path.Join(relative(target, root), rest)
			hops = append(hops, rest)
		}
	}
	return hops
}

// noteAliases adds a written file to the facts, under each name that a symlink gives it.
func noteAliases(f *facts.Files, name string, aliases []alias) {
	for _, a := range aliases {
		seen := string(a.Name)
		if under(name, string(a.Target)) {
			seen = path.Join(seen, relative(name, string(a.Target)))
		} else if !under(string(a.Target), name) {
			continue
		}
		// A file whose own name has that role is judged for it already.
		folded := change.Fold(seen)
		if role := roles.Role(folded); role != "" && role != roles.Role(change.Fold(name)) {
			f.Linked = append(f.Linked, facts.Linked{Path: text.Raw(name), Link: text.Raw(seen), Folded: folded, Role: role})
		}
	}
}
