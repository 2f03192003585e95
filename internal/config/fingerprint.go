package config

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Fingerprint returns what the files at and below the paths hold, for telling whether they have changed.
func Fingerprint(paths ...string) string {
	var all strings.Builder
	for _, path := range paths {
		if real, err := filepath.EvalSymlinks(path); err == nil {
			path = real
		}
		_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
			var content []byte
			if err == nil && !entry.IsDir() {
				content, err = os.ReadFile(name)
			}
			fmt.Fprintf(&all, "%q %v %d\n%s", name, err, len(content), content)
			return nil
		})
	}
	return all.String()
}
