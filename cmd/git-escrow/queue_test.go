package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

const riskyCommit = "git switch -qc topic; echo '      - run: npm dist-tag ls' >>" + testrepos.ReleaseWorkflow + "; git commit -qam 'Edit the release'; "

func (w *taskWorld) has(name string) bool {
	_, err := os.Stat(filepath.Join(w.work.Dir, name))
	return err == nil
}

func TestAnApprovedPushAppliesNoFileThatItDidNotShow(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.task(exitHeld, riskyCommit+"git push -q origin topic || true; rm src/index.js")
	push, files := w.theOnly("push", "held"), w.theOnly("files", "held")
	p := w.openPages()
	w.wantAll(p.open(push.ID), "Approve all 2", "src/index.js deleted")
	w.wantAll(p.open(push.Task), "1 thing waits", "decided as one", "on main", "succeeded")
	if only := p.open("select?id=" + push.ID); strings.Contains(only, "src/index.js") {
		t.Errorf("the push alone shows the files:\n%s", only)
	}
	w.wantAll(p.press("approve"), "It has landed")
	if !w.has("src/index.js") || w.origin.Tip("refs/heads/topic") == "" {
		t.Fatal("the deletion was applied, or the push has not landed")
	}
	w.exits(0, "git-escrow", "approve", "--yes", files.ID)
	if w.has("src/index.js") {
		t.Error("the files were not applied")
	}
}

func TestOneChangeInAPushAndInFilesIsDecidedOnce(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.task(exitHeld, riskyCommit+"git push -q origin topic || true; echo note >note.txt")
	p := w.openPages()
	p.open(w.theOnly("files", "held").ID)
	w.wantAll(p.press("approve"), "Nothing of this task waits")
	if !w.has("note.txt") || w.origin.Tip("refs/heads/topic") != w.work.Tip("refs/heads/topic") {
		t.Error("a part has not landed")
	}
}

func TestApproveAsksOnceAboutAPushAndItsFiles(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "bash")
	w.env = append(w.env, "PAGER=cat")
	w.task(exitHeld, riskyCommit+"git push -q origin topic || true; echo note >note.txt")
	s := newUsersShell(w)
	s.press("git-escrow approve "+w.theOnly("push", "held").ID+"; echo status $?\n", "note.txt", "these 2 actions", "quit]")
	s.press("y\n", "status 0")
	w.wantNothingHeld()
}

func TestAPageDiscardsAnAtomicTaskWhole(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"held":   riskyCommit + "git push -q origin topic",
		"denied": "git push -q origin main:harmless; echo 'token = " + testrepos.MadeUpToken() + "' >token.txt",
	} {
		w := newTaskWorld(t)
		w.task(map[string]int{"held": exitHeld, "denied": exitDenied}[name], script, "--atomic")
		p, files := w.openPages(), w.theOnly("files", name)
		w.wantAll(p.open(files.ID), "Discard the whole task")
		w.wantAll(p.press("discard"), "It was discarded")
		w.wantNothingHeld()
		if w.exits(exitFailed, "git-escrow", "approve", "--yes", files.Task); strings.Count(w.origin.Git("branch"), "\n") > 1 {
			t.Errorf("%s: a part has landed", name)
		}
	}
}

func TestNotesReachTheResumedTask(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.task(exitHeld, "git tag v2; git push -q origin v2 || true; git tag -d v2")
	held := w.theOnly("push", "held")
	w.exits(0, "git-escrow", "note", held.Task, "why a tag?")
	w.exits(0, "git-escrow", "discard", "-m", "no release today", held.ID)
	const read = "cat ~/.claude/CLAUDE.md"
	w.wantAll(w.task(0, read+" | sed 's/^/told: /'", "--profile", "claude", "--resume", held.Task),
		"told: - "+held.ID[:8]+" (push tag v2", "wrote: why a tag?", "discarded it: no release today")
	w.wantNothingHeld()
	w.wantAll(w.exits(exitFailed, taskArgs("true", "--resume", held.Task)...), "nothing of it waits")
	w.exits(0, "git-escrow", "log", "verify")
}

func TestStatusGroupsByTaskAndDiscardTakesWhatIsStale(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.task(exitHeld, riskyCommit+"git push -q origin topic || true; echo theirs >note.txt")
	w.task(7, "git tag v2; git push -q origin v2 || true; git tag -d v2; exit 7")
	w.work.Write(testrepos.Files{"note.txt": "mine\n"})
	w.origin.Git("branch", "topic", "main")
	w.wantAll(w.exits(0, "git-escrow", "status", "--repo", "."), "sh in "+w.work.Dir+" on main", "ago, succeeded", "failed with status 7", "conflict: ", "note.txt")
	w.wantAll(w.exits(0, "git-escrow", "status", "--repo", "elsewhere"), "nothing waits")
	var listed []struct {
		Outlook  struct{ Kind string }
		TaskInfo struct{ Command, Outcome string } `json:"task_info"`
	}
	must(t, json.Unmarshal([]byte(w.exits(0, "git-escrow", "status", "--json")), &listed))
	if len(listed) != 3 || listed[1].Outlook.Kind != "conflict" || listed[1].TaskInfo.Outcome != "succeeded" {
		t.Errorf("status lists %+v", listed)
	}

	w.exits(exitUsage, "git-escrow", "discard")
	w.wantAll(w.exits(exitFailed, "git-escrow", "discard", "--stale"), "push topic", "no terminal")
	w.exits(0, "git-escrow", "discard", "--stale", "--yes")
	if w.wantAll(w.exits(0, "git-escrow", "discard", "--older-than", "1d", "--yes"), "no work"); len(w.held()) != 2 {
		t.Errorf("held: %v", w.held())
	}
	w.exits(0, "git-escrow", "discard", "--older-than", "1ms", "--yes")
	w.wantNothingHeld()
}

func TestApproveGoesThroughTheQueue(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "bash")
	w.env = append(w.env, "PAGER=cat")
	for _, tags := range []string{"v2 v3", "v4", "v5 v6", "v7"} {
		w.task(exitHeld, "for v in "+tags+"; do git push -q origin main:refs/tags/$v || true; done")
	}
	w.exits(exitUsage, "git-escrow", "approve")
	s := newUsersShell(w)
	s.press("git-escrow approve -m planned; echo status $?\n", "1 of 4", "these 2 actions", "[yes, no, each, discard, quit]")
	s.press("y\n", "2 of 4", "[yes, no, discard, quit]")
	s.press("d\n", "Tell the agent why")
	s.press("too early\n", "3 of 4", "each, discard, quit]")
	s.press("e\n", "tag v5", "quit]")
	s.press("n\n", "tag v6", "quit]")
	s.press("y\n", "4 of 4", "quit]")
	s.press("q\n", "status 3")
	if tags := strings.Join(strings.Fields(w.origin.Git("tag")), " "); !strings.HasSuffix(tags, "v2 v3 v6") || len(w.held()) != 2 {
		t.Errorf("the remote has %s, and held are %v", tags, w.held())
	}
	w.wantAll(w.exits(0, "git-escrow", "status", "--all"), "approved it: planned", "discarded it: too early")
	w.wantAll(w.exits(0, "git-escrow", "log"), "planned")
}

func TestExceptLeavesAFileOutOfAHeldPush(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.task(exitHeld, "echo note >note.txt; git add note.txt; "+riskyCommit+"git push -q origin topic || true")
	held := w.theOnly("push", "held")
	w.wantAll(w.exits(exitFailed, "git-escrow", "approve", "--yes", "--except-commit", "0000", held.ID), "does not name one commit")
	w.exits(0, "git-escrow", "approve", "--yes", "--except", ".github", held.ID)
	if got := strings.TrimSpace(w.origin.Git("diff", "--name-only", "main", "topic")); got != "note.txt" || w.has("note.txt") {
		t.Errorf("the remote's branch changes %q, and the checkout has the files: %v", got, w.has("note.txt"))
	}
}

func TestAnApprovedPushAppliesNoIgnoredFile(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.work.Write(testrepos.Files{".git/info/exclude": "out.txt\n"})
	w.task(exitHeld, riskyCommit+"git push -q origin topic || true; echo built >out.txt")
	w.approveOnly("push")
	if w.theOnly("files", "held"); w.has("out.txt") {
		t.Error("a file that the push did not show was applied")
	}

	// Files that hold nothing more than the push need no second answer.
	w = newTaskWorld(t)
	w.task(exitHeld, riskyCommit+"git push -q origin topic || true")
	w.approveOnly("push")
	w.wantNothingHeld()
}

func TestNothingLandsOfARunningAtomicTaskThatWasDiscardedWhole(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	cmd := w.command(taskArgs("git push -q origin main:first; read -r line; git push -q origin main:second", "--atomic")...)
	in, err := cmd.StdinPipe()
	must(t, err)
	must(t, cmd.Start())
	w.await(func() string { return "the first push" }, func() bool { return len(w.listed("push", "held")) == 1 })
	p := w.openPages()
	p.open(w.theOnly("push", "held").ID)
	w.wantAll(p.press("discard"), "It was discarded")
	_, err = in.Write([]byte("go on\n"))
	must(t, err)
	if cmd.Wait() == nil || w.origin.Tip("refs/heads/second") != "" {
		t.Error("the task succeeded, or its later push has landed")
	}
	w.wantAll(w.exits(exitFailed, "git-escrow", "approve", "--yes", w.theOnly("push", "held").ID), "discarded whole")
}

func TestAWalkFromAfarDiscardsAnAtomicTaskWhole(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "bash")
	w.env = append(w.env, "PAGER=cat")
	w.task(exitHeld, riskyCommit+"git push -q origin topic", "--atomic")
	address := testrepos.FreeAddress(w)
	testrepos.StartService(w, w.command("git-escrow", "serve", "--listen", address), testrepos.Listening(address))
	s := newUsersShell(w)
	s.press("git-escrow approve --server http://"+address+"; echo status $?\n", "discard, quit]")
	s.press("d\n", "Tell the agent why")
	s.press("\n", "status 0")
	w.wantNothingHeld()
	if w.origin.Tip("refs/heads/topic") != "" {
		t.Error("a part has landed")
	}
}

func TestATasksApprovalStopsAtWhatGoesWrong(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.task(exitHeld, "for v in v2 v3; do git push -q origin main:refs/tags/$v || true; done")
	must(t, os.MkdirAll(w.origin.Dir+"/hooks", 0o755))
	must(t, os.WriteFile(w.origin.Dir+"/hooks/update", []byte("#!/bin/sh\n[ $1 != refs/tags/v2 ]\n"), 0o755))
	w.wantAll(w.exits(exitFailed, "git-escrow", "approve", "--yes", w.listed("push", "held")[0].Task), "was not approved, since it may build on")
	if w.theOnly("push", "held"); w.origin.Tip("refs/tags/v3") != "" {
		t.Error("the later push has landed")
	}
}
