package lineage

import "slices"

// Suspects lists the files whose names say that they may hold secrets, and the nested git directories.
func (f *Files) Suspects() []string {
	paths := slices.Concat(f.Hidden, f.GitDirs)
	for _, c := range f.candidates {
		paths = append(paths, c.path)
	}
	return paths
}
