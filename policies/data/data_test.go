package data

import (
	"regexp"
	"slices"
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

// Nothing would read a line whose kind is misspelt.
func TestEveryKindIsKnown(t *testing.T) {
	for name, kinds := range map[string]string{
		"tools":         "publishes signs scanner tests builds agent shell interpreter downloads wrapper launcher inert maven-command",
		"actions":       "publishes signs scanner agent cache runs",
		"key_files":     "key suspect dotenv sample suspect-stem upload",
		"sandbox_paths": "system macos unmounted temp-variable usr-link etc manager variable beside-bin marker hidden roots browser-policies settings version mise mise-table",
		"withheld":      "server engine gives-machine gives-session gives-keys engine-port session manifest browser-maker",
		"caches":        "cache pinned",
		"publishers":    "package-source build-backend hook-owner actions images action-mirror shared-host key-prefix other-forge",
	} {
		for _, row := range Table(name) {
			if len(row) < 2 || !slices.Contains(strings.Fields(kinds), row[0]) {
				t.Errorf("%s.txt: %q needs a name after one of the kinds %s", name, row, kinds)
			}
		}
	}
}
