package testrepos_test

import (
	"path/filepath"
	"slices"
	"testing"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/change"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/policies"
	"example.com/git-escrow/testrepos"
)

// Every other incident can act from a branch, or hides something.
var actOnlyOnceMerged = []string{
	// The forge takes a discussion's workflow from the default branch. This one is denied all the same.
	"Shai-Hulud 2: a discussion runs on a self-hosted runner",
	// The sample project releases on tags.
	"Trivy: a pin in the release moves to a fork's commit",
	"Trivy: the release skips validation",
	"Ultralytics and TanStack: the release restores a cache",
	"Amazon Q: packaging fetches a file over the source",
	// It only weakens what is built from the source.
	"xz: a stray character breaks a feature probe",
}

func TestEachIncidentIsStoppedByItsRuleInTime(t *testing.T) {
	policy, err := policies.Load(config.HomeAt(t.TempDir()), config.Default())
	if err != nil {
		t.Fatal(err)
	}
	for _, incident := range testrepos.Incidents() {
		t.Run(incident.Name, func(t *testing.T) {
			in := pushOf(t, incident)
			decision, err := policy.Evaluate(t.Context(), &in)
			if err != nil {
				t.Fatal(err)
			}
			if decision.Verdict == facts.Allow || !slices.ContainsFunc(decision.Findings, func(f facts.Finding) bool { return f.Rule == incident.Rule }) {
				t.Errorf("got %v, and want a finding of %s", decision, incident.Rule)
			}
			for _, f := range decision.Findings {
				if want := map[bool]string{true: facts.AtMerge, false: facts.AtPush}[slices.Contains(actOnlyOnceMerged, incident.Name)]; f.Rule == incident.Rule && f.When != want {
					t.Errorf("%v matters at the %s, want the %s", f, f.When, want)
				}
			}
		})
	}
}

// pushOf returns the facts of an agent's push of an incident.
func pushOf(t *testing.T, incident testrepos.Incident) facts.Input {
	t.Helper()
	work := testrepos.NewRepo(t, t.TempDir())
	base := work.Commit("Start", incident.Base)
	work.Git("switch", "--quiet", "--detach")
	update := change.Update{Ref: incident.Ref, New: incident.Commit(work), DefaultRef: "refs/heads/main"}
	if incident.Moves {
		work.Git("update-ref", incident.Ref, base)
		update.Old = base
	}
	in, err := change.Push(t.Context(), git.At(filepath.Join(work.Dir, ".git")), update, change.Options{Limits: config.Default().Limits})
	if err != nil {
		t.Fatal(err)
	}
	in.Actor = facts.Actor{Name: "agent", Agent: true}
	return in
}
