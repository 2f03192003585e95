// Package guarded reads policies/data/guarded_paths.txt, the catalogue of the
// paths that tools run or obey, and derives their other spellings from it.
package guarded

import (
	"path"
	"strings"
	"sync"

	"example.com/git-escrow/policies/data"
)

// An Entry is one line of the catalogue, which explains its fields.
type Entry struct{ Path, Role, Format string }

// Entries returns the catalogue, in order. The caller must not change it.
func Entries() []Entry { return entries() }

var entries = sync.OnceValue(func() (all []Entry) {
	for _, row := range data.Table("guarded_paths") {
		all = append(all, Entry{row[0], row[1], row[2]})
	}
	return all
})

// IsFolder reports whether a folded path, such as ".kiro" or ".github/workflows",
// is a tool's own folder that has guarded paths below it.
func IsFolder(folded string) bool { return folders()[folded] }

var folders = sync.OnceValue(func() map[string]bool {
	found := map[string]bool{}
	for _, e := range Entries() {
		dir := path.Dir(strings.TrimPrefix(e.Path, "/"))
		if e.Role == "settings-folder" {
			dir = e.Path
		}
		for ; dir != "." && dir[0] == '.'; dir = path.Dir(dir) {
			found[dir] = true
		}
	}
	return found
})
