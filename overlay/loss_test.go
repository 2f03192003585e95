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

func TestTheOnlyCopyOfTheUsersWorkIsNotDestroyedUnasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`echo mine >> README.md; echo draft > draft.txt; echo staged > staged.txt; git add staged.txt; printf 'A=1\nB=2\n' > .env
		echo x > build.log; mkdir -p node_modules/m; echo x > node_modules/m/index.js`)
	for script, paths := range map[string][]string{
		"git reset -q --hard; git clean -qfdx":             {"README.md", "draft.txt", "staged.txt", ".env"},
		"git checkout README.md; : > draft.txt":            {"README.md", "draft.txt"},
		"git reset -q --hard; echo task >> README.md":      {"README.md", "staged.txt"},
		"git stash -qu; git stash drop -q; echo C= > .env": {"README.md", "draft.txt", "staged.txt", ".env"},
	} {
		var findings []string
		for _, name := range paths {
			findings = append(findings, "uncommitted-work "+name)
		}
		w.expect(w.run(script), ledger.Held, findings...)
	}
	for _, script := range []string{
		"sed -i s/mine/ours/ README.md; echo other > draft.txt; echo A=3 > .env; rm -r build.log node_modules",
		"git stash -qu",
		"mv draft.txt final.txt; rm staged.txt",
		"git switch -qc topic; echo more | tee -a draft.txt >> README.md; git add -A; git commit -qm All; git switch -q main",
	} {
		r := w.expect(w.run(script), ledger.Released)
		must(w.door.Undo(t.Context(), r.Task, "", "dev"))(t)
	}

	// What a task wrote is not the user's, unless it wrote it into a file of theirs.
	w.expect(w.run("echo task > own.txt; echo task >> draft.txt"), ledger.Released)
	w.expect(w.run("rm own.txt draft.txt"), ledger.Held, "uncommitted-work draft.txt")
	w.expect(w.run("mv draft.txt moved.txt"), ledger.Released)
	w.expect(w.run("rm moved.txt"), ledger.Held, "uncommitted-work moved.txt")
}
