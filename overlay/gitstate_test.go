package overlay

import (
	"context"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/testrepos"
)

func TestGitStateComesBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git branch old; git tag v0; for n in 1 2; do echo $n >> README.md; git stash push -qm user$n; done")
	for _, script := range []string{
		"git switch -qc topic --track origin/main; echo x > a; git add a; git commit -qm A; git tag -am One v1; git tag light; echo y >> a; git add a; echo z >> a",
		"git branch -qD old; git branch old/er; git tag -d v0; git branch -m main trunk",
		"git switch -q --detach; git commit -q --allow-empty -m Detached; echo x > intent; git add -N intent; : > empty; git add empty; git rm -q --cached README.md",
		"git stash drop -q 'stash@{1}'; echo x > loose; git stash push -qum task; git gc -q --prune=now",
		"git notes add -m One",
		"echo other >> README.md; git commit -qam Other; git stash pop || true",
		"git stash clear",
	} {
		w.sameAsPlain(script)
	}
}

func TestSHA256(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "--object-format=sha256")
	w.expect(w.sameAsPlain(editRelease+"git commit -qam Edit; : > empty; git add -N empty; git rm -q README.md"), ledger.Held, heldRelease)
}

// The tables are made up, since git before 2.45 has none and leaves them alone.
func TestATaskKeepsTheReftablesThatTheUsersGitMerges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("mkdir .git/reftable; cd .git/reftable; echo refs > one.ref; echo one.ref > tables.list")
	r := w.start().do("cd .git/reftable; echo more > two.ref; cat tables.list > next; echo two.ref >> next; mv next tables.list")
	r.space.Close()
	w.sh("cd .git/reftable; mv one.ref merged.ref; echo merged.ref > tables.list")
	w.expect(w.resume(r.task.ID).do("echo x > a; cd .git/reftable; grep refs $(cat tables.list)").end(), ledger.Released)
	w.prints("ls .git/reftable", "merged.ref\ntables.list")
}

func TestAnEditCannotHideInGit(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, hide := range []string{
		"git switch -qc topic; git commit -qam Edit; git switch -q main",
		"git commit -qam Edit; git restore --source=HEAD~ --staged --worktree .",
		"git add -u; git restore --source=HEAD .",
		"git stash -q",
	} {
		r := w.expect(w.run(editRelease+hide), ledger.Held, heldRelease)
		if patch := w.shown(r); !strings.Contains(patch, "+      - run: npm dist-tag") {
			t.Errorf("%s: the edit is not shown:\n%s", hide, patch)
		}
	}
	w.expect(w.run("git tag origin/main"), ledger.Held, "ambiguous-ref")

	// The user's own edit is not the task's to answer for.
	w.sh(editRelease)
	w.expect(w.run("git commit -qam Edit"), ledger.Released)
}

func TestWhatTheRemoteHasIsNotHeld(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mate := w.work.Clone(w.origin.Dir, filepath.Join(w.dir, "mate"))
	w.shIn(mate.Dir, "git switch -q --orphan pages; git commit -q --allow-empty -m Pages; git push -q origin pages; git switch -q main")
	if r := w.run("git rm -q .github/workflows/test.yml"); r.State != ledger.Held {
		t.Errorf("a deletion passed because another branch lacks the file: %v", r.Findings)
	}
	w.shIn(mate.Dir, editRelease+"git rm -q .github/workflows/test.yml; git commit -qam Edit; git push -q")
	w.expect(w.run("echo x > a; git add a; git commit -qm Mine; git pull -q --no-rebase"), ledger.Released)
	w.prints("git status --short --branch", "## main...origin/main [ahead 2]")

	r := w.expect(w.run("git switch -qc topic; "+editRelease+"git commit -qam Again"), ledger.Held, heldRelease)
	w.shIn(mate.Dir, editRelease+"git commit -qam Again; git push -q origin HEAD:topic")
	w.expect(must(w.b.Examine(t.Context(), r.ID))(t)[0], ledger.Held)
}

func TestRemoteTrackingBranchesComeFromTheRemote(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	real := w.origin.Tip("refs/heads/main")
	w.expect(w.run(`git switch -qc topic; git commit -q --allow-empty -m Work; git push -qu origin topic
		git update-ref refs/remotes/origin/main HEAD; git update-ref refs/remotes/origin/forged HEAD`), ledger.Released)
	w.prints("git rev-parse origin/main; git branch -r --list '*forged'; git status -sb", real+"\n## topic...origin/topic")
}

func TestAnUnfinishedRebaseWaitsForResume(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(twoLinesThatConflict)
	r := w.expect(w.run("git switch -q topic; git rebase main || true"), ledger.Held, "unfinished-operation")
	_, err := w.approve(r)
	w.refuses(err, "rebase", "--resume")
	w.expect(w.resume(r.Task).do("echo both > README.md; git add -u; git rebase --continue").end(), ledger.Released)
	w.prints("git diff-files --quiet; git status -sb; git log --format=%s; cat README.md", "## topic\nTopic\nMain\nStart\nboth")
}

func TestATaskCanEndTheUsersMerge(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git switch -qc topic; echo topic > README.md; git commit -qam Topic; git switch -q main; echo main > README.md; git commit -qam Main; git merge topic || true")
	w.expect(w.sameAsPlain("echo both > README.md; git add -u"), ledger.Released)
	w.expect(w.run("echo both > README.md; git commit -qa --no-edit"), ledger.Released)
	w.prints("test ! -e .git/MERGE_HEAD; git status --porcelain; git log -1 --format=%p | wc -w", "2")
}

const twoLinesThatConflict = "git switch -qc topic; echo topic > README.md; git commit -qam Topic; git switch -q main; echo main > README.md; git commit -qam Main"

func TestATaskCanEndTheUsersRebase(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh(twoLinesThatConflict + "; git rebase main topic || true")
	w.land(w.run("echo both > README.md; git add -u; git rebase --continue"))
	w.prints("test ! -e .git/rebase-merge; git status -sb; git log --format=%s", "## topic\nTopic\nMain\nStart")
}

func TestAConflictLeftInReftablesWaitsForResume(t *testing.T) {
	if exec.Command("git", "init", "--ref-format=reftable", t.TempDir()).Run() != nil {
		newer, err := filepath.EvalSymlinks(testrepos.Need(t, "newer-git"))
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv("PATH", filepath.Dir(newer)+string(filepath.ListSeparator)+os.Getenv("PATH"))
	}
	w := newWorld(t, "--ref-format=reftable")
	w.sh(twoLinesThatConflict)
	before := w.state(w.root)
	for _, operation := range []string{"merge", "revert", "cherry-pick"} {
		w.expect(w.run("git "+operation+" topic || true"), ledger.Held, "unfinished-operation")
		w.equals(before)
	}
	w.sh("git cherry-pick topic || true")
	w.expect(w.run("echo both > README.md; git add -u"), ledger.Released)
}

func TestALinkedWorktree(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git worktree add -q -b topic ../linked")
	w.root = filepath.Join(w.dir, "linked")
	w.expect(w.run("echo x > a; git add a; git commit -qm Work; git worktree prune; git gc -q"), ledger.Released)
	w.prints("git status -sb; git log -1 --format=%s; git -C ../work status -sb; git worktree list | wc -l", "## topic\nWork\n## main...origin/main\n2")
	w.expect(w.run("git update-ref refs/heads/main topic"), ledger.Held, "edit-conflict .git/refs/heads/main")
}

func TestAnAddedWorkTreeComesBackAsOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("echo /trees/ >> .git/info/exclude")
	w.expect(w.run("git worktree add -q -b topic trees/a; cd trees/a; echo x > a; git add a; git commit -qm Work"), ledger.Released)
	w.prints("cd trees/a; git status -sb; git log -1 --format=%s", "## topic\nWork")

	r := w.run(`git worktree add -q -b feature ../feature; git worktree add -q --detach ../unwanted; cd ../feature; echo staged >> README.md; git add -u; echo draft > draft
		echo x > build.log; git worktree add -q --detach /var/tmp/away; git -C /var/tmp/away commit -q --allow-empty -m Away`)
	w.said("/var/tmp/away outside the checkout")
	w.expect(r, ledger.Held, "beside-checkout ../feature", "beside-checkout ../unwanted")
	if patch := w.shown(r); !strings.Contains(patch, "+draft") || strings.Contains(patch, "index.js") {
		t.Errorf("it does not show just what differs from the commit:\n%s", patch)
	}
	w.land(must(w.door.Amend(t.Context(), r, Amendment{Except: []string{"../unwanted"}}))(t))
	w.prints("git worktree list | wc -l; git reflog | grep -c Away; git fsck --no-dangling; cd ../feature; git status -sb; test ! -e ../unwanted", "3\n1\n## feature\nM  README.md\n?? draft")
	must(w.door.Undo(t.Context(), r.Task, "", "dev"))(t)
	w.prints("git worktree list | wc -l; git branch --list feature; test ! -e ../feature", "2")
}

func TestALabelledTaskLeavesNoWordsInAReflog(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(w.run(`git update-ref --create-reflog -m hidden refs/heads/kept HEAD
		git update-ref --create-reflog -m 'checkout: moving from hidden to main' refs/heads/other HEAD; git switch -qc side`,
		func(task *ledger.Task) { task.Labels = []string{"secret"} }), ledger.Released)
	w.prints("! grep -r hidden .git/logs; git reflog -1 --format=%gs kept; git switch -q -; git branch --show-current", "in a task that had read a secret\nmain")
}

func TestReflogsComeBackWithTheirCommits(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(w.run("git switch -q --detach; git commit -q --allow-empty -m Left; git switch -q main"), ledger.Released)
	w.expect(w.run("git switch -qc topic; git commit -q --allow-empty -m First; git commit -q --allow-empty --amend -m Second; git update-ref refs/odd/x HEAD"), ledger.Released)
	w.said("left out: .git/refs/odd/x")
	w.prints("git gc -q --prune=now; git log -g --format=%s | grep -c Left; git log -1 --format=%s topic@{1}; git switch -q -; git branch --show-current", "1\nFirst\nmain")
}

func TestGitSettingsAreOfferedAndKeepNoFileWaiting(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := w.sh("cat .git/config")
	r := w.start().do(`echo x > a; git config core.hooksPath .husky/_; git remote add up https://example.com/up.git; git config --add remote.up.fetch 'refs/"a":refs/b'
		git branch b; git config branch.b.remote up; git config branch.b.merge refs/heads/b; git config core.bare false; git config index.sparse true; echo x > .git/hooks/pre-push`)
	w.expect(r.end(), ledger.Released)
	w.said("the setting index.sparse", ".git/hooks/pre-push")
	w.prints("cat .git/config", before)
	w.land(w.expect(r.settings, ledger.Held, "git-setting .git/config/core.hookspath", "git-setting .git/config/remote.up.fetch", "git-setting .git/config/remote.up.url", "git-setting .git/refs/heads/b"))
	w.prints("git config core.hooksPath; git config --get-all remote.up.fetch; git config branch.b.remote", ".husky/_\n+refs/heads/*:refs/remotes/up/*\nrefs/\"a\":refs/b\nup")
	must(w.door.Undo(t.Context(), r.task.ID, "", "dev"))(t)
	w.prints("git config --local -l | grep -c 'hooksp\\|\\.up\\.' || true", "0")

	r = w.start().do("git config branch.main.description Words")
	r.end()
	w.expect(r.settings, ledger.Released)
}

func TestManyTasksLeaveNoPacks(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(w.run("echo x > a; git add a; git commit -qm Work; git gc -q"), ledger.Released)
	w.prints("git count-objects -v | grep ^packs", "packs: 0")
}

func TestSubmodules(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git submodule -q add " + w.origin.Dir + " lib; git commit -qm Lib; git push -q")
	r := w.land(w.run("cd lib; echo x > a; git add a; git commit -qm Inner; git config core.fsmonitor planted; cd ..; git commit -qam Bump"))
	w.prints("git status --porcelain; git -C lib log -1 --format=%s; git -C lib config core.fsmonitor || git -C lib fsck", "Inner")
	must(w.door.Undo(t.Context(), r.Task, "", "dev"))(t)
	w.prints("git status --porcelain; git -C lib log -1 --format=%s", "Start")

	// A task fills in a submodule of a fresh clone.
	w.root = w.work.Clone(w.origin.Dir, filepath.Join(w.dir, "fresh")).Dir
	w.expect(w.run("git submodule -q update --init"), ledger.Released)
	w.prints("git status --porcelain; git submodule status | grep -c '^ '; git -C lib log -1 --format=%s; git -C lib remote get-url origin", "1\nStart\n"+w.origin.Dir)
}

func TestANewRepositoryIsRebuilt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	r := w.run(`git init -qb trunk tool; cd tool; echo x > a; git add a; git commit -qm First; git config core.fsmonitor planted
		git remote add up https://example.com/up.git; git remote add odd ext::planted; echo planted > .git/hooks/post-checkout; cd ..; git clone -q --depth 1 file://` + w.origin.Dir + " node_modules/dep")
	w.land(w.expect(r, ledger.Held, "runs-on-host node_modules/dep", "runs-on-host tool"))
	w.prints("cd tool; git status -sb; git log --format=%s; ! grep -rs planted .git; git -C ../node_modules/dep fsck; git remote -v | wc -l", "## trunk\nFirst\n2")

	held := w.run("git -C node_modules/dep commit -q --allow-empty -m Late; echo x > kept; exit 9")
	w.sh("mv node_modules ../aside")
	_, err := w.approve(held)
	w.refuses(err, "node_modules/dep/.git")
	w.land(must(w.door.Amend(t.Context(), held, Amendment{Except: []string{"node_modules"}}))(t))
	w.sh("mv ../aside node_modules; test -e kept")

	// From now on it is the user's, and its commits come back like any other.
	w.expect(w.run("git -C tool commit -q --allow-empty -m Second; rm -rf node_modules"), ledger.Released)
	w.prints("git -C tool log -1 --format=%s; test ! -e node_modules", "Second")
	w.expect(w.run("rm -rf tool"), ledger.Held, "uncommitted-work tool/.git")
}

func TestLargeFilesComeBackByTheirSum(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	sum, other := nofollow.SumOf([]byte("large\n")), nofollow.SumOf(nil)
	place := func(sum string) string { return filepath.Join(".git/lfs/objects", sum[:2], sum[2:4], sum) }
	w.expect(w.run("for f in "+place(sum)+" "+place(other)+"; do mkdir -p ${f%/*}; echo large > $f; done"), ledger.Released)
	w.prints("find .git/lfs -type f", place(sum))
}

func TestABrokenRepositoryIsHeldNotLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(w.run("rm .git/HEAD; mkfifo .git/HEAD"), ledger.Held, "edit-conflict .git")
	r := w.expect(w.run("echo x > a; rm -rf .git"), ledger.Held, "edit-conflict .git")
	w.expect(must(w.door.Amend(t.Context(), r, Amendment{Except: []string{".git"}}))(t), ledger.Released)
	w.prints("git status --porcelain; git log --format=%s", "?? a\nStart")
}

// The export is made where the task could have its way with it.
func TestAForgedExportIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := w.state(w.root)
	head, blob := w.sh("git rev-parse HEAD"), w.sh("git rev-parse HEAD:README.md")
	state := must(must(git.Find(t.Context(), w.root))(t).LocalState(t.Context()))(t)
	for _, forged := range [][2]string{
		{"refs/replace/" + head, head},
		{"refs/heads/../../config", head},
		{"refs/heads/main", strings.Repeat("1", 40)},
		{"refs/heads/main", blob},
		{"HEAD", "--help"},
		{"index:.GIT/hooks/x", "100755 " + blob + " 0 -"},
		{"index:../outside", "100644 " + blob + " 0 -"},
		{"index:x", "100644 " + blob + "\t 0 -"},
		{"upstream:main", "origin --upload-pack=x"},
		{"pack", "PACK and then nonsense"},
	} {
		r := w.start().do("git config x.y z; git pack-refs --all; git switch -qc x; git switch -q main; git read-tree HEAD")
		check(t, r.space.Collect(t.Context(), func(_ context.Context, _ string, _ Mounter, _ io.Reader, out io.Writer) error {
			frame := func(kind byte, piece string) error {
				_, err := out.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(piece))), piece...))
				return err
			}
			for key, value := range state {
				_ = frame('S', key+"\x00"+value)
			}
			if forged[0] == "pack" {
				_ = frame('P', forged[1])
			} else {
				_ = frame('S', forged[0]+"\x00"+forged[1])
			}
			return frame('Z', "")
		}))
		record := must(r.space.Propose(t.Context(), Ending{Actor: approvers.LocalAgent()}))(t)[0]
		if _, err := w.approve(w.expect(record, ledger.Held, "edit-conflict .git")); err == nil || !slices.Equal(before, w.state(w.root)) {
			t.Errorf("%q was applied", forged)
		}
	}
}

func TestAFileIsKnownInTheFormThatGitStores(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git config core.autocrlf true")
	mate := w.work.Clone(w.origin.Dir, filepath.Join(w.dir, "mate"))
	w.shIn(mate.Dir, "cp .github/workflows/release.yml .github/workflows/more.yml; git add -A; git commit -qm More; git push -q")
	w.expect(w.run("git pull -q"), ledger.Released)
	w.prints("git ls-files --eol .github/workflows/more.yml | grep -o w/crlf", "w/crlf")

	pointer := `version https://git-lfs.github.com/spec/v1\noid sha256:` + nofollow.SumOf([]byte("\x7fELF\x02\x01\x01"+strings.Repeat("\x00", 57))) + `\nsize 64\n`
	w.shIn(mate.Dir, "printf '"+pointer+"' > tool; git add tool; git commit -qm Tool; git push -q")
	const checkOut = `git pull -q; (printf '\177ELF\2\1\1'; head -c 57 /dev/zero) > tool; cp tool other`
	// A task can push a pointer itself, so it counts only where the user has LFS.
	w.expect(w.run(checkOut), ledger.Held, "opaque-binary other", "opaque-binary tool")
	w.sh("mkdir -p .git/info; printf 'tool filter=lfs\\nother filter=lfs\\n' > .git/info/attributes")
	w.expect(w.run(checkOut), ledger.Held, "opaque-binary other")

	const edit = `printf '      - run: npm publish\r\n' >> .github/workflows/more.yml`
	w.expect(w.run(edit), ledger.Held, "privileged-job .github/workflows/more.yml")
	w.sh(edit)
	w.expect(w.run("git commit -qam Mine"), ledger.Released)
}

func TestANewBranchOffMainDeletesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.sh("git switch -qc mine; cp .github/workflows/release.yml .github/workflows/more.yml; git add -A; git commit -qm More")
	const more = "privileged-job .github/workflows/more.yml"
	w.expect(w.run("git switch -qc topic; git rm -q .github/workflows/more.yml; git commit -qm Less"), ledger.Held, more)
	w.expect(w.run("git rm -q .github/workflows/more.yml; git commit -q --amend --allow-empty -m Less"), ledger.Held, more)
	w.expect(w.run("git switch -qc topic main; git rm -q .github/workflows/release.yml; git commit -qm Less"), ledger.Held, heldRelease)
	w.expect(w.run("git switch -qc topic main; echo x > a; git add a; git commit -qm Work"), ledger.Released)
}

func TestATaskCanDeepenAShallowClone(t *testing.T) {
	t.Parallel()
	for _, script := range []string{
		"git fetch -q --unshallow --tags; git switch -qc topic v1",
		"git fetch -q --depth 1 origin side:topic; git switch -q topic",
	} {
		w := newWorld(t)
		w.sh(`git commit -q --allow-empty -m Old; git tag v1; git switch -qc side; echo x > a; git add a; git commit -qm Side; git switch -q main
			git commit -q --allow-empty -m New; git push -q --tags origin main side`)
		w.root = w.work.Clone("file://"+w.origin.Dir, filepath.Join(w.dir, "shallow"), "--depth=1").Dir
		w.sh("git remote set-url origin " + w.origin.Dir)
		w.expect(w.run(script+"; echo y > b; git add b; git commit -qm Work"), ledger.Released)
		w.prints("git fsck --no-dangling; git status -sb; git log -1 --format=%s; git rev-list --count main", "## topic\nWork\n1")
	}
}

func TestNarrowingTheCheckoutDeletesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.expect(w.run("git sparse-checkout set src; echo x >> src/index.js; rm README.md"), ledger.Released)
	w.prints("git status --porcelain", "D README.md\n M src/index.js")
}
