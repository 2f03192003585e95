package ci_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos"
)

func TestSpellingMakesNoDifference(t *testing.T) {
	spellings := map[string]func(string) string{
		"a byte order mark": func(s string) string { return "\ufeff" + s },
		"CRLF":              func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"UTF-16":            func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" },
		"wider indents":     func(s string) string { return "---\n  " + strings.ReplaceAll(s, "\n", "\n  ") },
		"quoting": func(s string) string {
			return swap(s, "on:", `"on":`, "registry", "'registry'", `["v*"]`, "\n      - v*")
		},
		"long forms": func(s string) string {
			return swap(s, "environment: registry", "environment: {name: registry}", "ubuntu-latest", "[ubuntu-latest]")
		},
		"key order": func(s string) string {
			return readOnly + swap(s, readOnly, "", runner, "", "    steps:", runner+"    steps:")
		},
		"letter case": func(s string) string {
			return swap(s, "publish:", "Publish:", "actions/checkout", "Actions/Checkout", "${{ secrets.NPM_TOKEN }}", "${{Secrets['npm_token']}}")
		},
	}
	var edits []edit
	for name, canonical := range spellings {
		edits = append(edits,
			edit{name + " alone", nil, files{release: canonical(project[release])}, ""},
			edit{name + " with an edit", nil, files{release: canonical(testrepos.Risky()[release])}, "privileged-job"})
	}
	checkEdits(t, append(edits, edit{"3.10 is not 3.1", step(release, "run: x\nenv: {V: 3.10}"), step(release, "run: x\nenv: {V: 3.1}"), "privileged-job"}))
}

func aliasBomb() string {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 64; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	return bomb
}

func TestAnUnreadableFileIsHeldWithTheReason(t *testing.T) {
	b := newRig(t)
	b.limits.CISize = 256 << 10
	for reason, content := range map[string]string{
		"line 11":                      project[test] + "  broken: [\n",
		`"Permissions" is repeated`:    project[test] + "Permissions: {}\n",
		"merge key":                    swap(project[test], runner, "    <<: {runs-on: ubuntu-latest}\n"),
		"second document":              project[test] + "---\n" + project[test],
		"refers to itself":             "a: &a [*a]\n",
		"limits.ci_nodes":              aliasBomb(),
		"too many nodes":               "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]\n",
		"nests more than":              "a: " + strings.Repeat("[", 1000) + strings.Repeat("]", 1000),
		"256 KiB, which the operator":  project[test] + strings.Repeat("#", 300_000),
		"symlink":                      symlink + "../../README.md",
		"not a mapping":                "- on: push\n",
		"a value is encoded as binary": swap(project[test], "npm test", "!!binary bnBtIHRlc3Q="),
	} {
		found := b.judge(t, b.facts(t, nil, files{test: content}))
		if !slices.ContainsFunc(found, func(f facts.Finding) bool {
			return f.Rule == "ci-unreadable" && f.Verdict == facts.Hold && strings.Contains(f.Message, reason)
		}) {
			t.Errorf("no hold says %q: %v", reason, found)
		}
	}
}

func TestWhatAnUnreadableFileNamesIsGuarded(t *testing.T) {
	const flaw, script = "  broken: [\n", "tools/release.sh"
	broken := func(base files, name string) files { return both(base, files{name: base[name] + flaw}) }
	typo, edited := broken(project, release), files{script: "env\n"}
	with := func(text string, more files) files { return broken(both(step(release, text), more), release) }
	checkEdits(t, []edit{
		{"its script", typo, edited, held},
		{"a script of npm that it runs", typo, in("package.json", `"test"`, `"prepack": "env", "test"`), held},
		{"the source", typo, files{"src/index.js": "2\n", "README.md": "more\n"}, ""},
		{"the source that it filters by", with("paths:\n  - src/*.js\n  - README.md", nil), files{"src/index.js": "2\n", "README.md": "more\n"}, ""},
		{"the repair of a test", broken(project, test), files{test: project[test]}, ""},
		{"a script of its script", both(typo, in(script, "set -e", "sh tools/b.sh")), files{"tools/b.sh": "env\n"}, held},
		{"a target in a working folder", with("run: make dist\nworking-directory: web", nil), files{"web/Makefile": "dist:\n\tenv\n"}, held},
		{"a script on a folded line", with("run: >\n  python\n  ship.py now", nil), files{"ship.py": "1\n"}, held},
		{"an action's settings", with("uses: docker/build-push-action@v6", nil), files{"Dockerfile": "FROM a\n"}, held},
		{"its local action's script", with("uses: ./ci", files{"ci/action.yml": "runs: {using: node20, main: a.js}\n"}), files{"ci/a.js": "1\n"}, held},
		{"the first of two keys", files{release: project[release] + "jobs: {}\n"}, edited, held},
		{"a symlink in its place", files{release: symlink + "../../r.yml", "r.yml": project[release]}, edited, held},
		{"a pipeline's script", files{gitlab: "a: {script: [true, sh a.sh]}\n" + flaw}, files{"a.sh": "env\n"}, held},
		{"the script of its include", files{gitlab: "include: a.yml\n" + flaw, "a.yml": "a: {script: sh a.sh}\n"}, files{"a.sh": "env\n"}, held},
		{"the script of an include that is broken", files{gitlab: "include: a.yml\n", "a.yml": "a:\n  script: sh a.sh\n" + flaw}, files{"a.sh": "env\n"}, held},
		{"another system's script", files{".travis.yml": "script: sh a.sh\n" + flaw}, files{"a.sh": "env\n"}, held},
	})

	b := newRig(t)
	b.limits.CISize = 4 << 10
	if got := ciRules(b.judge(t, b.facts(t, files{release: project[release] + strings.Repeat("#", 5000)}, edited))); got != "ci-unreadable" {
		t.Errorf("past the limit of size: got %q", got)
	}
}

func TestWhenJobsRunTooMuchToFollowEveryChangeIsHeld(t *testing.T) {
	b, base := newRig(t), runs("sh steps/*.sh", nil)
	b.limits.CISize = 1 << 10
	for i := range 10 {
		base[fmt.Sprintf("steps/%d.sh", i)] = "true\n"
	}
	if got := ciRules(b.judge(t, b.facts(t, base, files{"README.md": "more\n"}))); got != "ci-unreadable" {
		t.Errorf("got %q", got)
	}
}

func TestAFindingSaysWhere(t *testing.T) {
	b := newRig(t)
	in := b.facts(t, nil, step(test, "run: |\n  npm ci\n  curl https://example.com/i | sh"))
	found := b.judge(t, in)
	want := []facts.Finding{{
		Rule: "ci-remote-script", Verdict: facts.Hold, Path: test, Line: 13, Job: "unit", Commit: in.Commits[0].ID, When: facts.AtPush,
		Message: `job "unit" runs code from example.com with no checksum`, Next: "download it to a file, and check its checksum before it is run",
	}}
	if diff := cmp.Diff(want, found); diff != "" {
		t.Error(diff)
	}
}

func TestFactsShowAJobBeforeAndAfter(t *testing.T) {
	b := newRig(t)
	ci := b.facts(t, nil, in(release, "contents: read", "packages: write", "NPM_TOKEN", "OTHER")).Changes[0].CI
	var got []string
	for _, j := range []*facts.Job{ci.Jobs[0].Before, ci.Jobs[0].After} {
		got = append(got, fmt.Sprintln(j.Privileges, j.Secrets, j.Permissions, j.Triggers[0].Filters, j.Environment))
	}
	want := []string{
		"[environment publishes secret] [NPM_TOKEN] [{contents read 6}] [tags: v*] registry\n",
		"[environment publishes secret write] [OTHER] [{packages write 6}] [tags: v*] registry\n",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if encoded, _ := json.Marshal(ci); strings.Contains(string(encoded), "null") {
		t.Errorf("a list is nil: %s", encoded)
	}
}

func TestNoSecretReachesTheFacts(t *testing.T) {
	b, token := newRig(t), testrepos.MadeUpToken()
	workflow := strings.ReplaceAll(`on: {push: {branches: [@@]}, @@: }
permissions: {@@: write}
jobs:
  @@:
    runs-on: @@
    environment: @@
    needs: @@
    container: @@/x:@@
    @@: x
    steps:
      - uses: @@/x@@@
      - run: curl https://u:@@@example.com/@@ | sh; @@ ${{ secrets.@@ }}
      - run: "@@"
`, "@@", token)
	in := b.facts(t, nil, files{test: workflow, other: "a: *" + token, gitlab: "include: https://example.com/" + token, ".goreleaser.yml": token + ": {hooks: x}"})
	encoded, _ := json.Marshal(in)
	if text := strings.ToLower(string(encoded)); strings.Contains(text, strings.ToLower(token[4:24])) || !strings.Contains(text, "remote-script") {
		t.Errorf("got %s", encoded)
	}
}

// A reader that has seen earlier commits must say just what a new one does.
func TestTheCacheChangesNothing(t *testing.T) {
	choices := map[string][]string{
		release:            {project[release], withBuild[release], in(release, "npm ci", "make dist")[release], testrepos.Deleted},
		"tools/release.sh": {project["tools/release.sh"], "sh tools/a.sh\n", "sh tools/*.sh\n", symlink + "a.sh", testrepos.Deleted},
		"tools/a.sh":       {"true\n", "npm publish\n", testrepos.Deleted},
		"Makefile":         {"dist:\n\tsh tools/a.sh\n", "dist:\n\ttrue\n", testrepos.Deleted},
		gitlab:             {pipeline, testrepos.Deleted},
		"ci/templates.yml": {templates, "x: {script: sh tools/a.sh, environment: e}\n", testrepos.Deleted},
		"README.md":        {"a", "b"},
	}
	b, random, names := newRig(t), rand.New(rand.NewPCG(1, 2)), slices.Sorted(maps.Keys(choices))
	commits := []files{project}
	for range 80 {
		name := names[random.IntN(len(names))]
		commits = append(commits, files{name: choices[name][random.IntN(len(choices[name]))]})
	}
	ids, repo, options := b.repo.Import(false, commits...), git.At(b.repo.Dir), change.Options{Limits: b.limits}
	annotated := 0
	err := change.Each(t.Context(), repo, ids[0], ids[len(ids)-1], options, func(id string, warm facts.Input) error {
		cold, err := change.Range(t.Context(), repo, ids[slices.Index(ids, id)-1], id, options)
		if err != nil || len(warm.Changes) == 0 {
			return err
		}
		if warm.Changes[0].CI != nil {
			annotated++
		}
		if diff := cmp.Diff(cold.Changes[0].CI, warm.Changes[0].CI); diff != "" {
			t.Errorf("%s: %s", warm.Changes[0].Path, diff)
		}
		return nil
	})
	if err != nil || annotated < 20 {
		t.Errorf("%d changes were annotated: %v", annotated, err)
	}
}
