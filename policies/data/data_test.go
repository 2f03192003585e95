package data

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAListReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "# A comment.\none\n\n  # Another.\ntwo  a#b\t*.c\n"
	want := [][]string{{"one"}, {"two", "a#b", "*.c"}}
	for _, content := range []string{clean, "\ufeff" + clean, strings.ReplaceAll(clean, "\n", " \r\n"), strings.TrimSpace(clean)} {
		if diff := cmp.Diff(want, parse(content)); diff != "" {
			t.Errorf("%q: %s", content, diff)
		}
	}
}

func TestEveryListIsWellFormed(t *testing.T) {
	for name := range All() {
		if !regexp.MustCompile(`^[a-z][a-z0-9_]*$`).MatchString(name) {
			t.Errorf("%s.txt: Rego needs a name in snake_case", name)
		}
		if content, _ := files.ReadFile(name + ".txt"); !strings.HasPrefix(string(content), "# ") {
			t.Errorf("%s.txt does not start with a comment that says what it lists", name)
		}
		if len(List(name)) == 0 {
			t.Errorf("%s.txt has no entry", name)
		}
	}
}
