package git

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Alternates lists the object folders that one borrows from, directly or not.
func Alternates(objects string) []string {
	dirs := []string{objects}
	for i := 0; i < len(dirs) && i < 100; i++ {
		listed, _ := os.ReadFile(filepath.Join(dirs[i], "info/alternates"))
		for line := range strings.Lines(string(listed)) {
			line = strings.TrimSpace(line)
			if dir := filepath.Clean(AbsoluteURL(line, dirs[i])); line != "" && line[0] != '#' && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs[1:]
}
