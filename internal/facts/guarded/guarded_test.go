package guarded

import (
	"strings"
	"testing"
)

func TestFold(t *testing.T) {
	for want, spellings := range map[string][]string{
		".github/workflows/a.yml": {
			".GitHub/Workflows/A.YML", ".github./workflows /a.yml.", `.github\workflows\a.yml`, "GITHUB~1/WORKFL~1/a.yml",
			".git\u200chub/wor\u212aflow\u017f/a.yml", ".github::$INDEX_ALLOCATION/workflows/a.yml::$DATA",
		},
		".amazonq/rules/x.md":   {"AMAZON~1/rules/x.md", "amazon~7/rules/x.md", "AMAZO~12/rules/x.md", "AM3F0C~1/rules/x.md"},
		".kiro/steering/x.md":   {"KIRO~1/steering/x.md"},
		".claude/settings.json": {"CLAUDE~1/SETTIN~1.JSO"},
		".mcp.json":             {"MCP~1.JSO"},
		".gitlab-ci.yml":        {"GITLAB~1.YML"},
		".git/config":           {"GIT~1/config"},
		"docs/codeowners":       {"docs/CODEOW~1"},
		"app.csproj":            {"APP~1.CSP"},
		"\u00e9":                {"E\u0301"},

		"a:b/notes~1/.../img_20~1.jpg/kiro~1.txt/amazon~0/x~123456789": nil,
	} {
		for _, path := range append(spellings, want) {
			if got := Fold(path); got != want {
				t.Errorf("%q folds to %q, want %q", path, got, want)
			}
		}
	}
}

func TestEveryDotNameOfTheCatalogueHasItsShortName(t *testing.T) {
	for _, e := range Entries() {
		first, _, _ := strings.Cut(strings.TrimPrefix(e.Path, "/"), "/")
		if first[0] != '.' || strings.ContainsAny(first[1:], ".*") {
			continue
		}
		if short := strings.ToUpper(first[1:min(len(first), 7)]) + "~1"; !HasShortName(short+"/x") || HasShortName(first) {
			t.Errorf("%s is not known as %s", first, short)
		}
	}
}

func TestTheCatalogueIsInFoldedFormAndHasNoRepeat(t *testing.T) {
	seen := map[string]bool{}
	for _, e := range Entries() {
		if Fold(e.Path) != e.Path || seen[e.Path] {
			t.Errorf("%s can never match", e.Path)
		}
		seen[e.Path] = true
	}
}
