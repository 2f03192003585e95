package manifest

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"example.com/git-escrow/internal/git"
)

// FuzzReaders gives every reader the same bytes. None may fail other than with
// a reason, or read a file in two ways.
func FuzzReaders(f *testing.F) {
	for _, seed := range []string{
		"", "[]", "null", "=\n[\n\"\n", "a: &a [*a]\n", "? [a]\n: .nan\n1: 2\n", "<a><b c='d'/></a>", "<clear/>",
		`{"scripts": {"install": "npm run install", "a": 1}, "dependencies": {"@": "npm:@"}, "packages": {"node_modules/": {"resolved": "://"}}}`,
		"[[package]]\nname = 1\nwheels = [[]]\n[tool.uv]\nx = 1979-05-27\n", "module a\nreplace =>\nuse (\n)\n",
		"\"@\":\n  resolved \"git@a:\"\n", "curl -s \\\ntry_compile((", "[submodule \"a\"]\nurl\n",
	} {
		f.Add([]byte(seed))
	}
	paths := map[string]string{"lefthook": "lefthook.yml"} // one for each format
	for _, e := range entries() {
		if e.Format != "none" && !strings.HasSuffix(e.Path, "/") {
			paths[e.Format] = strings.Replace(e.Path, "*", "a", 1)
		}
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		sniff(content)
		for _, path := range paths {
			kind := kindOf(path)
			first, again := interpret(kind, path, git.ModeFile, content), interpret(kind, path, git.ModeFile, content)
			if !maps.Equal(first.items, again.items) || first.unreadable != again.unreadable || len(difference(first.items, again.items)) > 0 {
				t.Errorf("%s was read in two ways", path)
			}
			for _, entry := range difference(nil, first.items) {
				if slices.ContainsFunc([]string{entry.Name, entry.New}, func(s string) bool { return !utf8.ValidString(s) || len(s) > 2*maxShown }) {
					t.Errorf("%s has an unfit entry: %+v", path, entry)
				}
			}
		}
	})
}

func TestEachPathOfTheCatalogueGetsItsRole(t *testing.T) {
	for _, e := range entries() {
		path := strings.Replace(e.Path, "*", "a", 1)
		if strings.HasSuffix(path, "/") {
			path += "b/c"
		}
		if _, known := formats()[e.Format]; Role(path) != e.Role || !known {
			t.Errorf("%s has the role %q, want %q; its format %q is known: %v", path, Role(path), e.Role, e.Format, known)
		}
	}
	for _, folder := range []string{".kiro", ".junie", "web/.qwen", ".github/workflows", ".gitea/workflows", ".github/actions", ".buildkite"} {
		if Role(folder) != roleFolder {
			t.Errorf("a symlink at %s has the role %q", folder, Role(folder))
		}
	}
}
