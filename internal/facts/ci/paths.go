package ci

import (
	"path"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts/guarded"
	"example.com/git-escrow/internal/facts/match"
)

// The kinds of file, as facts.CI names them.
const (
	kindWorkflow = "workflow"
	kindAction   = "action"
	kindPipeline = "pipeline"
	kindConfig   = "config"
	kindRelease  = "release"
	kindService  = "service"
	kindFile     = "file"
)

// A knownPath is a path with its CI system and its kind.
type knownPath struct{ path, system, kind string }

// catalogue is the part of the catalogue of guarded paths that is about CI.
var catalogue = sync.OnceValue(func() (known []knownPath) {
	for _, e := range guarded.Entries() {
		if kind, ok := strings.CutPrefix(e.Role, "ci-"); ok {
			known = append(known, knownPath{e.Path, e.Format, kind})
		}
	}
	return known
})

func classify(name string) knownPath {
	folded := "/" + guarded.Fold(name)
	base := path.Base(folded)
	for _, known := range catalogue() {
		if known.path[0] == '/' && match.Glob(known.path, folded) || known.path[0] != '/' && match.Glob(known.path, base) {
			if known.kind == kindFile {
				break
			}
			return knownPath{name, known.system, known.kind}
		}
	}
	return knownPath{name, "", kindFile}
}

// fallbacks returns the folder that a path is in, if a forge prefers that folder
// to others, and those others.
func fallbacks(name string) (folder string, others []string) {
	switch {
	case strings.HasPrefix(name, ".forgejo/workflows/"):
		return ".forgejo/workflows", []string{".gitea/workflows", ".github/workflows"}
	case strings.HasPrefix(name, ".gitea/workflows/"):
		return ".gitea/workflows", []string{".github/workflows"}
	}
	return "", nil
}
