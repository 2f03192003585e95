package policies

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
)

// load returns the policy of an operator who has these files.
func load(t *testing.T, files map[string]string) (*Policy, error) {
	t.Helper()
	home := config.HomeAt(t.TempDir())
	for name, content := range files {
		name = filepath.Join(home.Config, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	settings, err := config.Load(home)
	if err != nil {
		return nil, err
	}
	return Load(home, settings)
}

func mustLoad(t *testing.T, files map[string]string) *Policy {
	t.Helper()
	p, err := load(t, files)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func withFile(p *Policy, name, content string) *Policy {
	return p.With(map[string][]byte{".escrow/" + name: []byte(content)})
}

// outcome gives a decision as "verdict: rule rule".
func outcome(t *testing.T, p *Policy, in *facts.Input) string {
	t.Helper()
	decision, err := p.Evaluate(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	words := []string{string(decision.Verdict) + ":"}
	for _, finding := range decision.Findings {
		words = append(words, finding.Rule)
	}
	return strings.Join(words, " ")
}

func wantOutcome(t *testing.T, p *Policy, in *facts.Input, want string) {
	t.Helper()
	if got := outcome(t, p, in); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got the error %v, want one that says %q", err, word)
		}
	}
}

func leak() facts.Change {
	change := added("src/key.js")
	change.Secrets = []facts.Secret{{Rule: "github-pat", Line: 1, Where: "content"}}
	return change
}

const ownRule = `package own

import data.escrow.lib

# METADATA
# title: no-notes
findings contains lib.hold("no-notes", change, "is a note") if {
	some change in input.changes
	change.path == "notes"
}
`

func TestAnOrdinaryPushIsAllowedWithAnEmptyList(t *testing.T) {
	decision, err := defaultPolicy(t).Evaluate(t.Context(), push(3))
	if encoded, _ := json.Marshal(decision); err != nil || string(encoded) != `{"verdict":"allow","findings":[]}` {
		t.Errorf("got %s, %v", encoded, err)
	}
}

func TestOnlyTheConcernedGroupsAreCompiled(t *testing.T) {
	p := newBase(newPack(embeddedSources(false), builtIn().tables), nil, "", config.Policy{}, config.Default().Limits.Evaluation.Duration).policy(nil)
	wantOutcome(t, p, push(3), "allow:")
	if !p.pack.has["refs.rego"] || p.pack.has["ci.rego"] || p.pack.has["tools.rego"] || p.pack.has["forge_api.rego"] {
		t.Errorf("an ordinary push compiled %v", p.pack.has)
	}
	unreadable := added("Jenkinsfile")
	unreadable.CI = &facts.CI{Unreadable: "why"}
	wantOutcome(t, p, push(3, unreadable), "hold: ci-unreadable")
}

func TestFindingsAreSortedAndTheNetChangeDoesNotRepeatThem(t *testing.T) {
	net := leak()
	net.Commit, net.Secrets[0].Line = "", 9
	wantOutcome(t, defaultPolicy(t), push(0, added(".escrow/a"), net, leak()), "deny: secret policy-change")
	wantOutcome(t, defaultPolicy(t), push(0, net), "deny: secret")
}

func TestAPathOfAnyBytesComesBackWhole(t *testing.T) {
	decision, err := defaultPolicy(t).Evaluate(t.Context(), push(0, added(".escrow/\xff\uFFFD")))
	if err != nil || len(decision.Findings) != 1 || decision.Findings[0].Path != ".escrow/\xff\uFFFD" {
		t.Errorf("got %+v, %v", decision, err)
	}
}

func TestCustomRulesAddFindings(t *testing.T) {
	operator := mustLoad(t, map[string]string{"policy/more/own.rego": ownRule, "policy/own_test.rego": "not compiled for a push"})
	wantOutcome(t, operator, push(0, added("notes")), "hold: no-notes")
	wantOutcome(t, operator, push(1), "allow:")
	wantOutcome(t, withFile(operator, "config.toml", "[rules.no-notes]\nverdict = 'deny'"), push(0, added("notes")), "deny: no-notes")
	wantOutcome(t, withFile(defaultPolicy(t), "policy/own.rego", ownRule), push(0, added("notes")), "hold: no-notes")
}

func TestARepositoryCannotSilenceARuleFromRego(t *testing.T) {
	for _, source := range []string{
		"package escrow.rules.secrets\n\nfindings := set()\nis_illustration(_, _) := true\n",
		"package escrow.decision\n\nfindings := set()\nverdict := \"allow\"\n",
		"package own\n\nfindings contains {\"rule\": \"secret\", \"verdict\": \"off\", \"message\": \"m\"}\n",
	} {
		wantOutcome(t, withFile(defaultPolicy(t), "policy/own.rego", source), push(0, leak()), "deny: secret")
	}
}

func TestLocks(t *testing.T) {
	const allOff = "[rules.'*']\nverdict = 'off'\n"
	scoped := push(0, leak())
	scoped.Task = &facts.Task{Scope: facts.Scope{Branches: []string{"deps/*"}}}
	wantOutcome(t, withFile(defaultPolicy(t), "config.toml", allOff), scoped, "hold: scope-branch")
	wantOutcome(t, withFile(mustLoad(t, map[string]string{"config.toml": "locked = ['secret']"}), "config.toml", allOff), scoped, "deny: secret scope-branch")
	wantOutcome(t, mustLoad(t, map[string]string{"config.toml": allOff}), scoped, "allow:")
}

func TestBadSettingsAreNamed(t *testing.T) {
	for settings, word := range map[string]string{
		"protected_brnaches = []":                                  `"protected_brnaches"`,
		"[rules.secrets]\nverdict = 'off'":                         `unknown rule "secrets"; the nearest is "secret"`,
		"[rules.'zzz-*']\nverdict = 'off'":                         `unknown rule "zzz-*"`,
		"[rules.secret]\nverdict = 'allow'":                        `"allow"`,
		"[rules.secret]\nexcept = ['a']":                           "except",
		"[rules.secret]\nverdict = ''":                             "needs a verdict",
		"[rules.secret]\nexempt = []\n[rules.Secret]\nexempt = []": "twice",
		"protected_paths = ['a[']":                                 `"a[" is not a valid glob`,
		"[rules.secret]\nexempt = ['']":                            "not a valid glob",
		"protected_branches = 'release/*'":                         "config.toml:1",
		"version = 2":                                              "version is 2",
	} {
		_, err := load(t, map[string]string{"config.toml": settings})
		wantError(t, err, "config.toml", word)
		_, err = withFile(defaultPolicy(t), "config.toml", settings).Evaluate(t.Context(), push(1))
		wantError(t, err, ".escrow/config.toml", word)
	}
	_, err := load(t, map[string]string{"config.toml": "locked = ['secrets']"})
	wantError(t, err, `unknown rule "secrets"`)
}

func TestARepositoryCanOnlyTuneRules(t *testing.T) {
	for _, settings := range []string{"locked = []", "[network]\nallow_private = []", "[limits]\nscan_size = 1", "[approval]\nself_approval = true"} {
		wantError(t, withFile(defaultPolicy(t), "config.toml", settings).Compile(t.Context()), "unknown setting")
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const settings = "protected_branches = ['refs/heads/topic']\n[rules.No-Notes]\nverdict = 'Deny'\n"
	saved := func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") }
	clean := mustLoad(t, map[string]string{"config.toml": settings, "policy/own.rego": ownRule})
	windows := mustLoad(t, map[string]string{"config.toml": saved(settings), "policy/own.rego": saved(ownRule)})
	repository := defaultPolicy(t).With(map[string][]byte{".escrow/Config.TOML": []byte(saved(settings)), ".escrow/policy/Own.REGO": []byte(saved(ownRule))})
	for _, p := range []*Policy{clean, windows, repository} {
		wantOutcome(t, p, push(0, added("notes")), "deny: no-notes protected-branch")
	}
	if clean.Digest() != windows.Digest() {
		t.Error("line ends changed the digest")
	}
}

func TestASnapshotReplaysItsOwnRules(t *testing.T) {
	p := withFile(mustLoad(t, map[string]string{"policy/own.rego": ownRule, "config.toml": "protected_paths = ['src/']"}), "config.toml", "[rules.secret]\nverdict = 'hold'")
	in := push(0, leak(), added("notes"))
	restored, err := Restore(p.Snapshot())
	if err != nil || restored.Digest() != p.Digest() || p.Digest() == p.With(nil).Digest() {
		t.Fatalf("the digests are wrong, or: %v", err)
	}
	wantOutcome(t, restored, in, "hold: no-notes protected-path secret")

	earlier, err := Restore([]byte(strings.ReplaceAll(string(p.Snapshot()), `\"protected-path\"`, `\"as-it-was\"`)))
	if err != nil {
		t.Fatal(err)
	}
	wantOutcome(t, earlier, in, "hold: no-notes as-it-was secret")

	for snapshot, why := range map[string]string{`{"version": 3}`: "upgrade", `{"version": 1}`: "damaged", `{`: "damaged"} {
		_, err := Restore([]byte(snapshot))
		wantError(t, err, why)
	}
}

// Replay reads the input from its JSON, so that must be what the rules saw.
func TestAnInputSurvivesTheRecord(t *testing.T) {
	in := push(1, leak(), editedPackage(), added("a\xff"))
	in.Task = &facts.Task{Lineage: []facts.Event{{Source: "b\xfe"}}}
	encoded, err := json.Marshal(in)
	var recorded facts.Input
	if err := errors.Join(err, json.Unmarshal(encoded, &recorded)); err != nil {
		t.Fatal(err)
	}
	want, _ := Document(in)
	got, _ := Document(&recorded)
	if diff := cmp.Diff(want, got); diff != "" || want == nil {
		t.Error(diff)
	}
}

func TestEveryFactIsDescribed(t *testing.T) {
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		switch kind := typ.Kind(); {
		case seen[typ] || typ.Implements(textMarshaler):
		case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
			visit(typ.Elem())
		case kind == reflect.Struct:
			seen[typ] = true
			for _, f := range reflect.VisibleFields(typ) {
				if f.IsExported() && !f.Anonymous && f.Tag.Get("json") != "-" {
					if f.Tag.Get("json") == "" || f.Tag.Get("doc") == "" {
						t.Errorf("%s.%s needs a json and a doc tag", typ, f.Name)
					}
					visit(f.Type)
				}
			}
		default:
			toTerm(reflect.Zero(typ)) // panics on a kind that JSON lacks
		}
	}
	visit(reflect.TypeFor[facts.Input]())
	visit(reflect.TypeFor[settings]())
}

func TestConcurrentUse(t *testing.T) {
	p := newBase(newPack(embeddedSources(false), builtIn().tables), sources{"own.rego": ownRule}, "", config.Policy{}, config.Default().Limits.Evaluation.Duration).policy(nil)
	var group sync.WaitGroup
	for i, change := range []facts.Change{leak(), added("notes"), added(".escrow/a"), leak(), added("notes"), added(".escrow/a")} {
		group.Go(func() {
			p := withFile(p, "config.toml", fmt.Sprintf("protected_paths = ['p%d']", i%2))
			if decision, err := p.Evaluate(t.Context(), push(5, change)); err != nil || len(decision.Findings) != 1 || p.Digest() == "" {
				t.Errorf("got %+v, %v", decision, err)
			}
		})
	}
	group.Wait()
}

func FuzzRepositoryFiles(f *testing.F) {
	f.Add("[rules.no-notes]\nexempt = ['a']", ownRule)
	f.Add("protected_paths = ['{']", "package a\nfindings contains {}")
	p := defaultPolicy(f)
	f.Fuzz(func(t *testing.T, settings, rule string) {
		p := p.With(map[string][]byte{repoSettings: []byte(settings), repoRules + "a.rego": []byte(rule)})
		if decision, err := p.Evaluate(t.Context(), push(0, added(".escrow/a"))); err != nil || decision.Verdict == facts.Allow {
			t.Errorf("a change of policy got %+v, %v", decision, err)
		}
	})
}

const listRule = `package own

import data.escrow.lib

findings contains lib.hold("fixture", change, "is a fixture") if {
	some change in input.changes
	escrow.match_path(data.lists.fixture_paths, change.path)
	data.tables.fixture_paths[0][0] == data.lists.fixture_paths[0]
}
`

func TestASnapshotReplaysItsOwnLists(t *testing.T) {
	p, in := mustLoad(t, map[string]string{"policy/own.rego": listRule}), push(0, added("samples/a"))
	wantOutcome(t, p, in, "hold: fixture")

	earlier, err := Restore([]byte(strings.ReplaceAll(string(p.Snapshot()), ",samples}", "}")))
	if err != nil || earlier.Digest() == p.Digest() {
		t.Fatalf("the digest leaves out the lists, or: %v", err)
	}
	wantOutcome(t, earlier, in, "allow:")
}

func TestAMisspeltListIsAnError(t *testing.T) {
	p := mustLoad(t, map[string]string{"policy/own.rego": strings.Replace(listRule, "fixture_paths", "fixture_path", 1)})
	wantError(t, p.Compile(t.Context()), `there is no list "fixture_path"`)

	whole, err := builtIn().program(builtIn().groupNames())
	if err == nil {
		err = builtIn().tables.checkRefs(whole)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestAFindingOfACommitAndOfTheNetChangeIsOne(t *testing.T) {
	for _, when := range [][3]string{ // of the commit, of the net change, and of what stays
		{facts.AtPush, facts.AtMerge, facts.AtPush}, {facts.AtMerge, facts.AtPush, facts.AtPush}, {facts.AtMerge, facts.AtMerge, facts.AtMerge},
	} {
		got := sortFindings([]facts.Finding{{Rule: "r", When: when[1]}, {Rule: "r", Commit: "c1", When: when[0]}})
		if diff := cmp.Diff([]facts.Finding{{Rule: "r", Commit: "c1", When: when[2]}}, got); diff != "" {
			t.Errorf("%q: %s", when, diff)
		}
	}
}
