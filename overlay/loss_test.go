package overlay

import (
	"testing"

	"example.com/git-escrow/internal/ledger"
)

func TestUnpushedWorkIsNotDroppedUnasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git switch -qc draft; echo 1 > a; git add a; git commit -qm Draft; git switch -q main; git branch merged; echo 2 >> README.md; git stash -q")
	w.expect(w.run("git branch -qD draft"), ledger.Held, "unpushed-work .git/refs/heads/draft")
	w.expect(w.run("git branch -qf draft main"), ledger.Held, "unpushed-work .git/refs/heads/draft")
	w.expect(w.run("git stash drop -q"), ledger.Held, "unpushed-work .git/stashes")
	w.prints("git log -1 --format=%s draft; git stash list | wc -l", "Draft\n1")

	w.expect(w.run("git branch -qd merged; git branch -m draft renamed"), ledger.Released)
	w.expect(w.run("git switch -q renamed; git commit -q --amend -m Reworded"), ledger.Released)
}
