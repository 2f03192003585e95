package shadowremote

import (
	"context"
	"errors"
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

const task = "0123456789abcdef"

func (w *world) taskSession(atomic bool) Session {
	w.check(w.b.Store().SaveTask(w.Context(), &ledger.Task{Task: facts.Task{ID: task, Confined: true}, Atomic: atomic}))
	s := w.session("bot")
	s.Task, s.Atomic = task, atomic
	return s
}

func TestAnAtomicTaskStagesItsPushes(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	w.connect(w.taskSession(true))
	harmless(w.agent, "one")
	w.says(w.push("topic"), "staged")
	id := harmless(w.agent, "two")
	w.push("topic", "topic:second", "topic:brief")
	w.push(":brief")
	w.refused("use the same", "topic:third", "-o", "ci.skip")
	w.equal("the real remote's refs", w.origin.Git("for-each-ref", "--format=%(refname)"), mainRef)
	w.equal("updates that wait", len(w.records(ledger.Held)), 2)

	for _, version := range []string{"0", "2"} {
		own := w.clone(w.url, "--config=protocol.version="+version)
		w.equal("the staged branch, inside the task", own.Tip("refs/remotes/origin/topic"), id)
		w.equal("the deleted branch", own.Tip("refs/remotes/origin/brief"), "")
	}
	w.cannotFetch(w.serve(w.session("bot")), id)

	_, err := w.b.Settle(t.Context(), task)
	w.check(err)
	w.landed(topic)
	w.equal("the second branch", w.origin.Tip("refs/heads/second"), id)
	w.equal("releases", len(w.records(ledger.Released)), 2)
}

func TestOneHoldKeepsAnAtomicTaskBack(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	w.connect(w.taskSession(true))
	harmless(w.agent, "one")
	w.push("topic")
	w.risky()
	w.says(w.push("topic:risky"), "staged", testrepos.ReleaseWorkflow)
	_, err := w.b.Settle(t.Context(), task)
	w.check(err)
	w.equal("the real remote's refs", w.origin.Git("for-each-ref", "--format=%(refname)"), mainRef)

	w.agent.Commit("Leak", testrepos.Files{"src/token.js": "const token = '" + testrepos.MadeUpToken() + "';\n"})
	w.refused("denied", "topic:leak")
}

type fixedLineage struct {
	known secrets.Known
	err   error
}

func (l *fixedLineage) Sync(context.Context) error { return l.err }
func (l *fixedLineage) Known() *secrets.Known      { return &l.known }

func TestAPushIsJudgedWithItsTasksLineage(t *testing.T) {
	t.Parallel()
	w := bareWorld(t, "")
	s, lineage := w.taskSession(false), &fixedLineage{}
	lineage.known.Add("correct horse battery staple")
	s.Lineage = lineage
	w.connect(s)
	w.agent.Commit("Notes", testrepos.Files{"notes.txt": "correct horse battery staple\n"})
	w.refused("denied", "topic")

	s.Lineage = &fixedLineage{err: errors.New("the labels cannot be written")}
	w.connect(s)
	harmless(w.agent, "one")
	w.refused("the labels cannot be written", "topic")
}
