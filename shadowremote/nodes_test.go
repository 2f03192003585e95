package shadowremote

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// overtake has another node take a push between the listing and the pack of the
// agent's next one. The first node's mirror does not hear of it.
func (w *world) overtake(refspec string) {
	w.start()
	w.agent.Write(testrepos.Files{".git/hooks/pre-push": fmt.Sprintf(`#!/bin/sh -e
		cp -R '%[1]s' '%[1]s.own'
		git push --no-verify %s %s
		rm -rf '%[1]s'; mv '%[1]s.own' '%[1]s'
	`, filepath.Join(w.home().State, mirrorsDir), w.serve(w.session("bot")), refspec)})
}

// A client that lost its node tries another, while the first one's recovery sends the push.
func TestAPushThatAnotherNodeHasJustReleasedIsNotReleasedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	harmless(w.agent, "one")
	w.overtake("topic")
	said, _ := w.agent.Try("push", "origin", "topic")
	w.landed(topic)
	w.equal("releases", len(w.records(ledger.Released)), 1)
	w.says(said, "fetch")
}

func TestAnotherNodesNewChainIsNotTakenForLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	harmless(w.agent, "one")
	w.overtake("topic:other")
	w.push("topic")
	w.equal("chains", len(w.chains()), 2)
	w.check(w.b.Ledger().Entries(t.Context(), ledger.Span{}, func(e *ledger.Entry) error {
		if e.Event == ledger.Restored {
			t.Errorf("the log says of %s: %s", e.Target, e.Reason)
		}
		return nil
	}))
}

// Git moves the refs of an atomic push one after the other, the chain first.
func TestAnAttestationWithoutItsRefIsNoRelease(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	var torn atomic.Bool
	session := w.session("bot")
	session.URL = w.forge(func(out http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/git-receive-pack") || torn.Swap(true) {
			return true
		}
		w.backend(httptest.NewRecorder(), r)
		w.origin.Git("update-ref", "-d", topic)
		out.WriteHeader(http.StatusBadGateway)
		return false
	})
	w.connect(session)
	w.risky()
	record, _ := w.tryApprove(w.hold("topic"))
	_, err := w.b.Recover(t.Context())
	w.check(err)
	w.says(w.latest(ledger.Failed).Reason, "cut short")
	w.equal("the branch", w.origin.Tip(topic), "")

	w.approve(record)
	w.landed(topic)
}
