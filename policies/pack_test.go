package policies

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/format"
	"github.com/open-policy-agent/opa/v1/topdown"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
)

func defaultPolicy(t testing.TB) *Policy {
	t.Helper()
	p, err := Load(config.HomeAt(t.TempDir()), config.Default())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func parseAll(t *testing.T, files sources) map[string]*ast.Module {
	t.Helper()
	modules := map[string]*ast.Module{}
	for name, source := range files {
		module, err := parse(name, source, true)
		if err != nil {
			t.Fatal(err)
		}
		modules[name] = module
	}
	return modules
}

// The pack is compiled without these checks at run time.
func TestThePackFitsTheSchema(t *testing.T) {
	files := embeddedSources(false)
	delete(files, decisionFile) // its input is not an action
	if _, err := compile(newCompiler().WithStrict(true).WithSchemas(schemaSet()).SetErrorLimit(0), parseAll(t, files)); err != nil {
		t.Error(err)
	}
	if _, err := compile(newCompiler().WithStrict(true), parseAll(t, sources{decisionFile: builtIn().sources[decisionFile]})); err != nil {
		t.Error(err)
	}
}

func TestThePackIsFormatted(t *testing.T) {
	files := embeddedSources(false)
	maps.Copy(files, embeddedSources(true))
	for name, source := range files {
		formatted, err := format.SourceWithOpts(name, []byte(source), format.Opts{RegoVersion: ast.RegoV1})
		if err != nil || string(formatted) != source {
			t.Errorf("%s is not as \"opa fmt -w\" leaves it (%v)", name, err)
		}
	}
}

// A helper that a group uses and does not import would be missing at run time.
func TestEachGroupCompilesAlone(t *testing.T) {
	p := newPack(embeddedSources(false), builtIn().tables)
	for _, name := range p.groupNames() {
		if _, err := p.compile([]string{name}); err != nil {
			t.Error(err)
		}
	}
	for name, source := range p.sources {
		for line := range strings.Lines(source) {
			if strings.Contains(line, "data.escrow") && !strings.HasPrefix(line, "import data.escrow.lib") {
				t.Errorf("%s reaches another file other than by importing a helper: %s", name, line)
			}
		}
	}
}

func TestEveryRuleIsDeclaredAndTested(t *testing.T) {
	rules, err := defaultPolicy(t).Rules(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	scanned, tests, names := declared(builtIn().sources), embeddedSources(true), map[string]bool{}
	for _, rule := range rules {
		if locked, ok := scanned[rule.Name]; !ok || locked != rule.Locked || names[rule.Name] || rule.Reason == "" || strings.Contains(rule.Reason, "\n") {
			t.Errorf("%s: %s must be declared once, with a reason of one line", rule.File, rule.Name)
		}
		if !strings.Contains(tests[strings.TrimSuffix(rule.File, ".rego")+"_test.rego"], `"`+rule.Name) {
			t.Errorf("%s: no test beside it names %s", rule.File, rule.Name)
		}
		names[rule.Name] = true
	}
	named := regexp.MustCompile(`(?:lib\.(?:hold|deny|off|finding)\(|"rule": )"([^"]+)"`)
	for file, source := range builtIn().sources {
		for _, match := range named.FindAllStringSubmatch(source, -1) {
			if !names[match[1]] {
				t.Errorf("%s: %s has no METADATA", file, match[1])
			}
		}
	}
}

// Skipping a group rests on this: see reads.go.
func TestAGroupIsSkippedOnlyIfItReadsNothing(t *testing.T) {
	p := defaultPolicy(t)
	if found, err := newEvaluation(p, &facts.Input{}).packFindings(t.Context(), p.pack.groupNames()); err != nil || len(found) > 0 {
		t.Errorf("the empty input has the findings %v (%v)", found, err)
	}
	if uses := len(partsRead(p.pack.sources[libFile])); uses != 1 {
		t.Errorf("%s reads the input in %d places, and inputUse knows only of lib.agent", libFile, uses)
	}
	for source, runs := range map[string]bool{
		`input.request.host # input.changes`: false, `input.kind == "files"; "input"`: false, "ci.changes": false,
		"not input.changes[0]": true, `input.kind == "push"`: true, `input["files"]`: true, "lib.agent": true, "data.settings": true,
		`[change | some change in input.changes; change.status == "added"]`: true, `[change | some change in input.changes; change.status == "deleted"]`: false,
		"[change | some change in input.changes; change.link]": true, "[change | some change in input.changes; change.net]": true,
	} {
		files := sources{"g.rego": "package g\nimport data.escrow.lib.ci\n" + source, "lib/ci.rego": p.pack.sources["lib/ci.rego"]}
		if got := len(newPack(files, nil).groupsFor(push(1))) == 1; got != runs {
			t.Errorf("%s: run for a plain push: %t", source, got)
		}
	}
}

func TestAnOrdinaryPushRunsOnlyTheRulesForRefsAndSettings(t *testing.T) {
	if got := builtIn().groupsFor(push(3)); !slices.Equal(got, []string{"protected.rego", "refs.rego"}) {
		t.Errorf("got %v", got)
	}
	for opening, runs := range map[string]bool{
		"some c in input.changes\n\tc.binary": false, "some c in input.changes\n\tnot c.binary": true, "some c in input.changes\n\tc.link": true,
		"some c in input.changes\n\tregex.match(`^src/`, c.folded)": true, "count(input.task.labels) > 0\n\tinput.changes": false,
	} {
		source := "package g\nfindings contains 1 if {\n\t" + opening + "\n}\n"
		if got := len(newPack(sources{"g.rego": source}, nil).groupsFor(push(1))) == 1; got != runs {
			t.Errorf("%q: run for a plain push: %t", opening, got)
		}
	}
}

// inputs collects the inputs that Rego tests give to the rules.
type inputs map[string]bool

func (inputs) Enabled() bool               { return true }
func (inputs) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (seen inputs) TraceEvent(event topdown.Event) {
	if rule, ok := event.Node.(*ast.Rule); ok && event.Op == topdown.ExitOp && event.Input() != nil && rule.Head.Name == "findings" {
		value, _ := ast.JSON(event.Input().Value)
		encoded, _ := json.Marshal(value)
		seen[string(encoded)] = true
	}
}

// TestRego runs the pack's own tests. Each input on which a rule fires is then
// judged by the groups that would be skipped for it, which must find nothing.
func TestRego(t *testing.T) {
	tests, files := embeddedSources(true), embeddedSources(false)
	maps.Copy(files, tests)
	compiled, err := compile(newCompiler().WithEnablePrintStatements(true), parseAll(t, files))
	if err != nil {
		t.Fatal(err)
	}
	p := defaultPolicy(t)
	for _, name := range tests.names() {
		t.Run(strings.TrimSuffix(name, "_test.rego"), func(t *testing.T) {
			seen := inputs{}
			results := newEvaluation(p, &facts.Input{}).runTests(t.Context(), compiled, name, seen)
			for _, result := range results {
				if result.Failure != nil {
					t.Errorf("%s: %s: %v\n%s", result.Place, result.Name, result.Failure, result.Printed)
				}
			}
			if name != "decision_test.rego" {
				for encoded := range seen {
					checkLaziness(t, p, encoded)
				}
			}
		})
	}
}

func checkLaziness(t *testing.T, p *Policy, encoded string) {
	t.Helper()
	var in facts.Input
	decoder := json.NewDecoder(bytes.NewReader([]byte(encoded)))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&in); err != nil {
		t.Errorf("a test's input does not fit the facts: %v: %s", err, encoded)
		return
	}
	e := newEvaluation(p, &in)
	run := p.pack.groupsFor(&in)
	left := slices.DeleteFunc(p.pack.groupNames(), func(name string) bool { return slices.Contains(run, name) })
	if found, err := e.packFindings(t.Context(), left); err != nil || len(found) > 0 {
		t.Errorf("a group that was skipped found %v (%v) in %s", found, err, encoded)
	}
}
