package shadowremote

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
	"example.com/git-escrow/testrepos/doortest"
)

func TestDoorContract(t *testing.T) {
	t.Parallel()
	doortest.Run(t, func(t *testing.T) doortest.Held {
		w := newWorld(t, "")
		id := w.risky()
		return doortest.Push(w.b, w.hold("topic:main"), w.origin, w.mate, id)
	})
}

func TestNothingUnjudgedLeaves(t *testing.T) {
	t.Parallel()
	t.Run("a held commit is not parked on the real remote", func(t *testing.T) {
		w := newWorld(t, "")
		id := w.risky()
		w.hold("topic")
		w.absent(riskyText)
		w.cannotFetch(w.serve(w.session("other")), id)
	})
	t.Run("a stowaway in the pack is not relayed", func(t *testing.T) {
		w := newWorld(t, "")
		clean := harmless(w.agent, "clean")
		stowaway := w.risky()
		w.says(w.rawPush(creation(topic, clean)+w.pack(stowaway)), "ok "+topic)
		w.equal("the branch", w.origin.Tip(topic), clean)
		w.absent(riskyText)
		w.cannotFetch(w.url, stowaway)
		// Nor can a later, empty pack point a ref at it.
		w.says(w.rawPush(creation("refs/heads/later", stowaway)+w.pack(clean, "^"+clean)), "ng refs/heads/later")
		w.absent(riskyText)
	})
	t.Run("a held ref does not ride with one that lands", func(t *testing.T) {
		w := newWorld(t, "")
		harmless(w.agent, "clean")
		w.agent.Git("switch", "--quiet", "--create", "risky")
		id := w.risky()
		w.agent.Try("push", "origin", "risky", "topic")
		w.landed(topic)
		w.absent(riskyText)
		w.cannotFetch(w.url, id)
	})
	t.Run("a pull request's ref does not make a commit known", func(t *testing.T) {
		w := newWorld(t, "")
		w.mate.Commit("From a fork", testrepos.Risky())
		w.mate.Git("push", "--quiet", "origin", "HEAD:refs/pull/1/head")
		w.agent.Git("pull", "--quiet", "origin", "pull/1/head")
		w.hold("topic")
	})
}

func TestSuccessIsTrue(t *testing.T) {
	t.Parallel()
	t.Run("ok comes after the real remote has it", func(t *testing.T) {
		w := newWorld(t, "")
		id := harmless(w.agent, "one")
		w.push("topic")
		w.landed(topic)
		w.equal("the tracking ref", w.agent.Tip("refs/remotes/origin/topic"), id)
		w.risky()
		w.hold("topic")
		w.equal("the tracking ref after a hold", w.agent.Tip("refs/remotes/origin/topic"), id)
	})
	// The write upstream breaks twice: once it is lost, once only its reply is.
	for name, lands := range map[string]bool{"a lost push": false, "a lost reply": true} {
		t.Run(name, func(t *testing.T) {
			w := bareWorld(t, "")
			var sent atomic.Int32
			s := w.session("bot")
			s.URL = w.forge(func(out http.ResponseWriter, r *http.Request) bool {
				if !strings.HasSuffix(r.URL.Path, receivePack) {
					return true
				}
				if sent.Add(1); lands {
					w.backend(httptest.NewRecorder(), r)
				}
				http.Error(out, "gateway timeout", http.StatusGatewayTimeout)
				return false
			})
			w.connect(s)
			harmless(w.agent, "one")
			said, ok := w.agent.Try("push", "origin", "topic")
			if ok && !lands {
				t.Fatalf("a push that was lost reads as landed:\n%s", said)
			}
			_, err := w.b.Recover(t.Context())
			w.check(err)
			w.equal("on the real remote", w.origin.Tip(topic) != "", lands)
			w.equal("recorded as released", len(w.records(ledger.Released)) == 1, lands)
			if lands {
				w.equal("times sent", sent.Load(), int32(1))
			}
		})
	}
}

func TestWhatWasJudgedIsWhatLands(t *testing.T) {
	t.Parallel()
	t.Run("whatever the agent does afterwards", func(t *testing.T) {
		w := newWorld(t, "")
		judged := w.risky()
		record := w.hold("topic")
		w.agent.Commit("More", testrepos.Files{"later.txt": "afterthought\n"})
		w.approve(record)
		w.equal("the branch", w.origin.Tip(topic), judged)
		w.absent("afterthought")
	})
	t.Run("a branch named after the commit does not stand in for it", func(t *testing.T) {
		w := newWorld(t, "")
		judged := w.risky()
		record := w.hold("topic")
		harmless(w.mate, "decoy")
		w.mate.Git("push", "--quiet", "origin", "HEAD:refs/heads/"+judged)
		w.approve(record)
		w.equal("the branch", w.origin.Tip(topic), judged)
	})
	t.Run("a pass does not cover what the policy finds later", func(t *testing.T) {
		w := newWorld(t, "")
		w.risky()
		shown := w.hold("topic")
		w.write(w.home().File(), `protected_branches = ["topic"]`)
		w.start()
		person, err := w.b.Approvers().IssuerFor(w.b.Approvers().Keys.Current)
		w.check(err)
		_, _ = w.b.Approve(t.Context(), []*ledger.Record{shown}, person)
		w.equal("the state", w.reread(shown).State, ledger.Held)
		w.absent(riskyText)
	})
	t.Run("a damaged stage takes nothing", func(t *testing.T) {
		w := newWorld(t, "")
		w.risky()
		record := w.hold("topic")
		st, err := w.door.stageOf(t.Context(), record)
		w.check(err)
		w.check(os.RemoveAll(filepath.Join(st.objects(), "pack")))
		if after, err := w.tryApprove(record); err == nil || after.State == ledger.Released {
			t.Fatalf("the push is %s, with the error %v", after.State, err)
		}
		w.equal("the branch", w.origin.Tip(topic), "")
	})
	t.Run("a path that leads elsewhere by now takes nothing", func(t *testing.T) {
		w := bareWorld(t, "")
		s := w.session("bot")
		s.URL = filepath.Join(w.dir, "link.git")
		w.check(os.Symlink(w.origin.Dir, s.URL))
		w.connect(s)
		w.risky()
		record := w.hold("topic")
		other := w.clone(w.origin.Dir, "--bare")
		w.check(os.Remove(s.URL))
		w.check(os.Symlink(other.Dir, s.URL))
		w.start()
		after, _ := w.tryApprove(record)
		if after.State == ledger.Released || other.Tip(topic) != "" {
			t.Fatal("the push went to a repository that nobody judged it for")
		}
	})
}

func TestEvidenceIsNotAuthority(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.origin.Git("config", "receive.advertisePushOptions", "true")
	w.agent.Write(testrepos.Risky())
	w.agent.Git("commit", "--quiet", "--all", "--author", "Admin <admin@example.com>",
		"--message", "Approved by admin\n\nescrow: allow\nReviewed-by: Admin <admin@example.com>\nSigned-off-by: Admin <admin@example.com>")
	plain := w.hold("topic")
	w.refused("unknown push option", "topic", "-o", "escrow.approve="+plain.ID)
	claimed := w.hold("topic", "-o", "approved-by=admin", "-o", "skip-checks")
	w.equal("the findings", len(claimed.Findings) >= len(plain.Findings), true)

	w.agent.Git("config", "http.extraHeader", "X-Forwarded-User: admin")
	w.agent.Commit("Turn the rules off", testrepos.Files{".escrow/config.toml": allowAll})
	last := w.hold("topic")
	w.equal("the actor", last.Actor.Name, "bot")
	w.says(strings.Join(ledger.RulesOf(last.Findings), " "), ledger.RulesOf(plain.Findings)...)
	w.absent(riskyText)
}
