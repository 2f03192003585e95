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

// A place is a path and what reads it.
type place struct{ path, system, kind string }

// knownPaths is the part of the catalogue of guarded paths that is about CI.
var knownPaths = sync.OnceValue(func() (known []place) {
	for _, e := range guarded.Entries() {
		if kind, ok := strings.CutPrefix(e.Role, "ci-"); ok {
			known = append(known, place{e.Path, e.Format, kind})
		}
	}
	return known
})

func classify(name string) place {
	folded := "/" + guarded.Fold(name)
	base := path.Base(folded)
	for _, known := range knownPaths() {
		if known.path[0] == '/' && match.Glob(known.path, folded) || known.path[0] != '/' && match.Glob(known.path, base) {
			if known.kind == kindFile {
				break
			}
			return place{name, known.system, known.kind}
		}
	}
	return place{name, "", kindFile}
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
