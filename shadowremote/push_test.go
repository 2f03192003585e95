package shadowremote

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/testrepos"
)

// eventually waits for a condition, for far longer than it should take.
func (w *world) eventually(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("it never happened that %s", what)
		}
	}
}

func (w *world) chains() []string {
	return strings.Fields(w.origin.Git("for-each-ref", "--format=%(refname)", provenance.ChainPrefix))
}

func TestPushOptionsGoToTheRealRemote(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allowAll)
	harmless(w.agent, "one")
	w.refused("does not support push options", "topic", "-o", "ci.skip")
	w.origin.Git("config", "receive.advertisePushOptions", "true")
	w.hook("post-receive", `echo "got $GIT_PUSH_OPTION_COUNT: $GIT_PUSH_OPTION_0"`)
	w.says(w.push("topic", "-o", "merge_request.title=Fix it", "-o", "escrow.wait=1s"), "got 1: merge_request.title=Fix it")
	w.equal("the options on record", strings.Join(w.latest(ledger.Released).With, "|"), "merge_request.title=Fix it")
}

func TestLostAttestationsArePutBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.push("topic:first")
	lost := w.chains()[0]
	tip := w.origin.Tip(lost)
	w.origin.Git("update-ref", "-d", lost)
	w.push("topic:second")
	w.equal("the chain", w.origin.Tip(lost), tip)
}

func TestSHA256(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "", "--object-format=sha256")
	harmless(w.agent, "one")
	w.push("topic")
	w.risky()
	w.approve(w.hold("topic"))
	w.landed(topic)
	w.equal("chains", len(w.chains()), 1)

	w.origin = testrepos.NewRepo(t, t.TempDir(), "--bare", "--object-format=sha256")
	w.agent.Git("remote", "set-url", "origin", w.serve(w.session("bot")))
	w.approve(w.hold("main"))
	w.landed(mainRef)
}

func TestSignedCommitsAndSubmodulesKeepTheirIDs(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allowAll)
	w.agent.Write(testrepos.Files{".gitmodules": "[submodule \"lib\"]\n\tpath = lib\n\turl = ../lib.git\n"})
	w.agent.Git("add", ".gitmodules")
	w.agent.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",lib")
	signature := "-----BEGIN SSH SIGNATURE-----\nU1NIU0lH\n-----END SSH SIGNATURE-----"
	const who = "Dev <dev@example.com> 1700000000 +0000"
	commit := w.agent.Feed(fmt.Sprintf("tree %s\nparent %s\nauthor %s\ncommitter %s\ngpgsig %s\n\nAdd lib\n",
		w.agent.Git("write-tree"), w.agent.Tip(topic), who, who, strings.ReplaceAll(signature, "\n", "\n ")), "hash-object", "-w", "-t", "commit", "--stdin")
	tag := w.agent.Feed(fmt.Sprintf("object %s\ntype commit\ntag v1\ntagger %s\n\nOne\n%s\n", commit, who, signature), "mktag")
	w.agent.Git("update-ref", topic, commit)
	w.agent.Git("update-ref", "refs/tags/v1", tag)
	w.push("topic", "v1")
	w.landed(topic, "refs/tags/v1")
}

func TestARaceEndsInFetchFirst(t *testing.T) {
	t.Parallel()
	// The teammate wins before git reads the remote's refs for the release, or after.
	for _, moment := range []string{"service=" + receivePack, "/" + receivePack} {
		w := bareWorld(t, "")
		theirs := harmless(w.mate, "theirs")
		w.mate.Git("push", "--quiet", "origin", "HEAD:refs/heads/aside")
		s := w.session("bot")
		s.URL = w.forge(func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasSuffix(r.RequestURI, moment) {
				w.origin.Try("update-ref", topic, theirs)
			}
			return true
		})
		w.connect(s)
		harmless(w.agent, "mine")
		said, ok := w.agent.Try("push", "origin", "topic")
		w.equal("the push succeeded", ok, false)
		w.says(said, "[rejected]", "(fetch first)")
		w.equal("the branch", w.origin.Tip(topic), theirs)
		w.equal("chains", len(w.chains()), 0)
		w.latest(ledger.Stale)
	}
}

func TestAWrongOldIDIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, allowAll)
	id, start, zero := harmless(w.agent, "one"), w.origin.Tip(mainRef), zeroID("sha1")
	w.says(w.rawPush(creation(mainRef, id)+w.pack(id)), "ng "+mainRef+" fetch first")
	w.says(w.rawPush(creation(mainRef, zero)), "ng "+mainRef+" fetch first") // git itself would delete it
	w.equal("main", w.origin.Tip(mainRef), start)
}

func TestANewerPushReplacesAHold(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.risky()
	first := w.hold("topic")
	w.equal("the same push again", w.hold("topic").ID, first.ID)
	harmless(w.agent, "more")
	second := w.hold("topic")
	w.equal("the older hold", w.reread(first).State, ledger.Stale)
	w.approve(second)
	w.landed(topic)
}

func TestDeletingARefThatIsOnlyHeldWithdrawsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.risky()
	held, other := w.hold("topic"), w.hold("topic:other")
	w.push(":" + topic)
	w.equal("the hold", w.reread(held).State, ledger.Stale)
	w.equal("a hold on another ref", w.reread(other).State, ledger.Held)
}

func TestAHostWithoutAtomicPushes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.origin.Git("config", "receive.advertiseAtomic", "false")
	harmless(w.agent, "one")
	w.refused("all or none", "--atomic", "topic:a", "topic:b")
	w.push("topic")
	w.landed(topic)
	w.equal("chains", len(w.chains()), 1)
}

func TestWaitingForAPerson(t *testing.T) {
	t.Parallel()
	endings := map[string]struct {
		decide func(*world, *ledger.Record)
		ok     bool
		want   string
	}{
		"approved":  {func(w *world, r *ledger.Record) { w.approve(r) }, true, "was approved"},
		"discarded": {func(w *world, r *ledger.Record) { w.discard(r) }, false, "discarded"},
		"shut down": {func(w *world, _ *ledger.Record) { w.check(w.door.Drain(w.Context())) }, false, "still held"},
	}
	for name, ending := range endings {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "[serve]\nmax_requests = 1\n")
			w.risky()
			var said string
			var ok bool
			var pushing sync.WaitGroup
			pushing.Go(func() { said, ok = w.agent.Try("push", "origin", "topic", "-o", "escrow.wait=10m") })
			w.eventually("the push is held", func() bool { return len(w.records(ledger.Held)) == 1 })
			w.mate.Git("ls-remote", w.url) // one that waits holds up nobody
			ending.decide(w, w.latest(ledger.Held))
			pushing.Wait()
			w.says(said, "waiting up to 10m", ending.want)
			w.equal("the push succeeded", ok, ending.ok)
			w.equal("it landed", w.origin.Tip(topic) != "", ending.ok)
		})
	}
	t.Run("nobody comes", func(t *testing.T) {
		w := newWorld(t, "")
		w.risky()
		w.refused("needs a duration", "topic", "-o", "escrow.wait=soon")
		w.approve(w.hold("topic", "-o", "escrow.wait=10ms"))
	})
}

func TestAReleaseOutlastsItsClient(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	started, proceed := filepath.Join(w.dir, "started"), filepath.Join(w.dir, "proceed")
	w.hook("pre-receive", fmt.Sprintf("touch '%s'; until test -e '%s'; do sleep 0.1; done", started, proceed))
	id := harmless(w.agent, "one")
	ctx, leave := context.WithCancel(t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url+"/"+receivePack, strings.NewReader(creation(topic, id)+w.pack(id)))
	w.check(err)
	request.Header.Set("Content-Type", "application/x-git-receive-pack-request")
	var client sync.WaitGroup
	client.Go(func() {
		if reply, err := http.DefaultClient.Do(request); err == nil {
			_, _ = io.Copy(io.Discard, reply.Body)
			reply.Body.Close()
		}
	})
	w.eventually("the release starts", func() bool { return exists(started) })
	leave()
	client.Wait()
	w.check(os.WriteFile(proceed, nil, 0o600))
	w.check(w.door.Drain(t.Context()))
	w.latest(ledger.Released)
	w.landed(topic)
}

func TestManyClientsAtOnce(t *testing.T) {
	t.Parallel()
	const clients = 32
	w := newWorld(t, "[serve]\nmax_requests = 12\n")
	commits := make([]string, clients)
	for i := range commits {
		commits[i] = w.agent.Git("commit-tree", "-p", "main", "-m", fmt.Sprint("Step ", i), "main^{tree}")
	}
	pushAll := func(branch func(i int) string) (said []string, won []int) {
		said, ok := make([]string, clients), make([]bool, clients)
		var all sync.WaitGroup
		for i, id := range commits {
			all.Go(func() { said[i], ok[i] = w.agent.Try("push", w.url, id+":"+branch(i)) })
		}
		all.Wait()
		for i := range ok {
			if ok[i] {
				won = append(won, i)
			} else if !strings.Contains(said[i], "[rejected]") {
				t.Errorf("client %d was told:\n%s", i, said[i])
			}
		}
		return said, won
	}
	if _, won := pushAll(func(int) string { return topic }); len(won) != 1 || w.origin.Tip(topic) != commits[won[0]] {
		t.Fatalf("clients %v were told that they have the one branch", won)
	}
	branch := func(i int) string { return fmt.Sprint("refs/heads/b", i) }
	said, won := pushAll(branch)
	if len(won) != clients {
		t.Fatalf("only %v of the pushes to separate branches landed: %s", won, said)
	}
	for i, id := range commits {
		w.equal(branch(i), w.origin.Tip(branch(i)), id)
	}
	w.equal("releases on record", len(w.records(ledger.Released)), clients+1)
	w.equal("chains", len(w.chains()), clients+1)
	w.clone(w.url).Git("fsck")
}
