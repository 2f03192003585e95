package overlay

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/pool"
)

// Held, denied and interrupted work stays until a person discards it, the
// user's edits are never overwritten, and a discard leaves no trace.
func TestNothingIsLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, c := range []struct{ task, user, path string }{
		{"echo task > README.md", "echo user > README.md", "README.md"},
		{"echo task > README.md", "echo user > saved; mv saved README.md", "README.md"},
		{"echo task > README.md", "cp -p README.md ../r; sed s/lantern/LANTERN/ ../r > README.md; touch -r ../r README.md", "README.md"},
		{"echo task > README.md", "rm README.md", "README.md"},
		{"rm README.md", "echo user >> README.md", "README.md"},
		{"rm -r src", "echo user >> src/index.js", "src/index.js"},
		{"rm -r src; echo task > src", "echo user > src/new.js", "src"},
		{"echo task > new.log", "echo user > new.log", "new.log"},
		{"git commit -q --allow-empty -m Task", "git commit -q --allow-empty -m User", ".git/refs/heads/main"},
		{"git switch -q --detach; git commit -q --allow-empty -m Task", "git switch -qc mine", ".git/HEAD"},
		{"git switch -qc topic; echo 1 > a; git add a; git commit -qm Task; echo 2 > a", "git switch -qc other", "a"},
	} {
		r := w.start().do(c.task)
		w.sh(c.user)
		users := w.state(w.root)
		record := w.expect(r.end(), ledger.Held, "edit-conflict "+c.path)
		_, err := w.approve(record)
		w.refuses(err, c.path, "--except")
		if w.equals(users); !pool.Unfinished(w.b.Home(), record.Task) {
			t.Fatalf("%s: the task's work is gone", c.task)
		}
		check(t, w.b.Discard(t.Context(), record.ID, "dev", ""))
		if w.equals(users); pool.Unfinished(w.b.Home(), record.Task) {
			t.Fatalf("%s: the discard left the overlay", c.task)
		}
		w.sh("git switch -q main; git reset -q --hard; git clean -qfdx")
	}

	// A task that was killed goes on where it was, and sees what the user did meanwhile.
	r := w.start().do("echo one > notes.txt; rm -r tools; mkdir tools; git commit -q --allow-empty -m One")
	r.space.Close()
	w.sh("echo user >> README.md; echo user > tools/mine; git tag mine")
	w.expect(w.resume(r.task.ID).do("echo two >> notes.txt; echo task >> README.md; echo kept > tools/kept").end(), ledger.Held, "privileged-file tools/release.sh")
	w.land(w.resume(r.task.ID).do("git checkout -q tools").end())
	w.prints("cat notes.txt; tail -2 README.md; ls tools; git tag; git log -1 --format=%s", "one\ntwo\nuser\ntask\nkept\nmine\nrelease.sh\nmine\nOne")

	pool.Sweep(t.Context(), w.b.Home(), false)
	if left := must(os.ReadDir(filepath.Join(w.b.Home().State, "files", "trash")))(t); len(left) > 0 {
		t.Errorf("the sweep left %v", left)
	}
}

func TestTwoEditsOfATextAreMergedOnApproval(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("seq 9 | tee tracked dirty untracked later; git add tracked dirty later; git commit -qm Lines; echo 10 >> dirty")
	r := w.start().do("sed -i s/^1$/task/ tracked dirty untracked later; chmod +x later")
	w.sh("sed -i s/^8$/user/ tracked dirty untracked")
	record := w.expect(r.end(), ledger.Held, "edit-conflict dirty", "edit-conflict tracked", "edit-conflict untracked")
	w.sh("sed -i s/^8$/user/ later")
	w.land(record)
	w.prints("grep -c '[a-z]' tracked dirty untracked later; test -x later; tail -1 dirty", "tracked:2\ndirty:2\nuntracked:2\nlater:2\n10")
}

func TestWhatTheUserDoesMeanwhileIsNoConflict(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start().do("touch README.md package.json; git status; rm -r src; echo same > same")
	w.sh("echo 1 >> README.md; git commit -qam One; echo user > src/mine; echo same > same; git branch mine; echo 2 >> package.json; git stash -q")
	w.expect(r.end(), ledger.Released)
	w.prints("git status --porcelain; git branch --list mine; git stash list | wc -l", "D src/index.js\n?? same\n?? src/mine\n  mine\n1")

	r = w.start()
	w.sh("git commit -q --allow-empty -m User")
	w.expect(r.do("echo task > loose").end(), ledger.Released)
	w.prints("git log -1 --format=%s; cat loose", "User\ntask")
}

func TestAnEditAtTheLastMomentIsKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run("echo task > README.md; echo task > new; rm -r src; git commit -qam Task; exit 9")
	s := must(w.door.openStage(t.Context(), r))(t)
	defer s.close()
	for _, user := range []string{"echo user >> README.md", "echo user > new", "echo user > src/mine", "git commit -q --allow-empty -m User"} {
		p := must(w.door.plan(t.Context(), s, false))(t)
		w.sh(user)
		users := w.state(w.root)
		w.refuses(w.door.apply(t.Context(), p, r.ID), "has just been changed")
		w.equals(users)
		w.sh("git reset -q --hard; git clean -qfd")
	}
}

func TestSeveralTasksOnOneCheckout(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	one := w.start().do("mkdir new; echo 1 > new/one; git add new; echo 1 >> README.md; git stash -q -- README.md")
	two := w.start().do("test ! -e new; mkdir new; echo 2 > new/two; git add new; echo 2 >> README.md; git stash -q -- README.md")
	three := w.start().do("git switch -qc three; echo 3 > three; git add three; git commit -qm Three; echo 3 > loose; git rm -q README.md; echo 3 > three.log; exit 9")
	w.expect(one.end(), ledger.Released)
	w.expect(two.end(), ledger.Released)
	w.prints("git status --porcelain; git stash list | wc -l; git commit -qm Both", "A  new/one\nA  new/two\n2")

	r := w.expect(three.end(), ledger.Held, "command-failed")
	_, err := w.door.Amend(t.Context(), r, Amendment{Branch: "main"})
	w.refuses(err, "exists already")
	w.land(must(w.door.Amend(t.Context(), r, Amendment{Branch: "three"}))(t))
	w.prints("git status -sb --ignored; git log --format=%s three~; git diff --name-status three~ three", "## main...origin/main [ahead 1]\nThree\nStart\nD\tREADME.md\nA\tloose")
}

func TestExceptLeavesPathsOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run(editRelease + "mkdir -p new/in; echo x > new/in/a; echo x > b; git add -A")
	_, err := w.door.Amend(t.Context(), r, Amendment{Except: []string{"nowhere"}})
	w.refuses(err, `does not change "nowhere"`)
	w.expect(must(w.door.Amend(t.Context(), r, Amendment{Except: []string{".github", "new/in/a"}}))(t), ledger.Released)
	w.prints("git status --porcelain; test ! -e new", "A  b")
	w.expect(must(w.b.Ledger().Record(t.Context(), r.ID))(t), ledger.Stale, heldRelease)
}

func TestToBranchKeepsTheFindingsAndTheUsersLineEnds(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git config core.autocrlf input")
	r := w.run(editRelease + `printf 'a\r\n' > dos.txt`)
	w.land(w.expect(must(w.door.Amend(t.Context(), r, Amendment{Branch: "review"}))(t), ledger.Held, heldRelease))
	w.prints("git status --porcelain; git cat-file -s review:dos.txt; git diff --name-only main review", "2\n.github/workflows/release.yml\ndos.txt")
}

func TestARunningTaskIsNeitherAppliedNorDropped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := w.run("echo one > notes; exit 9")
	r := w.resume(first.Task).do("echo more > other")
	_, err := w.approve(first)
	w.refuses(err, "is running")
	w.refuses(pool.Discard(w.b.Home(), first.Task), "is running")

	// The resumed run is killed. The earlier hold lands, and the later work stays.
	r.space.Close()
	w.land(first)
	w.expect(w.resume(first.Task).do("true").end(), ledger.Released)
	w.prints("cat notes other", "one\nmore")

	first = w.run("echo x > regret; exit 9")
	if again := w.resume(first.Task).do("rm regret").end(); again != nil {
		t.Fatalf("proposed %v", again)
	}
	w.expect(must(w.b.Ledger().Record(t.Context(), first.ID))(t), ledger.Discarded, "command-failed")
}

// A commit of an index that is older than HEAD takes back what came between.
func TestAResumedTaskDoesNotRevertTheUsersCommit(t *testing.T) {
	t.Parallel()
	const (
		users  = "echo user >> README.md; git commit -qam User"
		commit = "git add a; git commit -qm Task; test \"$(git show --format= --name-only)\" = a"
	)
	w := newWorld(t)
	r := w.run("echo x > a; git update-index --force-write-index; exit 9")
	w.sh(users)
	w.expect(w.resume(r.Task).do(commit).end(), ledger.Released)
	w.prints("git status --porcelain; git log --format=%s", "Task\nUser\nStart")

	// With an index of its own, it goes on from the commit that it had.
	w.sh("git branch deep/er; git branch old; git pack-refs --all")
	for _, c := range []struct{ task, user, conflict string }{
		{"git switch -q deep/er; git add a", "git switch -q deep/er; " + users + "; git switch -q main", ".git/refs/heads/deep/er"},
		{"git branch -qD old; git add a", users, ".git/refs/heads/main"},
		{"git add a", users, ".git/refs/heads/main"},
	} {
		r := w.run("echo y >> a; " + c.task + "; exit 9")
		w.sh(c.user)
		w.expect(w.resume(r.Task).do(commit).end(), ledger.Held, "edit-conflict "+c.conflict)
	}
}

func TestTasksOnDifferentBranchesDoNotConflict(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const work = "git switch -qc $n; mkdir $n; echo $n | tee $n/file >> README.md; git rm -rq src; git add -A; git commit -qm $n; echo $n > $n.txt"
	one, two := w.start().do("n=one; "+work), w.start().do("n=two; "+work)
	w.expect(one.end(), ledger.Released)
	w.expect(two.end(), ledger.Released)
	w.said("the task's branch is two")
	w.prints("git status -sb; test ! -e two; tail -1 README.md; git show two:two/file; git switch -q -; git branch --show-current", "## one\n?? one.txt\n?? two.txt\none\ntwo\nmain")

	// Nor does a task whose branch the user has left.
	r := w.start().do("echo task >> README.md; git commit -qam Task")
	w.sh("git switch -q two")
	w.expect(r.end(), ledger.Released)
	w.prints("git status -sb -uno; tail -1 README.md; git log -1 --format=%s main", "## two\ntwo\nTask")
}

// Each has pulled what the one before it pushed, and they end in any order.
func TestTasksThatBuildOnEachOtherAllLand(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var runs []*run
	for range 3 {
		runs = append(runs, w.start())
	}
	for i, r := range runs {
		r.do(fmt.Sprintf("git pull -q --rebase; echo %d | tee %[1]d >> README.md; git add -A; git commit -qm %[1]d; git push -q", i))
	}
	for _, i := range []int{0, 2, 1} {
		w.land(runs[i].end())
	}
	w.prints("git status -sb; git log --format=%s; tail -3 README.md", "## main...origin/main\n2\n1\n0\nStart\n0\n1\n2")
}

func TestCommitsOnBothSidesAreJoined(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("seq 9 > lines; git add lines; git commit -qm Lines; git push -q")
	r := w.start().do("sed -i s/1/task/ lines; git commit -qam One --author 'Agent <agent@example.com>'; echo x > new; git add new; git commit -qm Two; echo loose >> new")
	w.sh("sed -i s/9/user/ lines; git commit -qam Mine")
	record := w.expect(r.end(), ledger.Held, "edit-conflict .git/refs/heads/main", "edit-conflict lines")
	if names := must(w.door.Diverged(t.Context(), record))(t); !slices.Equal(names, []string{"main"}) {
		t.Errorf("the diverged branches are %q", names)
	}
	w.land(must(w.door.Amend(t.Context(), record, Amendment{Join: true}))(t))
	w.prints("git log -3 --format='%s %an'; git status --porcelain; git grep -c '[a-z]' HEAD lines", "Two Dev\nOne Agent\nMine Dev\n M new\nHEAD:lines:2")

	// What the task has pushed is not rewritten.
	w.sh("git commit -qam Loose; git push -q")
	r = w.start().do("echo x > pushed; git add pushed; git commit -qm Pushed; git push -q")
	w.sh("echo y > mine; git add mine; git commit -qm Mine")
	w.land(must(w.door.Amend(t.Context(), r.end(), Amendment{Join: true}))(t))
	w.prints("git status -sb; git log -1 --format=%s HEAD^2", "## main...origin/main [ahead 2]\nPushed")
}

func TestOverlappingEditsCanBeFinishedWithMarkers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`printf 'a\0' > image.dat; git add image.dat; git commit -qm Image`)
	r := w.start().do(`echo task > README.md; printf 'b\0' > image.dat; echo x > new; git add -A; git commit -qm Task`)
	w.sh(`echo user > README.md; git commit -qam Mine; echo dirty >> README.md; printf 'c\0' > image.dat`)
	record := r.end()
	if patch := w.shown(record); !strings.Contains(patch, "+task") || !strings.Contains(patch, "(yours)/README.md") || !strings.Contains(patch, "+dirty") {
		t.Errorf("it does not show both sides:\n%s", patch)
	}
	_, err := w.door.Amend(t.Context(), record, Amendment{Join: true})
	w.refuses(err, "README.md", "--markers")
	w.land(must(w.door.Amend(t.Context(), record, Amendment{Markers: true}))(t))
	w.prints("cat README.md new; head -qc1 image.dat image.dat.task-*; git log -1 --format=%s; git reflog | grep -c 'commit: Task'",
		"<<<<<<< yours\nuser\ndirty\n=======\ntask\n>>>>>>> task\nx\ncbMine\n1")
}
