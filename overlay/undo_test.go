package overlay

import (
	"os"
	"testing"
)

func TestUndoTakesBackWhatItCanAndNamesTheRest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("seq 9 | tee apart overlap > plain; git add -A; git commit -qm Lines")
	r := w.run("sed -i s/1/task/ apart overlap plain; mkdir -p new/sub; echo x | tee new/a new/b > new/sub/c; rm src/index.js; git switch -qc topic")
	w.sh("sed -i s/9/user/ apart; sed -i s/task/user/ overlap; echo user >> new/a; echo user > src/index.js")
	must(w.door.Undo(t.Context(), r.Task, "", "dev"))(t)
	w.said("taken out: apart", "NAME.before-"+r.Task[:8]+": overlap, src/index.js", "and stay: new/a")
	w.prints("git branch; grep -h '[a-z]' apart overlap plain src/index.js; find new -type f; git show :overlap | cmp - overlap.before-*", "* main\nuser\nuser\nuser\nnew/a")
	_, err := w.door.Undo(t.Context(), r.Task, "", "dev")
	w.refuses(err, "no applied file changes")
}

func TestUndoKeepsTheBranchThatTheUserHasBuiltOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run("git switch -qc topic; git tag v1; echo task >> README.md; git commit -qam Task")
	w.sh("echo user > mine; git add mine; git commit -qm Mine")
	// Without the stage, as after gc, the receipt is enough.
	check(t, os.RemoveAll(must(w.b.Stages().Dir(t.Context(), r.Stage))(t)))
	must(w.door.Undo(t.Context(), r.Task, "", "dev"))(t)
	w.said("and stay: .git/refs/heads/topic")
	w.prints("git status -sb; git tag; git log --format=%s; git diff main --name-only", "## topic\n M README.md\nMine\nTask\nStart\nmine")
}
