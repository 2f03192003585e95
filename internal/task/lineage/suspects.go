package lineage

import (
	"slices"
	"strings"
)

// Suspects lists the files whose names say that they may hold secrets, and the nested git directories.
func (f *Files) Suspects() []string {
	paths := slices.Concat(f.Hidden, f.GitDirs)
	for _, c := range f.candidates {
		paths = append(paths, c.path)
	}
	return paths
}

// IsSuspect reports whether a file's name says that it may hold secrets.
func IsSuspect(name string) bool {
	name = strings.ToLower(name)
	return isKey(name) || mayHoldSecrets(name)
}
