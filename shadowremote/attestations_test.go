package shadowremote

import (
	"strings"
	"testing"

	"example.com/git-escrow/internal/ledger"
)

func TestAHostThatRefusesAttestations(t *testing.T) {
	t.Parallel()
	for hook, script := range map[string]string{
		"update":      `case $1 in refs/heads/*) ;; *) exit 1; esac`,
		"pre-receive": `! grep -qv ' refs/heads/' || { echo branches only >&2; exit 1; }`,
	} {
		t.Run(hook, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "")
			w.hook(hook, script)
			harmless(w.agent, "one")
			w.says(w.push("topic"), "attestations stay in the ledger")
			harmless(w.agent, "two")
			if said := w.push("topic"); strings.Contains(said, "remote: ") {
				t.Errorf("the second push was not silent:\n%s", said)
			}
			w.equal("the branch", w.origin.Tip(topic), w.agent.Tip(topic))
			w.equal("released", len(w.records(ledger.Released)), 2)
			w.equal("chains", len(w.chains()), 0)

			// Once the host takes them, it gets those that it missed.
			w.hook(hook, "exit 0")
			harmless(w.agent, "three")
			w.push("topic")
			w.equal("attestations", w.origin.Git("rev-list", "--count", "--glob=refs/escrow/*"), "3")
			remotes, err := LedgerOnly(w.home())
			w.check(err)
			w.equal("remotes that refuse", len(remotes), 0)
		})
	}
}

func TestARefusalOfTheBranchIsNotTakenForOneOfItsAttestation(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	w.hook("pre-receive", "echo closed today >&2; exit 1")
	harmless(w.agent, "one")
	said := w.refused("closed today", "topic")
	w.equal("times that it is said", strings.Count(said, "closed today"), 1)
	w.equal("mentions of attestations", strings.Count(said, "attestation"), 0)
	w.equal("chains", len(w.chains()), 0)
}
