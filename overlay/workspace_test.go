package overlay

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/scratch"
)

func TestATasksViewIsSteady(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`git switch -qc private; echo x > src/private.js; git add -A; git commit -qm Private; git switch -qc topic main; git gc -q
		git commit -q --allow-empty -m Loose; git switch -q main; mkdir -p node_modules/m; echo 1 > node_modules/m/index.js; touch -d yesterday .git/index.lock`)
	const look = `(find . -path ./.git -prune -o -type f -print | sort | xargs cat; git for-each-ref; git log --all -p; git status -sb)`
	r := w.start().do(look + " > ~/before; perl -e 'rename qw(src lib) or die; rename qw(lib src) or die'")
	w.sh(`rm .git/index.lock; git switch -q private; git branch -qD topic; git reflog expire --expire=now --all; git gc -q --prune=now
		echo saved > new; mv new README.md; echo 2 >> node_modules/m/index.js`)
	record := r.do(look + " | cmp - ~/before; git switch -qc own; echo x > own; exit 9").end()
	w.resume(record.Task).do("test ! -e src/private.js; git add -A; git commit -qm Own; test $(git show --format= --name-only) = own; git fsck --no-dangling")
	w.said("goes on from the one that it had")
}

func TestNothingOfATaskReachesTheNext(t *testing.T) {
	t.Parallel()
	const (
		look = `(find . -path ./.git/objects -prune -o -printf '%p %y %m %l\n' | sort; find . -path ./.git/objects -prune -o -name index -o -type f -print | sort | xargs cat
			git ls-files -s; git cat-file --batch-all-objects --batch-check; ls -A ~ /tmp ..) | cksum`
		plant = `cp -p README.md /tmp/r; sed s/lantern/LANTERN/ /tmp/r > README.md; touch -r /tmp/r README.md; mv src s; mv tools src; mv s tools
			echo x | tee .git/hooks/pre-commit ~/left ../left > node_modules/m/deep/index.js; git config x.y z; git commit -qam Planted; ln -s /tmp new; mkfifo pipe
			chmod 0 .github/workflows; rm -r .git/info; ln -s /tmp .git/info`
	)
	w := newWorld(t)
	w.sh("mkdir -p node_modules/m/deep; echo 1 > node_modules/m/deep/index.js")
	seen := func() string {
		r := w.start().do(look + " > " + w.origin.Dir + "/seen")
		r.end()
		return w.sh("cat " + w.origin.Dir + "/seen")
	}
	fresh := seen()
	for _, killed := range []bool{false, true} {
		r := w.start().do(plant + "; exit 9")
		if killed {
			r.space.Close()
		} else {
			r.end()
		}
		if check(t, pool.Discard(w.b.Home(), r.task.ID)); seen() != fresh {
			t.Errorf("killed: %v: the next task sees something else than the first did", killed)
		}
	}
	if idle := must(filepath.Glob(pool.IdleDir(w.b.Home()) + "/*/*"))(t); len(idle) != 1 {
		t.Errorf("the tasks did not share one workspace: %q", idle)
	}
	if swept := pool.Sweep(t.Context(), w.b.Home(), false); swept != (pool.Swept{Workspaces: 1, Scratch: 2}) || seen() != fresh {
		t.Errorf("gc removed %+v", swept)
	}
}

func TestNoWriteReachesTheUsersFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git gc -q; git commit -q --allow-empty -m Loose; mkdir -p .git/lfs/objects/aa/bb; echo large > .git/lfs/objects/aa/bb/aabb")
	const look = "find . -type f ! -name escrow-id -printf '%p %m %s\\n' | sort | cksum; git fsck; cat .git/lfs/objects/*/*/*"
	before := w.sh(look)
	w.start().do(`grep large .git/lfs/objects/aa/bb/aabb; test $(find $(cat .git/objects/info/alternates) -type f | wc -l) -gt 2
		for f in $(find -L . /run/escrow/objects -type f); do (chmod 666 $f; echo x >> $f; ln $f ~/link; echo x >> ~/link; rm ~/link) 2>/dev/null || true; done`)
	w.prints(look, before)
}

func TestTheIndexKnowsTheCopies(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2", "4"} {
		w := newWorld(t)
		// diff-files goes by the stamps alone.
		w.sh("touch -d yesterday $(git ls-files); git update-index -q --refresh; git update-index --index-version " + version + "; echo x >> README.md; sleep 0.05")
		w.run(`test "$(git diff-files --name-only)" = README.md`)
		w.sh("cp -p package.json ../p; tr a-z A-Z < ../p > package.json; touch -r ../p package.json")
		w.run(`test "$(git diff --name-only | xargs)" = "README.md package.json"`)
	}
}

func TestWhatIsWrittenOutsideTheCheckoutIsKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkdir ../taken; echo user > ../taken/file")
	r := w.run(`echo report | tee ~/report.md /var/tmp/fix.patch /var/tmp/junk > ../report.txt; mkdir -p ~/.cache/x ../taken; echo task | tee ~/.cache/x/y > ../taken/new
		git clone -q . ../clone; echo planted > ../clone/.git/hooks/pre-commit`)
	w.said("~/report.md", "/var/tmp/fix.patch")
	if strings.Contains(w.notes, "junk") || strings.Contains(w.notes, "cache") {
		t.Errorf("it names what is no work:\n%s", w.notes)
	}
	w.expect(r, ledger.Held, "beside-checkout ../clone", "beside-checkout ../report.txt", "beside-checkout ../taken", "edit-conflict ../taken")
	r = w.resume(r.Task).do("grep report ~/report.md; rm -r ../taken").end()
	w.land(r)
	w.prints("cat ../report.txt; ls ../taken; git -C ../clone status --porcelain; test ! -e ../clone/.git/hooks/pre-commit", "report\nfile")
	kept := filepath.Join(scratch.Root(w.b.Home()), r.Task, "home/dev/report.md")
	must(os.Stat(kept))(t)
	pool.Sweep(t.Context(), w.b.Home(), false)
	if _, err := os.Stat(kept); err == nil {
		t.Error("gc left the task's home")
	}
}

func TestAMovedCheckoutKeepsItsWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	applied := w.run("echo x > applied")
	held, resumed := w.run("echo x > held; git add held; git commit -qm Held; exit 9"), w.run("echo x > resumed; exit 9")
	// Another checkout takes the old place.
	old := w.root
	w.root += "-renamed"
	w.shIn(w.dir, "mv "+old+" "+w.root+"; git clone -q "+w.origin.Dir+" "+old)
	w.expect(w.resume(resumed.Task).do("echo y >> resumed").end(), ledger.Released)
	w.land(held)
	must(w.door.Undo(t.Context(), applied.Task, "", "dev"))(t)
	w.prints("git status --porcelain; git log -1 --format=%s; git -C "+old+" status --porcelain", "?? resumed\nHeld")
}

func TestALinkInAScratchFolderLeadsNoMountAstray(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start().do("echo x > a")
	r.space.Close()
	inside := filepath.Join(scratch.Root(w.b.Home()), r.task.ID, w.dir)
	check(t, errors.Join(os.RemoveAll(inside), os.MkdirAll(filepath.Dir(inside), 0o700), os.Symlink("/var/tmp", inside)))
	w.resume(r.task.ID).do(`test -e a; test "$(pwd -P)" = ` + w.root)
}
