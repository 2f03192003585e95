package manifest_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/policies"
	"example.com/git-escrow/testrepos"
)

// An edit changes one file, and should meet one rule, or none if that is "".
// The new content is the old with from replaced by to; with no from, to is appended.
type edit struct{ rule, path, from, to string }

// A group is some files, and edits that each start from them.
type group struct {
	files testrepos.Files
	edits []edit
}

const link = testrepos.Symlink

// history commits the files, then each edit on top of them, saved as given. It returns the ids.
func history(t *testing.T, g group, save func(string) string) (*git.Repo, []string) {
	t.Helper()
	commits := []testrepos.Files{g.files}
	for _, e := range g.edits {
		content := g.files[e.path] + e.to
		if e.from != "" {
			if !strings.Contains(g.files[e.path], e.from) {
				t.Fatalf("%s has no %q", e.path, e.from)
			}
			content = strings.ReplaceAll(g.files[e.path], e.from, e.to)
		}
		commits = append(commits, testrepos.Files{e.path: save(content)})
	}
	repo := testrepos.NewRepo(t, t.TempDir(), "--bare")
	return git.At(repo.Dir), repo.Import(true, commits...)
}

func factsOf(t *testing.T, repo *git.Repo, ids []string, edit int) *facts.Input {
	t.Helper()
	changes, err := change.Trees(t.Context(), repo, ids[0], ids[edit+1], change.Options{Limits: config.Default().Limits})
	if err != nil {
		t.Fatal(err)
	}
	return &facts.Input{Kind: facts.KindPush, Changes: changes}
}

func asIs(content string) string { return content }

func onWindows(content string) string {
	if strings.Contains(content, "\x00") {
		return content
	}
	return "\uFEFF" + strings.ReplaceAll(content, "\n", "\r\n")
}

// judge runs real objects through the readers and the pack, saved cleanly and as Windows does.
func judge(t *testing.T, g group) {
	t.Parallel()
	policy, err := policies.Load(config.HomeAt(t.TempDir()), config.Default())
	if err != nil {
		t.Fatal(err)
	}
	for saved, save := range map[string]func(string) string{"clean": asIs, "BOM and CRLF": onWindows} {
		repo, ids := history(t, g, save)
		for i, e := range g.edits {
			decision, err := policy.Evaluate(t.Context(), factsOf(t, repo, ids, i))
			if err != nil {
				t.Fatal(err)
			}
			rules := map[string]bool{}
			for _, finding := range decision.Findings {
				rules[finding.Rule] = true
			}
			if got := strings.Join(slices.Sorted(maps.Keys(rules)), " "); got != e.rule {
				t.Errorf("%s (%s) with %q: want %q, got %v", e.path, saved, e.to[:min(100, len(e.to))], e.rule, decision.Findings)
			}
		}
	}
}

func TestNoCredentialBecomesAFact(t *testing.T) {
	const password = "hunter2hunter2"
	token := testrepos.MadeUpToken()
	g := group{edits: []edit{
		{path: ".npmrc", to: "//registry.example.com/:_password=" + password + "\n"},
		{path: ".npmrc", to: "registry=https://dev:" + password + "@registry.example.com/\n"},
		{path: ".yarnrc", to: "token " + password + "==\n"},
		{path: ".bundle/config", to: "BUNDLE_EXAMPLE__COM: \"dev:" + password + "==\"\n"},
		{path: ".mcp.json", to: `{"mcpServers": {"db": {"env": {"PW": "` + password + `"}, "args": ["` + password + `"]}}}`},
		{path: "package.json", to: `{"dependencies": {"a": "git+https://dev:` + password + `@example.com/a?key=` + password + `"}}`},
		{path: "package.json", to: `{"scripts": {"install": "` + strings.Repeat("x", 140) + " " + token + `"}}`},
		{path: "requirements.txt", to: "--index-url https://dev:" + password + "@example.com/simple\n"},
		{path: "pyproject.toml", to: "a = " + password},
	}}
	repo, ids := history(t, g, asIs)
	for i, e := range g.edits {
		in := factsOf(t, repo, ids, i)
		encoded, _ := json.Marshal(in)
		if m := in.Changes[0].Manifest; len(m.Entries) == 0 && m.Unreadable == "" {
			t.Errorf("%s has no facts", e.path)
		}
		if strings.Contains(strings.ToLower(string(encoded)), password) || strings.Contains(string(encoded), token[:12]) {
			t.Errorf("%s leaks: %s", e.path, encoded)
		}
	}
}

func TestWhatCannotBeReadIsHeld(t *testing.T) {
	testrepos.Slow(t)
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	const unreadable = "unreadable-manifest"
	judge(t, group{
		files: testrepos.Files{"broken/package.json": `{"scripts": {"install": "x"}`},
		edits: []edit{
			{unreadable, "package.json", "", `{"scripts": `},
			{unreadable, "package.json", "", strings.Repeat("[\n", 100_000)},
			{unreadable, "Cargo.toml", "", "a = " + strings.Repeat("[", 1_000_000)},
			{unreadable, "pom.xml", "", strings.Repeat("<a>", 100) + strings.Repeat("</a>", 100)},
			{unreadable, ".yarnrc.yml", "", bomb},
			{unreadable, ".yarnrc.yml", "", "enableScripts: false\nenableScripts: true\n"},
			{unreadable, ".mcp.json", "", strings.Repeat(`{"`+strings.Repeat("k", 150)+`":`, 60) + "[" + strings.Repeat("{\"a\":1},", 10_000) + "1]" + strings.Repeat("}", 60)},
			{unreadable, "Makefile", "", strings.Repeat("# padding\n", 420_000)},
			{"install-script", "broken/package.json", "", "}"},
		},
	})
}
