package overlay

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
)

// noLineage is the lineage of a task that reads nothing, and may not see the file "hidden".
type noLineage struct{}

func (noLineage) Label(context.Context) error    { return nil }
func (noLineage) Known() *secrets.Known          { return nil }
func (noLineage) TakesStandIns(string) bool      { return false }
func (noLineage) Hides(name string) bool         { return name == "hidden" }
func (noLineage) Arriving(context.Context) error { return nil }

func (noLineage) Replace(_ context.Context, _, _ string, swap func() error) error { return swap() }

type liveRun struct {
	*run
	live *Live
}

func (w *world) startLive() *liveRun {
	r := w.start(inPlace)
	live := r.space.GoLive(w.t.Context(), approvers.LocalAgent(), r.runInside, noLineage{})
	w.t.Cleanup(live.Stop)
	return &liveRun{r, live}
}

// shows waits until a script of the user's prints something.
func (l *liveRun) shows(script, want string) {
	l.t.Helper()
	l.await(func() (string, bool) {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir, cmd.Env = l.root, append(environment(), "GIT_OPTIONAL_LOCKS=0")
		out, _ := cmd.CombinedOutput()
		return script + " prints " + string(out), strings.TrimSpace(string(out)) == want
	})
}

func (l *liveRun) await(look func() (string, bool)) {
	l.t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if seen, ok := look(); ok {
			return
		} else if time.Now().After(deadline) {
			l.t.Fatalf("%s\nescrow said:\n%s", seen, l.notes)
		}
	}
}

// sees waits inside the task for a condition.
func (l *liveRun) sees(condition string) {
	l.t.Helper()
	l.do("for _ in $(seq 400); do ! test -e " + SignalsInside + "/busy && " + condition + " && exit; sleep 0.05; done; git status; exit 1")
}

// waits returns the record that waits, once it has these findings.
func (l *liveRun) waits(findings ...string) (held *ledger.Record) {
	l.t.Helper()
	l.await(func() (string, bool) {
		var found []string
		for _, held = range must(l.b.Ledger().Records(l.t.Context(), ledger.Filter{Task: l.task.ID, States: []ledger.State{ledger.Held}}))(l.t) {
			for _, f := range held.Findings {
				found = append(found, f.Rule+" "+string(f.Path))
			}
		}
		slices.Sort(found)
		return "what waits has " + strings.Join(found, ", "), slices.Equal(slices.Compact(found), findings)
	})
	return held
}

func (l *liveRun) finish() *ledger.Record {
	l.t.Helper()
	l.live.Stop()
	check(l.t, l.live.Flush(l.t.Context()))
	return l.end()
}

func TestLiveChangesFlowBothWays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("seq 9 > lines; git add lines; git commit -qm Lines; git branch other HEAD~")
	before := w.state(w.root)
	l := w.startLive()
	l.do("mkdir -p new/deep; echo task > new/deep/file; rm -r src; sed -i s/1/task/ lines")
	l.shows("cat new/deep/file; head -1 lines; ls src 2>/dev/null", "task\ntask")
	point := must(w.b.Ledger().Records(t.Context(), ledger.Filter{Task: l.task.ID, Newest: true, Limit: 1}))(t)[0]
	l.do("git switch -qc topic; git add -A; git commit -qm Task; mkdir -p node_modules/m; echo 1 > node_modules/m/index.js")
	l.shows("git status -sb; git log -1 --format=%s; cat node_modules/m/index.js", "## topic\nTask\n1")

	w.sh("echo x > hidden; echo hidden >> .git/info/exclude; git switch -q other; git commit -q --allow-empty -m Mine; git gc -q --prune=now")
	l.sees(`test "$(git log -1 --format=%s)" = Mine`)
	l.do(`test "$(git status -sb)" = "## other"; test ! -e lines; test ! -e hidden; test -e src; git fsck --no-dangling`)
	w.sh("git switch -q topic; git branch -qf other other~; rm hidden")
	l.sees(`test "$(git status -sb)" = "## topic" && grep -q task lines`)
	if r := l.finish(); r != nil {
		t.Errorf("%s is left at the end, with %v", r.Short(), r.Findings)
	}

	must(w.door.Undo(t.Context(), l.task.ID, point.ID, "dev"))(t)
	w.prints("git branch --show-current; test ! -e node_modules; head -1 lines", "main\ntask")
	must(w.door.Undo(t.Context(), l.task.ID, "", "dev"))(t)
	w.equals(before)
	w.run("test ! -e new; test -z \"$(git status --porcelain)\"") // the next task gets nothing of it
}

func TestObjectsThatAKilledRunLinkedAreLinkedAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	l := w.startLive()
	// The record lacks these folders, and an object that is half copied.
	w.sh(`id=$(echo mine | git hash-object --stdin); rest=${id#??}; cd ` + l.space.dir + `/objects/*
		mkdir -p $(printf '%02x ' $(seq 0 255)); echo half > ${id%$rest}/$rest`)
	w.sh("echo mine > mine; git add mine; git commit -qm Mine")
	l.sees(`test "$(git show HEAD:mine)" = mine`)
}

func TestNothingFlowsDuringTheUsersRebase(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(twoLinesThatConflict)
	l := w.startLive()
	w.sh("git rebase main topic || true")
	l.sees("grep -q 'middle of a git rebase' " + SignalsInside + "/notice")
	l.do("echo a > a")
	w.sh("test ! -e a; git rebase --abort")
	l.shows("cat a", "a")
}

func TestALiveTasksRiskyPathWaitsByItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	l := w.startLive()
	l.do("echo one > .envrc; echo a > a")
	l.waits("startup-code .envrc")
	l.do("git add -f .envrc; git commit -qm Risky; echo b > b")
	l.shows("cat a b; ls .envrc 2>/dev/null; git log --format=%s", "a\nb\nStart")
	l.await(func() (string, bool) {
		held := l.waits("startup-code .envrc")
		return "the commit does not wait", strings.Contains(must(w.b.Preview(t.Context(), held))(t).Text, "branch main")
	})
	w.land(l.waits("startup-code .envrc"))
	l.do("echo c > c; git add c; git commit -qm Harmless")
	l.shows("cat .envrc; git log --format=%s", "one\nHarmless\nRisky\nStart")

	l.do("echo two > .envrc; git commit -qam Again")
	l.await(func() (string, bool) {
		return "the commit does not wait", strings.Contains(must(w.b.Preview(t.Context(), l.waits("startup-code .envrc")))(t).Text, "branch main")
	})
	check(t, w.b.Discard(t.Context(), l.waits("startup-code .envrc").ID, "dev", "no"))
	l.sees("grep -q one .envrc && git diff --quiet HEAD && grep -q discarded " + SignalsInside + "/notice")
	l.do("echo three > .envrc; echo d > d")
	w.expect(l.finish(), ledger.Held, "startup-code .envrc")
	w.prints("cat .envrc d", "one\nd")
}

func TestALiveChangeIsJudgedAgainstTheTasksStart(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkdir many; for i in $(seq 10 69); do echo $i > many/$i; done; git add many; git commit -qm Many")
	l := w.startLive()
	l.do("rm many/[1-3]?; echo tool.bin >> .gitignore")
	l.shows("ls many | wc -l", "30")
	l.do("rm many/[4-6]?; echo x > a")
	l.waits("mass-deletion many/10")
	l.shows("ls many | wc -l; cat a", "30\nx")
	l.do(`printf '\177ELF\2\1\1\0\0\0\0\0\0\0\0\0\2\0\76\0' > tool.bin; chmod +x tool.bin`)
	l.waits("mass-deletion many/10", "opaque-binary tool.bin")
}

func TestLiveEditsOfOneFileAreMergedOrBothKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("seq 9 > lines; git add lines; git commit -qm Lines")
	l := w.startLive()
	// A file that is open for writing stays where it is, so both sides get their turn.
	both := func(task, user string) {
		writer := exec.Command("sh", "-c", "exec 3>>lines; echo; read _")
		writer.Dir = w.root
		done, started := must(writer.StdinPipe())(t), must(writer.StdoutPipe())(t)
		check(t, writer.Start())
		must(started.Read(make([]byte, 1)))(t)
		w.sh("sed " + user + " lines > ../edited; cat ../edited > lines")
		l.do("! grep -q " + strings.Split(user, "/")[2] + " lines; sed -i " + task + " lines")
		_, _ = done.Close(), writer.Wait()
	}
	both("s/1/task/", "s/9/user/")
	l.sees("grep -q user lines && grep -q task lines")
	l.shows("grep -c '[a-z]' lines", "2")
	both("s/5/tasks/", "s/5/mine/")
	l.waits("edit-conflict lines")
	l.do("grep -q tasks lines; grep -q 'do not merge' " + SignalsInside + "/notice")
	w.prints("grep -c 'mine\\|tasks' lines", "1")
	w.sh("sed -i s/mine/5/ lines")
	l.shows("grep -c tasks lines", "1")
	l.waits()
}
