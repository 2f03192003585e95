package glob_test

import (
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/text/glob"
	"example.com/git-escrow/testrepos"
)

func TestPathsMatchAsGitIgnores(t *testing.T) {
	repo := testrepos.NewRepo(t, t.TempDir())
	paths := []string{"go.mod", "a/go.mod", "a/b/go.mod", "docs", "x/docs/a.md", "a/b/c.md", "a.md", "b/a/x", "caf\u00e9/x", "src/docs.go", "a[1]"}
	for _, patterns := range []string{
		"go.mod", "/go.mod", "**/go.mod", "a/go.mod", "a/**/go.mod", "*.md", "/*.md", "docs", "docs/", "a/", "/a/", "a/*", "a/**", "docs/**",
		"**/docs/**", "?.md", "[ab]/", "*", "caf*", "*.md !a.md", "!a.md *.md", `a\[1\]`, "go.mod/**",
	} {
		repo.Write(testrepos.Files{".gitignore": strings.ReplaceAll(patterns, " ", "\n")})
		said, _ := repo.Try(append([]string{"-c", "core.quotePath=false", "check-ignore", "--no-index"}, paths...)...)
		list, err := glob.Paths(strings.Fields(patterns))
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range paths {
			if want := slices.Contains(strings.Fields(said), path); list.Match(path) != want {
				t.Errorf("%q on %q: git says %v", patterns, path, want)
			}
		}
	}
}

func TestNamesMatchFromTheStart(t *testing.T) {
	list, err := glob.Names([]string{"main", "release/*", "!release/old", "v{1,2}"})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		"main": true, "fix/main": false, "mainline": false, "release/1": true, "release/1/fix": true, "release": false, "release/old": false, "v2": true,
	} {
		if list.Match(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}

func TestABadPatternIsAnError(t *testing.T) {
	for _, pattern := range []string{"", "!", "/", "a[", "{a"} {
		if _, err := glob.Paths([]string{pattern}); err == nil {
			t.Errorf("%q was taken", pattern)
		}
	}
}
