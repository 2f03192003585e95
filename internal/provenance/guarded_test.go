package provenance

import (
	"context"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
	"example.com/git-escrow/testrepos"
)

// A story is a repository whose release workflow is edited, and what was approved of it.
type story struct {
	*testrepos.Repo
	t       *testing.T
	checker Checker
	start   string
}

func (s *story) edit(version string) string {
	return s.Commit("Publish as "+version, testrepos.Files{
		testrepos.ReleaseWorkflow: testrepos.Project()[testrepos.ReleaseWorkflow] + "      - run: npm dist-tag add lantern " + version + "\n",
	})
}

func (s *story) note(name string) string {
	return s.Commit("Add a note", testrepos.Files{name: "A note.\n"})
}

func (s *story) branch(name, from string) { s.Git("checkout", "--quiet", "-B", name, from) }

func (s *story) check(base, tip string) *Range {
	s.t.Helper()
	r, err := s.checker.Range(context.Background(), base, tip)
	if err != nil {
		s.t.Fatal(err)
	}
	return r
}

// approve attests base..HEAD as a gate does after a person's approval.
func (s *story) approve(base string) *attest.Attestation {
	r := s.check(base, "HEAD")
	a := &attest.Attestation{Predicate: attest.Predicate{Findings: r.Findings, Approvers: []attest.Approver{{Name: "reviewer"}}}}
	for _, commit := range r.Input.Commits {
		a.Commits = append(a.Commits, commit.ID)
	}
	for _, c := range r.Input.Changes {
		if c.Path == testrepos.ReleaseWorkflow {
			a.Guarded = append(a.Guarded, attest.Guarded{
				Path: c.Path, Commit: c.Commit, Net: c.Net, OldMode: c.OldMode, OldBlob: c.OldBlob, NewMode: c.NewMode, NewBlob: c.NewBlob,
			})
		}
	}
	s.checker.Attestations = append(s.checker.Attestations, a)
	return a
}

func (s *story) squash(branch string) {
	s.branch("main", s.start)
	s.Git("merge", "--quiet", "--squash", branch)
	s.Commit("Squashed", nil)
}

// takeBack merges a harmless branch from an earlier commit, and keeps only its tree.
func (s *story) takeBack(earlier string) {
	tip := s.Git("rev-parse", "HEAD")
	s.branch("old", earlier)
	s.note("OLD.md")
	s.Git("merge", "--quiet", "--strategy=ours", "--no-edit", tip)
}

func (s *story) tag(name string, afterwards bool) {
	s.Git("tag", name)
	s.checker.Attestations = append(s.checker.Attestations, &attest.Attestation{Predicate: attest.Predicate{
		Ref: text.Raw(tags + name), New: s.Tip(tags + name), ReviewedAfterwards: afterwards, Time: time.Unix(int64(len(s.checker.Attestations)), 0),
	}})
}

func newStory(t *testing.T, policy *policies.Policy) *story {
	s := &story{Repo: testrepos.NewRepo(t, t.TempDir()), t: t}
	s.checker = Checker{Repo: git.At(s.Dir + "/.git"), Policy: policy, Limits: config.Default().Limits}
	s.start = s.Commit("Start", testrepos.Project())
	s.branch("topic", s.start)
	return s
}

func builtIn(t *testing.T) *policies.Policy {
	policy, err := policies.Load(config.HomeAt(t.TempDir()), config.Default())
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestRange(t *testing.T) {
	testrepos.Slow(t)
	policy := builtIn(t)
	for name, tell := range map[string]func(*story){
		"passes: ordinary commits": func(s *story) { s.note("A.md") },
		"fails: an edit":           func(s *story) { s.edit("a") },
		"fails: an edit and its revert": func(s *story) {
			s.edit("a")
			s.Git("revert", "--no-edit", "HEAD")
		},
		"passes: two approved pushes in one squash": func(s *story) {
			first := s.edit("a")
			s.approve(s.start)
			s.edit("b")
			s.approve(first)
			s.squash("topic")
		},
		"fails: a squash with one more byte": func(s *story) {
			s.edit("a")
			s.approve(s.start)
			s.edit("ab")
			s.squash("topic")
		},
		"fails: a squash with another mode": func(s *story) {
			s.edit("a")
			s.approve(s.start)
			s.Git("update-index", "--chmod=+x", testrepos.ReleaseWorkflow)
			s.Git("commit", "--quiet", "--message", "Mode")
			s.Git("checkout", "--quiet", ".")
			s.squash("topic")
		},
		"fails: a squash of what no person approved": func(s *story) {
			s.edit("a")
			s.approve(s.start).Approvers = nil
			s.squash("topic")
		},
		"passes: a rebase of an approved branch": func(s *story) {
			s.edit("a")
			s.edit("b")
			s.approve(s.start)
			s.branch("main", s.start)
			s.note("A.md")
			s.Git("rebase", "--quiet", "main", "topic")
		},
		"passes: a merge of an approved branch": func(s *story) {
			s.edit("a")
			s.edit("b")
			s.approve(s.start)
			s.branch("main", s.start)
			s.note("A.md")
			s.Git("merge", "--quiet", "--no-edit", "topic")
		},
		"fails: half of an approved edit and revert": func(s *story) {
			half := s.edit("a")
			s.Git("revert", "--no-edit", "HEAD")
			s.approve(s.start)
			s.branch("main", half)
		},
		"fails: that half, with a harmless edit on top": func(s *story) {
			half := s.edit("a")
			s.Git("revert", "--no-edit", "HEAD")
			s.approve(s.start)
			s.branch("main", half)
			s.Commit("Comment", testrepos.Files{testrepos.ReleaseWorkflow: "# Releases.\n" + s.Git("show", "HEAD:"+testrepos.ReleaseWorkflow) + "\n"})
		},
		"fails: going back to a version that was once approved": func(s *story) {
			first := s.edit("a")
			s.approve(s.start)
			s.edit("b")
			s.approve(first)
			s.edit("a")
		},
		"fails: a merge that brings back the version before BASE": func(s *story) {
			old := s.start
			s.start = s.edit("a")
			s.approve(old)
			s.takeBack(old)
		},
		"fails: a merge that brings back an approved version": func(s *story) {
			first := s.edit("a")
			s.approve(s.start)
			s.edit("b")
			s.approve(first)
			s.takeBack(first)
		},
		"passes: that merge once it is reviewed": func(s *story) {
			first := s.edit("a")
			s.edit("b")
			s.takeBack(first)
			s.approve(s.start).ReviewedAfterwards = true
		},
		"passes: BASE in the middle of an approved push": func(s *story) {
			middle := s.edit("a")
			s.edit("b")
			s.approve(s.start)
			s.start = middle
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStory(t, policy)
			tell(s)
			if open := s.check(s.start, "HEAD").Open; (len(open) == 0) != strings.HasPrefix(name, "passes") {
				t.Errorf("open findings: %v", open)
			}
		})
	}
}

func TestCarriedNeedsTheRuleToHaveBeenShown(t *testing.T) {
	s := newStory(t, builtIn(t))
	s.edit("a")
	s.approve(s.start)
	s.squash("topic")
	r := s.check(s.start, "HEAD")
	stricter := facts.Finding{Rule: "of-the-forge", Path: r.Findings[0].Path, Commit: r.Findings[0].Commit}
	behind := approvalsBehind(r.Input.Changes, []facts.Finding{r.Findings[0], stricter, {Rule: r.Findings[0].Rule}}, s.checker.Attestations, hasRule)
	if len(behind[0]) == 0 || len(behind[1]) != 0 || len(behind[2]) != 0 {
		t.Errorf("behind the findings: %v", behind)
	}
}

func TestAFailedReleaseDoesNotClearTheNext(t *testing.T) {
	s := newStory(t, builtIn(t))
	want := func(name string) {
		t.Helper()
		s.note(s.Git("rev-parse", "HEAD") + ".md")
		if last, err := s.checker.LastVerified(context.Background(), "HEAD"); err != nil || last.Name() != name {
			t.Fatalf("the last tag that verifies is %q (%v), want %q", last.Name(), err, name)
		}
	}
	s.Git("tag", "unattested")
	want("")
	s.tag("v1", false)
	want("v1")
	s.tag("v2", false)
	want("v2")
	s.edit("a")
	s.tag("v3", false)
	want("v2")
	s.tag("v4", true)
	want("v4")
}
