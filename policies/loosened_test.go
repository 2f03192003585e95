package policies

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

// loosenedRules judges the change of one file of a policy, and names the rules that it loosens.
func loosenedRules(t *testing.T, p *Policy, inForce map[string]string, name string, file facts.PolicyFile) string {
	t.Helper()
	files := map[string][]byte{}
	for name, content := range inForce {
		files[".escrow/"+name] = []byte(content)
	}
	change := facts.Change{Path: text.Raw(".escrow/" + name), Folded: strings.ToLower(".escrow/" + name), Net: true, Policy: &file}
	decision, err := p.With(files).Evaluate(t.Context(), &facts.Input{Kind: facts.KindPush, Changes: []facts.Change{change}})
	if err != nil {
		t.Fatal(err)
	}
	var rules []string
	for _, f := range decision.Findings {
		if f.Loosens != "" && f.Rule == "policy-change" && f.Verdict == facts.Hold && f.Path == change.Path {
			rules = append(rules, f.Loosens)
		}
	}
	return strings.Join(rules, " ")
}

func TestSettingsThatLoosenARule(t *testing.T) {
	t.Parallel()
	p := mustLoad(t, nil)
	job := func(setting string) string { return "[rules.privileged-job]\n" + setting + "\n" }
	off, deny := job(`verdict = "off"`), job(`verdict = "deny"`)
	for name, c := range map[string]struct{ before, after, want string }{
		"switched off":              {"", off, "privileged-job"},
		"as Windows saves it":       {"", "\ufeff[rules.Privileged-Job]\r\nverdict = \"OFF\"\r\n", "privileged-job"},
		"by a glob":                 {"", "[rules.\"*-branch\"]\nverdict = \"off\"\n", "default-branch protected-branch"},
		"a denial made a hold":      {"", "[rules.secret]\nverdict = \"hold\"\n", "secret"},
		"a stricter verdict gone":   {deny, "", "privileged-job"},
		"a shield removed":          {"[rules.\"privileged-jo?\"]\nverdict = \"off\"\n" + deny, "[rules.\"privileged-jo?\"]\nverdict = \"off\"\n", "privileged-job"},
		"an exempt path":            {job(`exempt = ["a"]`), job(`exempt = ["a", "b"]`), "privileged-job"},
		"an exception dropped":      {job(`exempt = ["*", "!a"]`), job(`exempt = ["*"]`), "privileged-job"},
		"an exception moved":        {job(`exempt = ["*", "!a"]`), job(`exempt = ["!a", "*"]`), "privileged-job"},
		"a path unprotected":        {`protected_paths = ["a", "b"]`, `protected_paths = ["a"]`, "protected-path"},
		"a path taken back":         {`protected_paths = ["a"]`, `protected_paths = ["a", "!a/b"]`, "protected-path"},
		"a branch unprotected":      {`protected_branches = ["a"]`, "", "protected-branch"},
		"a floating tag":            {"", `floating_tags = ["v*"]`, "tag-moved"},
		"a fixture path":            {"", `fixture_paths = ["src"]`, "secret"},
		"broken":                    {`protected_paths = ["a"]`, "[", "protected-path"},
		"repaired":                  {"[", off, "privileged-job"},
		"switched on again":         {off, "", ""},
		"made stricter":             {"", deny, ""},
		"left off":                  {off, "# Why.\nprotected_paths = [\"a\"]\n" + off, ""},
		"fewer exempt paths":        {job(`exempt = ["a", "b"]`), job(`exempt = ["b"]`), ""},
		"more protected":            {`protected_paths = ["*", "!a"]`, `protected_paths = ["*", "!a", "a/b"]`, ""},
		"a rule that has no tuning": {"", "[rules.policy-change]\nverdict = \"off\"\n", ""},
	} {
		if got := loosenedRules(t, p, map[string]string{"config.toml": c.before}, "config.toml", facts.PolicyFile{Before: c.before, After: c.after}); got != c.want {
			t.Errorf("%s loosens %q, want %q", name, got, c.want)
		}
	}
	if got := loosenedRules(t, p, nil, "Config.toml", facts.PolicyFile{Unread: true}); got != facts.AnyRule {
		t.Errorf("settings that were not read loosen %q", got)
	}
}

func TestEachSettingIsCompared(t *testing.T) {
	for field := range reflect.TypeFor[config.Tuning]().Fields() {
		if _, ok := listSettings[field.Tag.Get("toml")]; !ok && field.Name != "Rules" {
			t.Errorf("a change to %s would loosen nothing; add it to listSettings", field.Name)
		}
	}
}

func TestRegoThatLoosensARule(t *testing.T) {
	t.Parallel()
	p := mustLoad(t, nil)
	finds := func(rule, condition string) string {
		return fmt.Sprintf("findings contains lib.hold(%s, {}, \"found\") if {\n%s\n}\n", rule, condition)
	}
	file := func(pkg string, rules ...string) string {
		return "package " + pkg + "\nimport data.escrow.lib\n" + strings.Join(rules, "")
	}
	db := finds(`"privileged-db"`, `input.kind == "request"; not data.helpers.excused`)
	inForce := map[string]string{
		"policy/db.rego":      file("db", db),
		"policy/docs.rego":    "package docs\nfindings contains {\"rule\": \"docs\", \"verdict\": \"hold\", \"message\": \"found\"} if { input.kind == \"request\"; not skip }\nskip if false\n",
		"policy/helpers.rego": "package helpers\nexcused if false\n",
		"policy/made.rego":    file("made", finds(`concat("-", ["a", "b"])`, `count(data.settings.repository.floating_tags) > 9`)),
	}
	for name, c := range map[string]struct{ file, after, want string }{
		"deleted":                {"policy/db.rego", "", "privileged-db"},
		"edited":                 {"policy/db.rego", file("db", finds(`"privileged-db"`, "false")), "privileged-db"},
		"broken":                 {"policy/db.rego", "package", "privileged-db"},
		"its helper edited":      {"policy/helpers.rego", "package helpers\nexcused := true\n", "privileged-db"},
		"its helper extended":    {"policy/new.rego", "package helpers\nexcused if true\n", "privileged-db"},
		"its package extended":   {"policy/new.rego", "package docs\nskip if true\n", "docs"},
		"the library extended":   {"policy/new.rego", "package escrow.lib\nagent if true\n", "* docs privileged-db"},
		"a name that is made up": {"policy/made.rego", "", "*"},
		"a setting that is read": {"config.toml", `floating_tags = ["v1"]`, "* tag-moved"},
		"a comment":              {"policy/db.rego", file("db", "# Why.\n", db), ""},
		"a rule added":           {"policy/db.rego", file("db", db, finds(`"more"`, "true")), ""},
		"a file added":           {"policy/new.rego", file("fresh", finds(`"more"`, "small"), "small if true\n"), ""},
		"a test":                 {"policy/db_test.rego", "package helpers\nexcused if true\n", ""},
	} {
		if got := loosenedRules(t, p, inForce, c.file, facts.PolicyFile{Before: inForce[c.file], After: c.after}); got != c.want {
			t.Errorf("%s loosens %q, want %q", name, got, c.want)
		}
	}
}
