package advice

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies/data"
)

const (
	manifestDepth = 2 // as in packages/app/package.json
	mostManifest  = 256 << 10
)

var upward = match.Regexp(`(?:^|[\s"'=:(>])((?:\.\./)+[\pL\pN_@][\pL\pN_.@/+-]*)`)

// Siblings returns the first folders outside the checkout that its manifests name and
// that are not inside, with a line for each. List gives a folder of the checkout, whose top is "".
func (s Sandbox) Siblings(list func(dir string) ([]fs.DirEntry, error)) (named, lines []string) {
	for _, manifest := range manifests(list, "", manifestDepth) {
		file := filepath.Join(s.Checkout.Root, manifest)
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || info.Size() > mostManifest {
			continue
		}
		content, _ := text.ReadFile(file)
		if !strings.Contains(string(content), "../") {
			continue
		}
		for _, found := range upward().FindAllStringSubmatch(string(content), 100) {
			dir := filepath.Join(filepath.Dir(file), found[1])
			if match.AnyGlob(manifestNames, filepath.Base(dir)) {
				dir = filepath.Dir(dir)
			}
			if sandbox.Within(dir, s.Checkout.Root) || slices.Contains(named, dir) || len(lines) == mostOfAKind || s.Shows(dir) || !s.MayShow(dir) {
				continue
			}
			if info, err := os.Stat(dir); err == nil && info.IsDir() {
				named, lines = append(named, dir), append(lines, fmt.Sprintf(
					"%q names %s, which is not in the sandbox; to show it read-only from the next task on, run outside: %s", manifest, found[1], remedy("sibling", dir)))
			}
		}
	}
	return named, lines
}

var manifestNames = data.Of("withheld", "manifest")

func manifests(list func(string) ([]fs.DirEntry, error), dir string, depth int) (names []string) {
	entries, _ := list(dir)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case !entry.IsDir() && match.AnyGlob(manifestNames, name):
			names = append(names, path.Join(dir, name))
		case entry.IsDir() && depth > 0 && name[0] != '.' && !match.Is(name, "node_modules vendor target testdata"):
			names = append(names, manifests(list, path.Join(dir, name), depth-1)...)
		}
	}
	slices.Sort(names)
	return names
}
