package ci_test

import (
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

type files = testrepos.Files

const (
	test    = testrepos.TestWorkflow
	release = testrepos.ReleaseWorkflow
	gitlab  = ".gitlab-ci.yml"
	symlink = testrepos.Symlink
)

// A rig commits files to one repository and judges the step between two commits.
type rig struct {
	repo   *testrepos.Repo
	policy *policies.Policy
	limits config.Limits
}

func newRig(t testing.TB) *rig {
	t.Helper()
	policy, err := policies.Load(config.HomeAt(t.TempDir()), config.Default())
	if err != nil {
		t.Fatal(err)
	}
	return &rig{testrepos.NewRepo(t, t.TempDir(), "--bare"), policy, config.Default().Limits}
}

// facts returns the input for a change to the sample project with base laid over it.
func (b *rig) facts(t testing.TB, base, edit files) facts.Input {
	t.Helper()
	start := testrepos.Project()
	maps.Copy(start, base)
	ids := b.repo.Import(false, start, edit)
	in, err := change.Range(t.Context(), git.At(b.repo.Dir), ids[0], ids[1], change.Options{Limits: b.limits})
	if err != nil {
		t.Fatal(err)
	}
	if len(in.Changes) == 0 {
		t.Fatal("the case changes nothing")
	}
	return in
}

func (b *rig) judge(t testing.TB, in facts.Input) []facts.Finding {
	t.Helper()
	decision, err := b.policy.Evaluate(t.Context(), &in)
	if err != nil {
		t.Fatal(err)
	}
	return decision.Findings
}

// An edit is a change and the CI rules that it should trip: their names in
// order, each with a ! if it denies.
type edit struct {
	name         string
	base, change files
	want         string
}

func checkEdits(t *testing.T, edits []edit) {
	t.Helper()
	b := newRig(t)
	for _, e := range edits {
		t.Run(e.name, func(t *testing.T) {
			found := b.judge(t, b.facts(t, e.base, e.change))
			if got := ciRules(found); got != e.want {
				t.Errorf("got %q, want %q: %v", got, e.want, found)
			}
		})
	}
}

func ciRules(found []facts.Finding) string {
	var rules []string
	for _, f := range found {
		if group, _, _ := strings.Cut(f.Rule, "-"); !slices.Contains([]string{"ci", "workflow", "action", "privileged", "release"}, group) {
			continue
		} else if f.Verdict == facts.Deny {
			f.Rule += "!"
		}
		rules = append(rules, f.Rule)
	}
	slices.Sort(rules)
	return strings.Join(slices.Compact(rules), " ")
}

// swap returns content with pairs of old and new text replaced.
func swap(content string, pairs ...string) string {
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(content, pair[0]) {
			panic(fmt.Sprintf("no %q in %q", pair[0], content))
		}
		content = strings.Replace(content, pair[0], pair[1], 1)
	}
	return content
}

// in returns a file of the sample project with text replaced.
func in(path string, pairs ...string) files {
	return files{path: swap(testrepos.Project()[path], pairs...)}
}

// step returns a workflow of the sample project with one more step.
func step(path, text string) files {
	return files{path: testrepos.Project()[path] + "      - " + strings.ReplaceAll(text, "\n", "\n        ") + "\n"}
}

func both(sets ...files) files {
	all := files{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}
