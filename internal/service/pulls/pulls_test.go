package pulls

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/forge"
	"example.com/git-escrow/internal/service/notice"
	"example.com/git-escrow/testrepos"
	"example.com/git-escrow/testrepos/doortest"
	"example.com/git-escrow/testrepos/forgetest"
)

type world struct {
	*forgetest.Forge
	t *testing.T
	b *boundary.Boundary
}

// newWorld has a pull request whose job gains a secret. In settings, HOST is the forge's.
func newWorld(t *testing.T, kind, settings string) (*world, *forgetest.Pull) {
	w, home := &world{Forge: forgetest.Start(t, kind), t: t}, config.HomeAt(t.TempDir())
	address, _ := url.Parse(w.URL)
	settings = strings.ReplaceAll(settings, "HOST", address.Host)
	err := os.WriteFile(home.File(), fmt.Appendf(nil, "%s[[protected]]\nurl = %q\nforge = %q\ntoken_file = %q\nwebhook_secret_file = %[4]q\n", settings, w.URL, kind, w.TokenFile), 0o600)
	if err == nil {
		w.b, err = boundary.Open(t.Context(), home)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { w.b.Close() })
	w.b.Register(NewDoor(w.b))
	w.Work.Commit("Deploy", gainsSecret("DEPLOY"))
	return w, w.Open()
}

func gainsSecret(name string) testrepos.Files {
	return testrepos.Files{testrepos.TestWorkflow: testrepos.Project()[testrepos.TestWorkflow] + "        env:\n          T: ${{ secrets." + name + " }}\n"}
}

// expect checks every pull request, and then what the forge and escrow say of one commit.
func (w *world) expect(commit, state, summary string) Outcome {
	w.t.Helper()
	outcomes, err := Check(w.t.Context(), w.b, w.b.Settings().Protected[0], Options{Report: true, Keeps: true})
	i := slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Head == commit })
	if err != nil || i < 0 || w.State(commit) != state || !strings.Contains(outcomes[i].Summary(), summary) {
		w.t.Fatalf("the check is %q, want %q with %q: %v: %+v", w.State(commit), state, summary, err, outcomes[max(i, 0)].Summary())
	}
	return outcomes[i]
}

func TestDoorContract(t *testing.T) {
	doortest.Run(t, func(t *testing.T) doortest.Held {
		w, pr := newWorld(t, "github", "")
		head := pr.Head
		return doortest.Held{
			Boundary: w.b, Record: w.expect(head, "pending", "held as").Record,
			Arrived: func() bool { return w.State(head) == "success" },
			Refuse:  func() func() { w.Refuses = "/statuses/"; return func() { w.Refuses = "" } },
			Move: func() func() bool {
				w.Work.Commit("More", nil)
				w.Push(pr, "author")
				return func() bool { return w.State(pr.Head) == "" }
			},
		}
	})
}

const twoOfThree = `[notices]
webhook = "http://127.0.0.1/"
[approval]
self_approval = false
quorum = {workflow-secret = 2}
approvers = [
  {name = "author", accounts = ["HOST/author#2"]}, {name = "Ann", accounts = ["HOST/renamed#3"], refs = ["refs/heads/main"]},
  {name = "ben", accounts = ["HOST/ben#4"]}, {name = "stranger", accounts = ["example.com/stranger#5"]},
]
`

func TestOnlyAReviewOfThisChangeCounts(t *testing.T) {
	for _, kind := range []string{"github", "gitlab"} {
		t.Run(kind, func(t *testing.T) {
			w, pr := newWorld(t, kind, twoOfThree)
			var notices []string
			w.b.Watch(func(r ledger.Record) {
				if n := notice.Of(&r, w.b.Settings()); n != nil {
					notices = append(notices, n.Title)
				}
			})
			w.Comment(pr, "stranger", "<!-- git-escrow -->\nnot escrow's")
			for _, login := range []string{"author", "stranger", "ben"} {
				w.Review(pr, login, true)
			}
			w.Retarget(pr)
			w.expect(pr.Head, "pending", "1 finding to approve")
			for _, login := range []string{"author", "stranger", "ann"} {
				w.Review(pr, login, true)
			}
			w.expect(pr.Head, "pending", "takes 2 approvers, and has Ann")
			if len(notices) != 2 || !strings.Contains(notices[1], "is approved by Ann, and needs more") {
				t.Errorf("the notices are %q", notices)
			}
			comment := fmt.Sprint(pr.Comments[1]["body"])
			for _, want := range []string{"/" + testrepos.TestWorkflow + "?plain=1#L", "before: runs on `push, pull_request`; has no privilege", "has the secrets `DEPLOY`", "until `ben` approves"} {
				if !strings.Contains(comment, want) {
					t.Errorf("%q is missing from:\n%s", want, comment)
				}
			}
			writes := w.Writes
			if w.expect(pr.Head, "pending", "has Ann"); w.Writes != writes {
				t.Error("it writes though nothing has changed")
			}
			w.Review(pr, "ann", false)
			w.Review(pr, "ben", true)
			w.expect(pr.Head, "pending", "and has ben")
			w.Review(pr, "ann", true)
			if by := w.expect(pr.Head, "success", "approved by Ann and ben").passed.Approvers; !by[0].VouchedByForge || !by[1].VouchedByForge {
				t.Errorf("the attestation has %+v", by)
			}

			w.Work.Git("commit", "--quiet", "--amend", "--message", "The same bytes")
			w.Push(pr, "author")
			if by := w.expect(pr.Head, "success", "approved by Ann and ben").passed.Approvers; !by[0].VouchedByForge {
				t.Errorf("after a rebase the attestation has %+v", by)
			}
			if kind == "github" {
				queued := w.Work.Commit("Queued", testrepos.Files{"NOTES.md": "A note.\n"})
				w.Work.Commit("Slipped in", testrepos.Risky())
				w.Work.Git("push", "--quiet", "origin", queued+":"+forge.QueuePrefix("main")+"pr-1", "HEAD:"+forge.QueuePrefix("main")+"pr-2")
				w.expect(queued, "success", "approved by")
				w.expect(w.Work.Git("rev-parse", "HEAD"), "pending", "held as")
				w.Work.Git("reset", "--quiet", "--hard", pr.Head)
			}

			w.Work.Commit("Other bytes", gainsSecret("OTHER"))
			w.Push(pr, "ben")
			w.Review(pr, "ben", true)
			held := w.expect(pr.Head, "pending", "held as").Record
			if len(held.Signed) > 0 || len(pr.Comments) != 2 {
				t.Errorf("there are %d comments, and it is signed by %q: %s", len(pr.Comments), held.Signed, held.Reason)
			}
			w.Work.Commit("Leak", testrepos.Files{"a`@ann.txt": testrepos.MadeUpToken()})
			w.Push(pr, "author")
			w.expect(pr.Head, "failure", "denied as")
			if r, _ := w.b.Ledger().Record(t.Context(), held.ID); r.State != ledger.Stale || !strings.Contains(fmt.Sprint(pr.Comments[1]["body"]), "[`` a`@ann.txt:1 ``](") {
				t.Errorf("the earlier head is %s, and the comment is %s", r.State, pr.Comments[1]["body"])
			}
		})
	}
}

func TestAFaultNeverPasses(t *testing.T) {
	w, pr := newWorld(t, "gitlab", "")
	w.Refuses = "status_checks"
	w.expect(pr.Head, "pending", "held as")
	if w.Statuses[pr.Head]["pipeline_id"] == nil {
		t.Errorf("the status is not in the pipeline: %v", w.Statuses[pr.Head])
	}
	pr.Head = strings.Repeat("1", 40)
	if _, err := Check(t.Context(), w.b, w.b.Settings().Protected[0], Options{Report: true}); err == nil || w.State(pr.Head) != "failure" {
		t.Errorf("a head that git lacks is %q: %v", w.State(pr.Head), err)
	}
}

func TestEventsNeedTheSecret(t *testing.T) {
	w, pr := newWorld(t, "github", "")
	s := NewService(w.b, boundary.NewReloader(w.b, slog.New(slog.DiscardHandler)), nil)
	secret, _ := forge.ReadSecret(w.TokenFile)
	body := fmt.Sprintf(`{"merge_group": {"head_sha": %q}}`, pr.Head)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(body))
	for _, event := range []struct {
		header, value string
		want          int
	}{
		{"Accept", "*/*", http.StatusUnauthorized},
		{"X-Gitlab-Token", "wrong", http.StatusUnauthorized},
		{"X-Hub-Signature-256", "sha256=" + strings.Repeat("0", 64), http.StatusUnauthorized},
		{"X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)), http.StatusAccepted},
		{"X-Gitlab-Token", secret, http.StatusAccepted},
	} {
		request, reply := httptest.NewRequest("POST", forge.WebhookRoute+forge.WebhookName(w.URL, secret), strings.NewReader(body)), httptest.NewRecorder()
		request.Header.Set(event.header, event.value)
		if s.ServeHTTP(reply, request); reply.Code != event.want || slices.Contains(s.due[w.URL], pr.Head) != (event.want == http.StatusAccepted) {
			t.Errorf("%s gets %d, and %q is due", event.header, reply.Code, s.due)
		}
	}
}
