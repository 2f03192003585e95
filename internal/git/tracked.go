package git

import (
	"context"
	"os"
	"path/filepath"
	"strings"
)

// Unchanged reports which of these small files git tracks with the very bytes
// that they have in the work tree. It runs no filter.
func (c *Checkout) Unchanged(ctx context.Context, paths []string) (map[string]bool, error) {
	const small = 1 << 20
	out, err := c.inert("ls-files", "-z", "--stage").output(ctx)
	if err != nil {
		return nil, err
	}
	unchanged := map[string]bool{}
	for _, path := range paths {
		unchanged[path] = false
	}
	for _, line := range nulFields(out) {
		entry, path, _ := strings.Cut(line, "\t")
		if _, asked := unchanged[path]; !asked {
			continue
		}
		name := filepath.Join(c.Root, path)
		if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > small {
			continue
		}
		content, err := os.ReadFile(name)
		unchanged[path] = err == nil && strings.Contains(entry, " "+c.BlobID(content)+" ")
	}
	return unchanged, nil
}
