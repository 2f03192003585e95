package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/testrepos"
)

// TestGiteaApprovals has a Gitea whose user "root" is the approver, and where
// nobody approves their own push.
func TestGiteaApprovals(t *testing.T) {
	t.Parallel()
	g := startGatedGitea(t)
	approver := g.User(t, "root")
	g.gate.addSettings(t, "", "[approval]\nself_approval = false\n")
	for _, test := range []struct {
		name string
		run  func(*testing.T, *giteaProject, *testrepos.GiteaUser)
	}{
		{"merges", testApproverMerges},
		{"takes-over", testApproverTakesOverAMerge},
		{"own", testApproverCannotApproveTheirOwn},
		{"forks", testPushURLCannotReachAFork},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := g.fork(t, test.name)
			g.Admin.Must(t, "PUT", p.api("/collaborators/root"), map[string]any{"permission": "write"}, nil)
			test.run(t, p, approver)
		})
	}
	g.gate.exits(t, 0, "/", "log", "verify")
}

func testApproverMerges(t *testing.T, p *giteaProject, approver *testrepos.GiteaUser) {
	start := p.tip("refs/heads/main")
	p.approvedBranch(p.dev)
	p.openPullRequest(p.dev)
	if status, said := p.merge(approver, "squash"); status != http.StatusOK {
		t.Fatalf("the approver's merge cancelled their approval: %d %s", status, said)
	}
	wantSaid(t, p.verify(0, "--json", start+"..origin/main"), `"approvers":[{"name":"root"`)
}

// What is approved here is somebody else's merge.
func testApproverTakesOverAMerge(t *testing.T, p *giteaProject, approver *testrepos.GiteaUser) {
	start := p.tip("refs/heads/main")
	// A pull request from refs/for/ has no branch, so its approval does not stand for the merge.
	p.work.Commit("Tag the release as latest", testrepos.Risky())
	p.gate.approve(t, refusedPush(t, p.work, "origin", "HEAD:refs/for/main/topic"))
	p.work.Git("push", "--quiet", "origin", "HEAD:refs/for/main/topic")
	_, refusal := p.merge(p.dev, "squash")
	if status, _ := p.merge(approver, "squash"); status == http.StatusOK {
		t.Fatal("a merge that nobody had approved went through")
	}
	p.gate.approve(t, refusal)
	if status, said := p.merge(approver, "squash"); status != http.StatusOK {
		t.Fatalf("the approved merge was stopped: %d %s", status, said)
	}
	wantSaid(t, p.verify(0, "--json", start+"..origin/main"), `"actor":{"name":"root"`, `"approvers":[{"name":"root"`)
	wantSaid(t, p.gate.exits(t, 0, "/", "show", heldID.FindStringSubmatch(refusal)[1]), "the same merge was admitted")
}

func testApproverCannotApproveTheirOwn(t *testing.T, p *giteaProject, approver *testrepos.GiteaUser) {
	p.work.Commit("Tag the release as latest", testrepos.Risky())
	id := heldID.FindStringSubmatch(refusedPush(t, p.work, approver.Remote(p.repo), "main"))[1]
	wantSaid(t, p.gate.exits(t, exitFailed, "/", "approve", "--yes", id), "self_approval is off")
	refusedPush(t, p.work, approver.Remote(p.repo), "main")
}

// The account of push_url may write to the project, and not to a user's fork of it.
func testPushURLCannotReachAFork(t *testing.T, p *giteaProject, _ *testrepos.GiteaUser) {
	p.gate.addSettings(t, "[forge]\n", fmt.Sprintf("push_url = %q\n", strings.Replace(p.bot.Remote("REPO"), "REPO", "{repo}", 1)))
	p.dev.Must(t, "POST", p.api("/forks"), map[string]any{}, nil)
	p.repo = "dev/lantern"
	eventually(t, "serve hooks the fork", func() bool {
		_, err := os.Stat(filepath.Join(p.Dir(p.repo), "hooks/pre-receive.d/escrow"))
		return err == nil
	})
	p.work.Git("remote", "set-url", "origin", p.dev.Remote(p.repo))
	start, tip := p.tip("refs/heads/main"), p.work.Commit("Tag the release as latest", testrepos.Risky())
	said := p.gate.approve(t, refusedPush(t, p.work, "origin", "main:topic"))
	wantSaid(t, said, "escrow could not push it", "the same push now goes through")
	if strings.Contains(said, p.bot.Token) {
		t.Error("the token of push_url was printed")
	}
	p.work.Git("push", "--quiet", "origin", "main:topic")
	if p.tip("refs/heads/topic") != tip {
		t.Fatal("the approved push did not land")
	}
	p.verify(0, start+"..origin/topic")

	p.work.Git("push", "--quiet", "origin", ":topic")
	wantSaid(t, refusedPush(t, p.work, "origin", "main:topic"), "held as")
}

func TestAForgeRefusesASecretInAStrangersAttestation(t *testing.T) {
	t.Parallel()
	origin, work := testrepos.NewProject(t, t.TempDir())
	newInstallation(t, t.TempDir()).exits(t, 0, "/", "hook", "install", origin.Dir)
	main, key, token := origin.Tip("refs/heads/main"), attest.NewKey(), testrepos.MadeUpToken()
	refspec := func(message string) string {
		p := attest.Predicate{Ref: "refs/heads/main", New: main, Type: "commit", Time: time.Now(), Findings: []facts.Finding{{Message: message}}}
		bundle, err := attest.Sign(key, &p)
		must(t, err)
		tip, err := provenance.AppendLink(git.At(filepath.Join(work.Dir, ".git")).Writer(main), "", &attest.Attestation{Predicate: p, Key: key.Public(), Bundle: bundle})
		must(t, err)
		return tip + ":" + provenance.ChainRef(key.Public(), p.Ref)
	}
	refusal := refusedPush(t, work, "origin", refspec(token))
	if wantSaid(t, refusal, "an attestation cannot be published", "a secret"); strings.Contains(refusal, token) {
		t.Error("the refusal repeats the secret")
	}
	work.Git("push", "--quiet", "origin", refspec("harmless"))
}
