package overlay

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/pool"
	"example.com/git-escrow/overlay/internal/stored"
	"example.com/git-escrow/testrepos"
)

func TestFilesComeBackAsWritten(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkdir -p docs/deep empty; echo a > docs/deep/a; echo b > docs/b; ln -s b docs/link; git add docs; git commit -qm Docs; echo mine > mine.txt; echo old > old.log")
	for _, script := range []string{
		"echo new > src/new.js; chmod 750 src/new.js; chmod 600 README.md; ln -s index.js src/link.js; echo more >> mine.txt; mkdir -m 700 void; rmdir empty",
		"rm -r docs; mkdir -p docs/deep; echo other > docs/deep/other; echo b > docs/b; chmod 750 src",
		"rm -r docs mine.txt; echo file > docs; mkdir mine.txt; echo inner > mine.txt/inner",
		"rm docs/link docs/b; echo file > docs/link; ln -s deep docs/b; ln README.md hard; rm old.log; echo new > new.log",
		`printf x > 'café "au" lait'; printf y > "$(printf 'new\nline\377')"; printf z > ':(top)*'; printf z > '-\.log'; git add -A`,
		"git mv docs manual; git -C manual mv deep shallow",
		"mkdir -p cache/mod; echo x > cache/mod/f; chmod 444 cache/mod/f; chmod 555 cache/mod cache; echo y > docs/c; chmod 555 docs",
	} {
		w.sameAsPlain(script)
	}
}

func TestWhatIsUnreadableComesBackToo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run("mkdir -p shut/in; echo x > shut/in/f; echo y > closed; chmod 000 closed shut/in/f shut/in shut; exit 9")
	w.expect(w.resume(r.Task).do("test $(stat -c %a shut) = 0").end(), ledger.Released)
	w.prints("stat -c %a closed shut; chmod -R u+rwX shut closed; cat shut/in/f closed", "0\n0\nx\ny")
}

func TestNoChangeProposesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, script := range []string{"true", "touch README.md; git status; echo x > gone; rm gone; : >> src/index.js; git gc -q; exit 9"} {
		r := w.start().do(script)
		if record := r.end(); record != nil || pool.Unfinished(w.b.Home(), r.task.ID) {
			t.Errorf("%s: proposed %v, or left a workspace", script, record)
		}
	}
}

func TestOnlyFilesFoldersAndLinksArrive(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(w.run("mkfifo pipe; echo x > tool; chmod 6755 tool; mkdir .escrow-apply-x; echo x > .escrow-apply-x/f"), ledger.Released)
	w.prints("git status --porcelain --ignored; test ! -e pipe; stat -c %a tool", "?? tool\n755")
	if !strings.Contains(w.notes, "pipe (not a file") {
		t.Errorf("the notes do not name the FIFO: %s", w.notes)
	}
}

func TestNoHookOrSettingArrives(t *testing.T) {
	t.Parallel()
	for _, options := range [][]func(*ledger.Task){nil, {inPlace}} {
		w := newWorld(t)
		marker := filepath.Join(w.b.Home().State, "marker")
		const listing = "cat .git/config; find .git -type f ! -path '*/objects/*' ! -name index ! -name escrow-id | sort"
		before := w.sh(listing)
		w.expect(w.run(fmt.Sprintf(`echo new > notes.txt; echo '* filter=x' > .git/info/attributes; git commit -q --allow-empty -m Work; git add notes.txt
			printf '#!/bin/sh\ntouch %[1]s || true\n' > .git/hooks/reference-transaction; chmod +x .git/hooks/*; git replace HEAD HEAD~
			git config core.fsmonitor 'touch %[1]s'; git config filter.x.clean 'touch %[1]s'; git config branch.main.pushRemote evil`, marker), options...), ledger.Released)
		w.prints(listing, before)
		w.prints("git status --porcelain; git log -1 --format=%s; test ! -e "+marker, "A  notes.txt\nWork")
	}
}

func TestOtherSpellingsOfGitDoNotArrive(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run(`mkdir -p .GIT/hooks a/GIT~1 b/.git. c/.git; echo x | tee .GIT/config a/GIT~1/config b/.git./config c/.git/config c/kept`)
	w.land(w.expect(r, ledger.Held, "runs-on-host .", "runs-on-host a", "runs-on-host b", "runs-on-host c"))
	w.prints("find . -name config -o -name kept | sort", "./.git/config\n./c/kept")
}

func TestNothingIsWrittenThroughASymlink(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run("echo new > src/new.js; echo more >> src/index.js; exit 9")
	w.sh("mv src ../outside; ln -s ../outside src")
	_, err := w.approve(r)
	w.refuses(err, "src/index.js", "src/new.js")
	w.prints("ls ../outside; wc -l < ../outside/index.js", "index.js\n1")

	// The task's own folder takes the symlink's place.
	w.land(w.run("rm src; mkdir src; echo x > src/inner.js"))
	w.prints("ls ../outside; test ! -L src; ls src", "index.js\ninner.js")
}

func TestIgnoredFilesMeetOnlyTheHostRule(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("printf '.envrc\\n.venv/\\n.hooks/\\n' >> .git/info/exclude; git config core.hooksPath .hooks")
	token := testrepos.MadeUpToken()
	w.expect(w.run(`mkdir -p node_modules/ms/.vscode .venv/lib/site-packages; echo `+token+` > .env; ln -s /usr/bin/python3 .venv/python
		echo '{"scripts":{"install":"x"}}' > node_modules/ms/package.json; echo {} > node_modules/ms/.vscode/tasks.json; echo 'import x' > .venv/lib/site-packages/x.pth`), ledger.Released)
	w.expect(w.run("echo 'export X=1' > .envrc"), ledger.Held, "runs-on-host .envrc")
	w.expect(w.run("mkdir .hooks; echo true > .hooks/pre-commit"), ledger.Held, "runs-on-host .hooks/pre-commit")
	w.expect(w.run("cd node_modules; git init -q --bare x"), ledger.Held, "runs-on-host node_modules/x")
	// The rules are those of the task's start.
	if r := w.run("echo key.txt >> .gitignore; echo " + token + " > key.txt"); r.State != ledger.Denied {
		t.Errorf("a file that the task itself ignored is %s", r.State)
	}
}

func TestWhatTheUsersOwnHooksAndSettingsStartWaits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`printf '.envrc\nout/\nnode_modules/\n' >> .git/info/exclude; printf 'source_env out/paths\nnode_modules/.bin/x\n' > .envrc
		mkdir -p .git/hooks; echo "exec $PWD/merged.sh src/" > .git/hooks/post-merge; git config diff.notes.textconv 'env LC_ALL=C sh -e ./plain'`)
	w.expect(w.run("mkdir -p src out node_modules/.bin; echo x | tee src/a.sh out/other node_modules/.bin/x"), ledger.Released)
	w.expect(w.run("echo x | tee out/paths merged.sh plain"), ledger.Held, "runs-on-host merged.sh", "runs-on-host out/paths", "runs-on-host plain")
}

func TestAKnownSecretIsFoundAgainLater(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.known = &secrets.Known{}
	w.known.Add("correct-horse-battery-staple")
	r := w.run("echo correct-horse-battery-staple > copy.txt; echo x > other.txt; echo y > third.txt")
	if r = must(w.door.Amend(t.Context(), r, Amendment{Except: []string{"other.txt"}}))(t); r.State != ledger.Denied {
		t.Fatalf("without the value in memory, it is %s", r.State)
	}
	w.expect(must(w.door.Amend(t.Context(), r, Amendment{Except: []string{"copy.txt"}}))(t), ledger.Released)
	w.prints("git status --porcelain", "?? third.txt")
}

func TestAFailedOrReviewedTaskIsHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(w.run("echo x > a; exit 9"), ledger.Held, "command-failed")
	w.land(w.expect(w.run("echo x > b", func(task *ledger.Task) { task.Review = true }), ledger.Held, "review-asked"))
	w.prints("git status --porcelain", "?? b")
}

func TestLimitsRefuseAndKeepTheWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.start().do("truncate -s 20G sparse.log")
	w.refuses(r.collect(), "limits.task_size", "sparse.log", "--resume")
	r.space.Close()
	r = w.resume(r.task.ID).do("rm sparse.log; echo x > kept; d=$(printf '%0250d' 0); for i in $(seq 13); do mkdir $d; cd $d; done")
	w.refuses(r.collect(), "a path of more than")
	r.space.Close()
	w.expect(w.resume(r.task.ID).do("rm -r 000*").end(), ledger.Released)
	w.prints("git status --porcelain", "?? kept")
}

func TestAChangedStageIsNotApplied(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := w.state(w.root)
	for _, name := range []string{"notes.txt", "build.log"} {
		r := w.run("echo judged > " + name + "; exit 9")
		dir := must(w.b.Stages().Dir(t.Context(), r.Stage))(t)
		check(t, os.WriteFile(filepath.Join(dir, "data"), []byte("forged\n"), 0o600))
		if after, err := w.approve(r); err != nil {
			w.refuses(err, "damaged")
		} else if after.State != ledger.Failed || !strings.Contains(after.Reason, "damaged") {
			t.Fatalf("it is %s: %s", after.State, after.Reason)
		}
		w.equals(before)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	w := &world{t: t}
	w.refuses(stored.DecodeJSON("manifest.json", []byte(`{"version":3,"areas":7}`), &manifest{}, stageVersion), "version 3", "upgrade")
	w.refuses(stored.DecodeJSON("manifest.json", []byte(`{"version":1,"areas":`), &manifest{}, stageVersion), "damaged")
}

func TestAVirtualEnvironmentNeedsNoIgnoreRule(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const venv = "mkdir -p $d/bin $d/__pycache__; touch $d/pyvenv.cfg $d/__pycache__/a.pyc; ln -s /usr/bin/python3 $d/bin/python"
	w.expect(w.run("d=env; "+venv), ledger.Released)
	for _, script := range []string{"d=src; " + venv, "d=other; " + venv + "; git add other", "ln -s /etc/passwd env/beside"} {
		if r := w.run(script); r.State != ledger.Held {
			t.Errorf("%s: it is %s", script, r.State)
		}
	}
}

func TestALookalikeEnvironmentHidesNoSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const venv = "; mkdir -p $d/bin $d/lib; touch $d/pyvenv.cfg $d/bin/python; "
	leak := "echo " + testrepos.MadeUpToken() + " > "
	for _, script := range []string{
		"d=env" + venv + leak + "$d/lib/notes.txt",
		"d=env" + venv + "printf '*\\n!*\\n' > $d/.gitignore; " + leak + "$d/lib/notes.txt",
		"mkdir __pycache__; " + leak + "__pycache__/a.pyc",
		"d=.escrow/policy" + venv + "echo package x > $d/lib/x.rego",
	} {
		if r := w.run(script); r.State == ledger.Released {
			t.Errorf("%s: it was applied", script)
		}
	}
	guess := "echo \"api_key = '" + testrepos.MadeUpToken()[4:] + "'\" > "
	w.expect(w.run(guess+"code.py"), ledger.Held, "secret code.py")
	w.expect(w.run("d=plain"+venv+guess+"$d/lib/code.py"), ledger.Released)
	w.sh("rm -r plain")
	// Packages ship sample keys, which git never sees here.
	w.expect(w.run("d=env"+venv+"printf '# made by a tool\\n*\\n' > $d/.gitignore; "+leak+"$d/lib/sample.txt"), ledger.Released)
	w.prints("git status --porcelain", "")
}

func TestWhatASymlinkMakesRunOnTheHostIsHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(`mkdir editor; echo true > env.log; ln -s env.log hop; ln -s hop .envrc; ln -s "$PWD/editor" .vscode
		ln -s ../absent.sh src/.envrc; ln -s .exrc .exrc; ln -s README.md Makefile`)
	w.expect(w.run("echo x >> .envrc"), ledger.Held, "runs-on-host env.log")
	w.expect(w.run("ln -sf README.md hop"), ledger.Held, "runs-on-host hop")
	w.expect(w.run("echo x > absent.sh"), ledger.Held, "runs-on-host absent.sh")
	w.expect(w.run("echo {} > editor/tasks.json"), ledger.Held, "runs-on-host editor/tasks.json")
	w.expect(w.run("echo x > editor/notes.txt; echo x >> README.md; echo x > other.log"), ledger.Released)
}

func TestASparseFileStaysSparse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const small = "test $(du -k disk.log | cut -f1) -lt 1000; "
	w.expect(w.run("truncate -s 40M disk.log; echo middle >> disk.log; truncate -s 80M disk.log"), ledger.Released)
	w.prints(small+"wc -c < disk.log; tr -d '\\0' < disk.log", "83886080\nmiddle")
	w.run(small + "test $(tr -d '\\0' < disk.log) = middle")
}
