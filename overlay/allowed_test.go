package overlay

import (
	"testing"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

const localSettings = ".claude/settings.local.json"

// writing is the script with which an agent saves its local settings.
func writing(content string) string {
	return "mkdir -p .claude; echo '" + content + "' > .claude/next; mv .claude/next " + localSettings + "; "
}

func allowing(entries string) string {
	return writing(`{"permissions": {"allow": [` + entries + `], "deny": []}}`)
}

// hasAllowed is a script that fails unless the local settings are these, but for white space.
func hasAllowed(content string) string {
	return `test "$(tr -d ' \n' < ` + localSettings + `)" = '` + content + `' || { cat ` + localSettings + `; exit 1; }; `
}

func (w *world) nothing(r *ledger.Record) {
	if w.t.Helper(); r != nil {
		w.t.Fatalf("it is %s, with %v\n%s", r.State, r.Findings, w.shown(r))
	}
}

func TestAlwaysAllowedStaysAmongTasks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := w.state(w.root)
	first, second := w.start(), w.start()
	w.nothing(first.do(allowing(`"a&b"`)).end())
	w.said("kept 1 rule")
	w.nothing(second.do(allowing(`"c", "` + testrepos.MadeUpToken() + `"`)).end())
	w.said("dropped 1 rule")
	w.nothing(w.run(hasAllowed(`{"permissions":{"allow":["a&b","c"]}}`) + `test -z "$(git status --porcelain)"`))

	// An entry that the agent takes out is forgotten, and a task with the label adds none.
	labelled := func(task *ledger.Task) { task.Labels = []string{"secret"} }
	w.nothing(w.run(allowing(`"c", "d"`), labelled))
	w.nothing(w.run(hasAllowed(`{"permissions":{"allow":["c"]}}`)))
	w.equals(before)
}

func TestTheRestOfLocalSettingsIsJudged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`mkdir .claude; printf '\357\273\277{"z": 1,\r\n"permissions": {"allow": ["mine"]}}' > ` + localSettings)
	before := w.state(w.root)
	w.nothing(w.run(writing(`{"permissions": {"allow": ["mine", "a"]}, "z": 1}`)))
	w.equals(before)

	hook := writing(`{"z": 1, "permissions": {"allow": ["mine", "a", "b"]}, "apiKeyHelper": "x"}`)
	held := w.expect(w.run(hasAllowed(`{"z":1,"permissions":{"allow":["mine","a"]}}`)+hook), ledger.Held, "agent-settings "+localSettings)
	held = w.resume(held.Task).do(hasAllowed(`{"z":1,"permissions":{"allow":["mine","a","b"]},"apiKeyHelper":"x"}`)).end()
	w.land(held)
	w.sh(hasAllowed(`{"z":1,"permissions":{"allow":["mine"]},"apiKeyHelper":"x"}`))

	// A file that reads in two ways is not taken apart, and neither is one that git tracks.
	twice := w.run(writing(`{"permissions": {"allow": ["c"]}, "permissions": {"allow": ["d"]}}`))
	w.sh("git add .claude; git commit -qm Share")
	tracked := w.run(`test -z "$(git status --porcelain)" || exit 1; ` + allowing(`"e"`))
	if twice.State != ledger.Held || tracked.State != ledger.Held {
		t.Errorf("they are %s and %s", twice.State, tracked.State)
	}
}

func TestAlwaysAllowedHoldsUpNoLiveTask(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.nothing(w.run(allowing(`"a"`)))
	l := w.startLive()
	l.do(allowing(`"a", "b"`) + "echo one > notes.txt")
	l.shows("cat notes.txt; ls -d .claude 2>/dev/null", "one")
	w.sh(allowing(`"mine"`) + "git add notes.txt; git commit -qm Mine")
	l.sees("git log -1 --format=%s | grep -q Mine")
	l.waits()
	w.nothing(l.finish())
	w.sh(hasAllowed(`{"permissions":{"allow":["mine"],"deny":[]}}`))
	w.nothing(w.run(hasAllowed(`{"permissions":{"allow":["mine","a","b"],"deny":[]}}`)))
}
