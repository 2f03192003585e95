package overlay

import (
	"path"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/guarded"
	roles "example.com/git-escrow/internal/facts/manifest"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// maxHops is how many symlinks Linux follows in one path.
const maxHops = 40

// An alias is a symlink with a name that some tool knows, such as .envrc, and
// a path of the checkout that it leads to or through.
type alias struct {
	Name   text.Raw `json:"name"`
	Target text.Raw `json:"target"`
}

// aliasesIn lists those of the checkout at root. A target need not exist yet.
func aliasesIn(tree *workspace.Entry, root string) (found []alias) {
	for name, e := range tree.All() {
		if e.Is(nofollow.Link) && roles.Role(guarded.Fold(name)) != "" {
			for _, target := range follow(tree, root, name) {
				found = append(found, alias{text.Raw(name), text.Raw(target)})
			}
		}
	}
	return found
}

// follow returns what a path becomes after each symlink in it, while it stays in the checkout.
func follow(tree *workspace.Entry, root, name string) (hops []string) {
	for at, rest := ".", name; rest != "" && len(hops) < maxHops; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		at = path.Join(at, part)
		if n := tree.Find(at).Node(); n.Is(nofollow.Link) {
			target := filepath.Join(root, path.Dir(at), string(n.Link))
			if filepath.IsAbs(string(n.Link)) {
				target = filepath.Clean(string(n.Link))
			}
			if !nofollow.Under(target, root) {
				break
			}
			at, rest = ".", path.Join(nofollow.Relative(target, root), rest)
			hops = append(hops, rest)
		}
	}
	return hops
}

// noteAliases adds a written file to the facts, under each name that a symlink gives it.
func noteAliases(f *facts.Files, name string, aliases []alias) {
	for _, a := range aliases {
		seen := string(a.Name)
		if nofollow.Under(name, string(a.Target)) {
			seen = path.Join(seen, nofollow.Relative(name, string(a.Target)))
		} else if !nofollow.Under(string(a.Target), name) {
			continue
		}
		// A file whose own name has that role is judged for it already.
		folded := guarded.Fold(seen)
		if role := roles.Role(folded); role != "" && role != roles.Role(guarded.Fold(name)) {
			f.Linked = append(f.Linked, facts.Linked{Path: text.Raw(name), Link: text.Raw(seen), Folded: folded, Role: role})
		}
	}
}
