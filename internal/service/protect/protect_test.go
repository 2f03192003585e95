package protect

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rhysd/actionlint"
	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/testrepos/forgetest"
)

type world struct {
	*forgetest.Forge
	t *testing.T
	b *boundary.Boundary
}

func newWorld(t *testing.T, kind, settings string) *world {
	w, home := &world{Forge: forgetest.Start(t, kind), t: t}, config.HomeAt(t.TempDir())
	err := os.WriteFile(home.File(), []byte(settings), 0o600)
	if err == nil {
		w.b, err = boundary.Open(t.Context(), home)
	}
	w.must(err)
	t.Cleanup(func() { w.b.Close() })
	return w
}

func (w *world) must(err error) {
	if w.t.Helper(); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) plan(r Request) (*Plan, error) {
	r.Remote, r.Forge, r.TokenFile = w.URL+".git", w.Kind, w.TokenFile
	return ForCheck(w.t.Context(), w.b, r)
}

// protect carries out a plan, which must itself have changed nothing, and leave nothing for the next.
func (w *world) protect(r Request) *Plan {
	w.t.Helper()
	writes := w.Writes
	plan, err := w.plan(r)
	if w.must(err); w.Writes != writes {
		w.t.Fatal("planning wrote to the forge")
	}
	w.must(plan.Apply(w.t.Context()))
	w.must(w.b.Reload(w.t.Context()))
	again, err := w.plan(r)
	if w.must(err); len(again.Steps) > 0 {
		w.t.Fatalf("a second plan would %s", again.Steps[0].What)
	}
	return plan
}

// expectGuard checks why a branch cannot be deferred, or with "" that it can.
func (w *world) expectGuard(of boundary.Deferral, why string) {
	w.t.Helper()
	if err := Guard(w.b)(w.t.Context(), w.URL, of); (err == nil) != (why == "") || err != nil && !strings.Contains(err.Error(), why) {
		w.t.Errorf("the guard of %v: %v, want %q", of, err, why)
	}
}

const served = "\ufeff[review]\r\nurl = 'https://escrow.example.com'\r\n[ approval ] # ours\r\n  at = 'push'"

var topic = boundary.Deferral{Branch: "topic"}

func TestAGuardCountsOnlyWhileItIsWhole(t *testing.T) {
	type damage struct {
		list, key string
		entry     int
		value     any
	}
	for kind, damages := range map[string][]damage{
		"github": {
			{"rulesets", "enforcement", 0, "evaluate"},
			{"rulesets", "bypass_actors", 0, nil},
			{"rulesets", "bypass_actors", 0, []forgetest.Object{{"actor_type": "OrganizationAdmin"}}},
			{"rulesets", "bypass_actors", 1, []forgetest.Object{{"actor_type": "RepositoryRole", "actor_id": 4}}},
			{"rulesets", "rules", 1, []forgetest.Object{{"type": "creation"}}},
		},
		"gitlab": {
			{"external_status_checks", "protected_branches", 0, []forgetest.Object{{"name": "stable"}}},
			{"protected_branches", "name", 0, "m*"},
			{"protected_tags", "name", 0, "v*"},
			{"protected_tags", "create_access_levels", 0, []forgetest.Object{{"access_level": 30}}},
		},
	} {
		w := newWorld(t, kind, served)
		w.expectGuard(topic, "nothing is known to guard")
		if _, err := w.plan(Request{Reviewers: []string{"nobody"}}); err == nil || !strings.Contains(err.Error(), `has no user "nobody"`) {
			t.Errorf("an unknown reviewer: %v", err)
		}
		if plan := w.protect(Request{Reviewers: []string{"@ann"}}); len(plan.Left) > 0 || !w.b.Settings().Approval.AtMerge() || len(w.Lists["hooks"]) != 1 {
			t.Errorf("%s: left %q, with the webhooks %v", kind, plan.Left, w.Lists["hooks"])
		}
		_, err := w.b.Approvers().IssuerFor(w.b.Approvers().Keys.Current)
		w.must(err)
		w.expectGuard(topic, "")
		w.expectGuard(boundary.Deferral{Branch: "stable"}, "is itself protected")
		w.expectGuard(boundary.Deferral{Branch: "topic", Protected: []string{"release/*"}}, "only the default branch")
		for _, d := range damages {
			entry := w.Lists[d.list][d.entry]
			was := entry[d.key]
			if entry[d.key] = d.value; d.value == nil { // as for a token that may not see it
				delete(entry, d.key)
			}
			w.expectGuard(topic, "an admin runs")
			entry[d.key] = was
		}
		w.Refuses = "team"
		w.expectGuard(topic, "with 403")
	}
}

func TestAPipelineIsNoGuard(t *testing.T) {
	w := newWorld(t, "gitlab", served)
	w.Refuses = "status_checks"
	if plan := w.protect(Request{}); len(plan.Left) != 1 || w.Settings["only_allow_merge_if_pipeline_succeeds"] != true {
		t.Errorf("left %q, with the settings %v", plan.Left, w.Settings)
	}
	w.expectGuard(topic, "cannot require a check by its name")
}

func TestTheWorkflowComesBeforeItIsRequired(t *testing.T) {
	for _, kind := range []string{"github", "gitlab"} {
		w := newWorld(t, kind, "")
		if _, err := w.plan(Request{}); err == nil || !strings.Contains(err.Error(), "nothing would run the check") {
			t.Errorf("with no service and no source: %v", err)
		}
		checkout, err := git.Find(t.Context(), w.Work.Dir)
		w.must(err)
		request := Request{Source: "https://example.com/git-escrow.git@" + strings.Repeat("1", 40), Reviewers: []string{"ann"}, Checkout: checkout}
		if plan := w.protect(request); len(plan.Left) != 1 || w.Writes > 0 || w.b.Settings().Approval.AtMerge() {
			t.Errorf("%s: left %q after %d writes", kind, plan.Left, w.Writes)
		}
		for _, file := range workflowFiles[kind] {
			content, err := os.ReadFile(filepath.Join(w.Work.Dir, file[0]))
			w.must(err)
			w.must(yaml.Unmarshal(content, new(any)))
			if _, faults := actionlint.Parse(content); kind == "github" && len(faults) > 0 {
				t.Errorf("%s: %v", file[0], faults)
			}
		}
		w.Work.Git("add", "--all")
		w.Work.Commit("Check pull requests", nil)
		w.Work.Git("push", "--quiet", "origin", "main")
		w.protect(request)
		w.expectGuard(topic, "")
	}
}
