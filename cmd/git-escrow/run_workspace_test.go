package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/testrepos"
)

// prints runs a script outside, and checks what it prints.
func (w *taskWorld) prints(script, want string) {
	w.Helper()
	if got := strings.TrimSpace(w.exits(0, "sh", "-ec", script)); got != want {
		w.Errorf("%s\nprints %q, want %q", script, got, want)
	}
}

// taskID returns the id that a task's script has printed with "echo task=$ESCROW_TASK".
func taskID(said string) string {
	_, id, _ := strings.Cut(said, "task=")
	return id[:8]
}

const heldPush = "echo task=$ESCROW_TASK; mkdir -p .github/workflows; echo 'on: [' > .github/workflows/new.yml; git add -A; git commit -qm Risky; git push "

func TestFourTasksPushToOneBranch(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.prints("git switch -qc topic; git push -qu origin topic", "")
	var tasks sync.WaitGroup
	for i := range 4 {
		tasks.Go(func() {
			script := fmt.Sprintf("echo %d > %[1]d.txt; git add -A; git commit -qm %[1]d; until git pull -q --rebase && git push -q; do :; done", i)
			if said, err := w.command(taskArgs(script)...).CombinedOutput(); err != nil {
				t.Errorf("task %d: %v\n%s", i, err, said)
			}
		})
	}
	tasks.Wait()
	w.prints("git status -sb; ls *.txt | wc -l; git -C "+w.origin.Dir+" rev-list --count main..topic", "## topic...origin/topic\n4\n4")
}

func TestAHangingRemoteIsAskedOnce(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	var calls atomic.Int32
	go func() {
		for conn, err := silent.Accept(); err == nil; conn, err = silent.Accept() {
			defer conn.Close()
			calls.Add(1)
		}
	}()
	w.work.Git("remote", "set-url", "origin", "http://"+silent.Addr().String()+"/a.git")
	w.task(0, "echo 1 >> README.md")
	first := calls.Load()
	if w.task(0, "echo 2 >> README.md"); calls.Load() != first {
		t.Error("the second task waited for the remote too")
	}
}

func TestAnApprovedPushSetsTheUpstreamThatItAskedFor(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	id := taskID(w.task(1, "git switch -qc mine; "+heldPush+"-u origin HEAD:theirs"))
	w.prints("git config --get-regexp 'branch.mine' || true", "")
	w.work.Dir += "-moved"
	if err := os.Rename(strings.TrimSuffix(w.work.Dir, "-moved"), w.work.Dir); err != nil {
		t.Fatal(err)
	}
	w.exits(0, "git-escrow", "approve", "--yes", id)
	w.prints("git status -sb", "## mine...origin/theirs")

	w.exits(0, "git-escrow", "approve", "--yes", taskID(w.task(1, "git switch -qc plain main; "+heldPush+"origin plain")))
	w.prints("git status -sb; git diff --stat origin/plain", "## plain")
}

func TestWhatDecidesACommitWorksInside(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.write(testrepos.Files{
		"home/work.inc": "[user]\nemail = dev@work.example\n[commit]\ngpgSign = true\n[gpg]\nprogram = " + w.home + "/sign\n",
		"home/sign":     "#!/bin/sh\necho signed for $3\n",
		"home/lint":     "#!/bin/sh\ntest ! -e bad || { echo the lint fails; exit 1; }\n",
		"home/private":  "no program\n",
	})
	w.prints("chmod +x ~/sign ~/lint ~/private; git config --global 'includeIf.onbranch:work/**.path' work.inc; ln -s ~/lint .git/hooks/pre-commit; git switch -qc work/a", "")
	w.task(0, "git commit -q --allow-empty -m A; git switch -q main; git commit -q --allow-empty -m B; git switch -qc work/c; git commit -q --allow-empty -m C")
	w.prints(`for b in work/a main work/c; do git log -1 --format=%ae $b; git cat-file commit $b | grep gpgsig || true; done`,
		"dev@work.example\ngpgsig signed for <dev@work.example>\ndev@example.com\ndev@work.example\ngpgsig signed for <dev@work.example>")
	w.wantAll(w.task(1, "touch bad; git commit -q --allow-empty -m D"), "the lint fails")

	w.prints("ln -sf ~/private .git/hooks/pre-commit", "")
	w.wantAll(w.task(1, "! grep -q 'no program' .git/hooks/pre-commit || exit 2; git commit -q --allow-empty -m E"), `does not start with "#!"`)
}

func TestStatusNamesWorkThatWasRefusedForItsSize(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.write(testrepos.Files{"escrow/config.toml": "[limits]\ntask_size = \"1KiB\"\n"})
	id := taskID(w.task(1, "echo task=$ESCROW_TASK; seq 9999 > large; echo x > small"))
	if said := w.exits(0, "git-escrow", "status"); !strings.Contains(said, "--resume "+id) || strings.Contains(said, "nothing waits") {
		t.Errorf("status says:\n%s", said)
	}
	w.task(0, "rm large", "--resume", id)
	w.prints("cat small", "x")
}

// The archive has a checkout and a state folder as the first release left them, with
// one task applied and two held. They name their own path, so they open only there.
func TestTasksOfVersion1Open(t *testing.T) {
	t.Parallel()
	const root = "/tmp/git-escrow-version-1"
	w := newTaskWorld(t, "tar")
	lock, err := filelock.Take(t.Context(), root+".lock", filelock.Exclusive)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	defer func() { _, _ = sandbox.RemoveAll(root), os.Remove(lock.Name()) }()
	here, _ := os.Getwd()
	w.exits(0, "sh", "-ec", `rm -rf $1; mkdir $1; tar -xmzpf "$2" --no-same-owner -C $1`, "sh", root, here+"/testdata/tasks-v1.tar.gz")
	w.work.Dir, w.env = root+"/work", append(w.env, "ESCROW_HOME="+root+"/escrow")
	w.exits(0, "git-escrow", "log", "reopen", "--yes", "-m", "the archive has no key")

	w.prints("git switch -qc mine; echo m > mine; git add mine; git commit -qm Mine", "")
	w.exits(0, "git-escrow", "undo", "8a9f1d31")
	w.exits(0, "git-escrow", "approve", "--yes", "bf077475")
	w.prints("git status -s; git branch --list from-held", "M held\n  from-held")
	w.task(0, `test "$(git log --format=%s | xargs)" = "Task Start"; test ! -e mine; test ! -e gone; grep task lines; git commit -qm Gone gone`, "--resume", "bfc907bb")
	w.prints("cat draft; git log --format=%s topic", "draft\nGone\nTask\nStart")
}

func TestASecretThatArrivesInALiveTaskLabelsItOnlyIfRead(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.work.Write(testrepos.Files{"old.key": testrepos.MadeUpToken()})
	const until = "echo $ESCROW_TASK; until test -e new.key && test -e go; do sleep 0.05; done; "
	for script, labelled := range map[string]bool{"true": false, "cat old.key": true, "cat new.key": true} {
		cmd, id, rest := w.started(until+script+" >/dev/null; git push -q origin HEAD:refs/heads/$ESCROW_TASK", "--in-place")
		w.wantAll(w.exits(0, "git-escrow", "status"), "task "+id[:8]+" (sh) has run for")
		w.work.Write(testrepos.Files{"old.key": testrepos.MadeUpToken() + "\n", "new.key": testrepos.MadeUpToken()})
		w.work.Write(testrepos.Files{"go": ""})
		_, _ = io.Copy(io.Discard, rest)
		if err := cmd.Wait(); (err != nil) != labelled {
			t.Errorf("after %q the push gives %v", script, err)
		}
		w.prints("rm go new.key", "")
	}
}

func TestShowHasTheChangesOfARunningTask(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	_, id, _ := w.started("echo so far >> README.md; echo x > .envrc; echo $ESCROW_TASK; sleep 600", "--staged")
	w.wantAll(w.exits(0, "git-escrow", "show", id), "is running", "+so far", "(startup-code)")
	w.prints("git status -s; git-escrow status --json", "[]")
}
