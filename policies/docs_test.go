package policies

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts"
)

var update = flag.Bool("update", false, "write the generated tables of docs/rules.md")

const rulesPage = "../docs/rules.md"

func readPage(t *testing.T, path string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func TestDocsHaveTodaysTables(t *testing.T) {
	page := readPage(t, rulesPage)
	want := page
	for name, table := range map[string]string{"rules": ruleTables(t), "input": "| Field | Meaning |\n|---|---|\n" + fieldRows("", reflect.TypeFor[facts.Input]())} {
		at := regexp.MustCompile(`(?s)<!-- ` + name + `: [^\n]*\n(.*?)<!-- end -->`).FindStringSubmatchIndex(want)
		if at == nil {
			t.Fatalf("the page has no place for the table of %s", name)
		}
		want = want[:at[2]] + "\n" + table + "\n" + want[at[3]:]
	}
	if *update {
		if err := os.WriteFile(rulesPage, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if page != want {
		t.Error("docs/rules.md is out of date; run: go test ./policies -run TestDocs -update")
	}
}

// topics gives each heading its groups, by the start of their names.
var topics = [][2]string{
	{"Refs", "refs"},
	{"Secrets and concealment", "secrets hidden binaries links names deletions"},
	{"CI", "ci workflow privileged"},
	{"Packages and builds", "packages builds"},
	{"Editors, agents and git", "tools git"},
	{"The policy and its settings", "policy protected decision"},
	{"Tasks and requests", ""},
}

func ruleTables(t *testing.T) string {
	t.Helper()
	rules, err := defaultPolicy(t).Rules(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var tables []string
	for _, topic := range topics {
		table := "### " + topic[0] + "\n\n| Rule | Verdict | Reason |\n|---|---|---|\n"
		for _, group := range strings.Split(topic[1], " ") {
			rules = slices.DeleteFunc(rules, func(rule Rule) bool {
				if strings.HasPrefix(rule.File, group) {
					locked := map[bool]string{true: ", locked"}[rule.Locked]
					table += fmt.Sprintf("| `%s` | %s%s | %s |\n", rule.Name, rule.Default, locked, cell(rule.Reason))
				}
				return strings.HasPrefix(rule.File, group)
			})
		}
		tables = append(tables, table)
	}
	return strings.Join(tables, "\n")
}

func cell(s string) string { return strings.NewReplacer("|", `\|`, "*", `\*`, "<", "&lt;").Replace(s) }

func fieldRows(prefix string, typ reflect.Type) (rows string) {
	for _, f := range fieldsOf(typ) {
		name, inner := prefix+f.name, f.Type
		for ; inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice; inner = inner.Elem() {
			name += map[reflect.Kind]string{reflect.Slice: "[]"}[inner.Kind()]
		}
		rows += fmt.Sprintf("| `%s` | %s |\n", name, cell(f.Tag.Get("doc")))
		repeated := f.name == "secrets" && prefix != "changes[]."
		if !repeated && !slices.Contains([]string{"ci", "local", "files", "request"}, f.name) {
			rows += fieldRows(name+".", inner)
		}
	}
	return rows
}

func TestDocsExamplesWork(t *testing.T) {
	files := map[string]string{}
	for _, block := range regexp.MustCompile("(?s)```(?:toml\n(.*?)|rego\n(package (\\w+).*?))```").FindAllStringSubmatch(readPage(t, "../docs/policy.md"), -1) {
		name := "config.toml"
		if block[3] != "" {
			name = "policy/" + block[3] + ".rego"
		}
		files[name] = cmp.Or(block[1], block[2])
	}
	p := mustLoad(t, files)
	if results, err := p.Test(t.Context()); err != nil || len(results) != 1 || results[0].Failure != nil {
		t.Errorf("got %+v, %v", results, err)
	}
	onOwnBranch := func(changes ...facts.Change) *facts.Input {
		for i := range changes {
			changes[i].Content = &facts.Content{} // policy/content.txtar has the examples that read it
		}
		in := push(0, changes...)
		in.Update.Ref = "refs/heads/agent/topic"
		return in
	}
	wantOutcome(t, p, push(1), "deny: agent-branch")
	wantOutcome(t, p, onOwnBranch(added("migrations/1.up.sql")), "hold: no-rollback")
	wantOutcome(t, p, onOwnBranch(added("migrations/1.up.sql"), added("migrations/1.down.sql")), "allow:")
	wantOutcome(t, p, onOwnBranch(editedPackage()), "hold: new-dependency outside-dependency")
	own := editedPackage()
	own.Manifest.Entries[0].Name = "@example/ms"
	wantOutcome(t, p, onOwnBranch(own), "hold: new-dependency")
}
