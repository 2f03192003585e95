package overlay

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	diff "github.com/google/go-cmp/cmp"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/pool"
)

var seeds = flag.Int("seeds", 3, "how many random tasks to compare with a plain copy")

// operations may fail, as long as they fail in the plain copy too.
var operations = []string{
	"mkdir -p $(dirname P); echo N > P", "mkdir -p $(dirname P); echo N > P", "echo N >> P", "echo N >> P", ": > P",
	"rm -rf P", "rm -rf P; mkdir -p P", "rm -rf P; echo N > P", "rm -rf P; ln -s absent-N.link P",
	"test -f P && chmod 755 P", "test -f P && chmod 640 P", "test -d P && chmod 750 P",
	"test -f P && mv P Q", "test -e Q || git mv P Q", "test -f P && cp P Q",
	"git add P", "git add -A", "git add -f P", "git add -N P", "git rm -rq --cached P", "git rm -rqf P",
	"git commit -qm cN", "git add -A; git commit -qm cN", "git commit -q --amend -m cN", "git reset -q HEAD~", "git reset -q --hard", "git checkout -q -- P",
	"git switch -qc B", "git switch -q B", "git switch -q --detach", "git branch -qD B", "git branch -qf B", "git branch -m B", "git branch -qu origin/main",
	"git tag -f tB", "git tag -fam N tB", "git tag -d tB", "git merge -q B || git merge --abort", "git rebase -q B || git rebase --abort",
	"git stash -qm N", "git stash -qum N", "git stash pop -q", "git stash drop -q", "git clean -qfdx", "git pack-refs --all", "git gc -q",
}

func randomScript(random *rand.Rand, length int) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	name := func() string {
		return pick("a", "b", "a/c", "a/d", "b/c", "a/c/e", "README.md", "src", "src/index.js", "x.log", "a/y.log", "node_modules/m")
	}
	var script strings.Builder
	for range length {
		filled := strings.NewReplacer("-N", "-N", "HEAD", "HEAD", "P", name(), "Q", name(), "B", pick("main", "one", "two", "two/sub"), "N", fmt.Sprint(random.IntN(1000)))
		operation := filled.Replace(pick(operations...))
		if strings.Contains(operation, "git ") {
			// Otherwise the clock decides whether git rewrites a file whose mode alone has changed.
			operation = "git update-index -q --refresh || true; " + operation
		}
		fmt.Fprintf(&script, "(%s) >/dev/null 2>&1 || true\n", operation)
	}
	return script.String()
}

func TestRandomWorkEqualsAPlainCopy(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, w := rand.New(rand.NewPCG(seed, 1)), newWorld(t)
			users, tasks := randomScript(random, 20), randomScript(random, 30)
			defer func() {
				if t.Failed() {
					t.Logf("the user:\n%s\nthe task:\n%s", users, tasks)
				}
			}()
			w.sh(users)
			w.sameAsPlain(tasks)
		})
	}
}

// Whatever the user does meanwhile, and whatever the task before it did, a task
// ends with what the same work makes of a private copy.
func TestRandomWorkOutsideChangesNothingInside(t *testing.T) {
	t.Parallel()
	const look = `(find . -path ./.git -prune -o -printf '%p %y %m %l\n' | sort; find . -path ./.git -prune -o -type f -print | sort | xargs cksum
		git status --porcelain --branch; git ls-files --stage; git for-each-ref; git stash list; git fsck --no-dangling) > `
	for seed := range uint64(*seeds) / 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, w := rand.New(rand.NewPCG(seed, 2)), newWorld(t)
			for round := range 2 {
				users, tasks := randomScript(random, 20)+"git gc -q --prune=now", randomScript(random, 20)
				twin := fmt.Sprintf("%s/twin-%d", w.dir, round)
				w.sh("cp -a . " + twin)
				w.shIn(twin, tasks+look+"../want 2>&1")
				r, busy := w.start(), exec.Command("sh", "-c", users)
				busy.Dir, busy.Env = w.root, environment()
				check(t, busy.Start())
				r.do(tasks + look + w.origin.Dir + "/got 2>&1; exit 9")
				_ = busy.Wait() // its operations may fail too
				before := w.state(w.root)
				r.end()
				if d := diff.Diff(w.sh("cat ../want"), w.sh("cat "+w.origin.Dir+"/got")); d != "" {
					t.Fatalf("the user:\n%s\nthe task:\n%s\nits view differs (-want +got):\n%s", users, tasks, d)
				}
				w.equals(before)
				check(t, pool.Discard(w.b.Home(), r.task.ID))
			}
		})
	}
}

// A copy that is made while git switches branches is of one of them.
func TestACopyIsOfOneMoment(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git switch -qc other; " + manyFiles(100, "lib") + "; git rm -rq src; git add -A; git commit -qm Other")
	busy := exec.Command("sh", "-c", "while test ! -e ../done; do git switch -q main; sleep 0.02; git switch -q other; sleep 0.02; done")
	busy.Dir, busy.Env = w.root, environment()
	check(t, busy.Start())
	defer func() { w.sh("touch ../done"); _ = busy.Wait() }()
	for range 8 {
		w.run(`test -z "$(git --no-optional-locks status --porcelain)"`)
	}
}

func manyFiles(n int, dir string) string {
	return fmt.Sprintf("for d in $(seq %d); do mkdir -p %[2]s/$d; for f in $(seq 20); do echo $d $f > %[2]s/$d/$f.js; done; done", n/20, dir)
}

// BenchmarkInstall times all that follows a task that wrote many ignored files,
// as a ratio to copying those files.
func BenchmarkInstall(b *testing.B) {
	w := newWorld(b)
	for b.Loop() {
		b.StopTimer()
		w.sh("rm -rf node_modules ../copy")
		r := w.start().do(manyFiles(30_000, "node_modules"))
		began := time.Now()
		b.StartTimer()
		w.expect(r.end(), ledger.Released)
		b.StopTimer()
		applied := time.Since(began)
		w.sh("cp -a node_modules ../copy; sync -f ../copy")
		b.ReportMetric(applied.Seconds()/(time.Since(began)-applied).Seconds(), "x-cp")
		b.StartTimer()
	}
}
