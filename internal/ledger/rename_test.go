package ledger

import (
	"testing"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/text"
)

func newNamesKeepWhatHasLanded(t *testing.T, opts Options) {
	l, ctx := connect(t, opts), t.Context()
	// A deleted repository had the new name, and a neighbour's starts as the old one does.
	const from, to, neighbour text.Raw = "équipe/app", "lamp", "équipe/app2"
	for repo, actor := range map[text.Raw]string{from: "bot", to: "gone", neighbour: "bot"} {
		check(t, l.Update(ctx, func(tx *Tx) error {
			_, err := tx.Append(ctx, Entry{Event: "released"})
			check(t, err)
			check(t, tx.SawChain(ctx, repo, "chain", SeenChain{Tip: actor}))
			return tx.AddLanding(ctx, Landing{Repo: repo, Ref: "topic", Actor: actor, New: "c1", Commits: []string{"c1"}, Chain: "chain"})
		}))
	}
	check(t, l.Update(ctx, func(tx *Tx) error { return tx.RenameRepo(ctx, from, to) }))

	for repo, want := range map[text.Raw]bool{from: false, to: true, neighbour: true} {
		owns, err := l.Owns(ctx, Action{Actor: facts.Actor{Name: "bot"}, Repo: repo, Target: "topic"}, "c1", []string{"c1"}, true)
		check(t, err)
		chains, err := l.Chains(ctx, repo)
		if check(t, err); owns != want || (chains["chain"].Tip == "bot") != want {
			t.Errorf("in %s the branch is the agent's own: %v, and the chains are %v", repo, owns, chains)
		}
	}
}
