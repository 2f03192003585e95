package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// startSaying starts a program, and returns what reads its standard error so far.
func (w *taskWorld) startSaying(args ...string) (process *os.Process, said func() string) {
	out, err := os.CreateTemp(w.root, "said")
	must(w, err)
	cmd := w.command(args...)
	cmd.Stderr = out
	must(w, cmd.Start())
	w.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), out.Close() })
	return cmd.Process, func() string {
		content, _ := os.ReadFile(out.Name())
		return string(content)
	}
}

func (w *taskWorld) awaitSaid(said func() string, want string) {
	w.Helper()
	w.await(func() string { return want + " in:\n" + said() }, func() bool { return strings.Contains(said(), want) })
}

func TestAKilledApprovalEndsItsPushAndBlocksNobody(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	w.task(exitHeld, "git push origin HEAD:refs/tags/v2 || true")
	id := w.listed("push", "held")[0].ID
	// The hook keeps a pipe open for as long as it lives.
	pipe := filepath.Join(w.root, "alive")
	must(t, syscall.Mkfifo(pipe, 0o600))
	must(t, os.WriteFile(w.origin.Dir+"/hooks/pre-receive", []byte("#!/bin/sh\nexec sleep 600 >"+pipe+"\n"), 0o700))
	ended := make(chan struct{})
	go func() { _, _ = os.ReadFile(pipe); close(ended) }()

	approval, said := w.startSaying("git-escrow", "approve", "--yes", id)
	w.awaitSaid(said, "escrow: waiting for "+w.origin.Dir+" to answer git push")
	_, discardSaid := w.startSaying("git-escrow", "discard", id)
	_, pushSaid := w.startSaying(taskArgs("git push origin HEAD:refs/tags/v2", "--no-sandbox")...)
	w.awaitSaid(discardSaid, "escrow: waiting for another git-escrow to finish with refs/tags/v2 of "+w.origin.Dir)
	w.awaitSaid(pushSaid, "remote: escrow: waiting for another git-escrow to finish with refs/tags/v2")

	must(t, os.Remove(w.origin.Dir+"/hooks/pre-receive"))
	must(t, approval.Kill())
	w.await(func() string { return "the remote's hook to end" }, func() bool {
		select {
		case <-ended:
			return true
		default:
			return false
		}
	})
	w.awaitSaid(pushSaid, "HEAD -> v2")
}

func TestAFullDiskLeavesAWayOut(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t, "unshare", "mount")
	// It runs again in namespaces of its own, where anyone may mount.
	if os.Getenv("ESCROW_TEST_MAY_MOUNT") == "" {
		again := exec.Command("unshare", "--map-root-user", "--mount", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		again.Env = append(os.Environ(), "ESCROW_TEST_MAY_MOUNT=1")
		if said, err := again.CombinedOutput(); err != nil || !strings.Contains(string(said), "--- PASS") {
			t.Fatalf("%v: %s", err, said)
		}
		return
	}
	state := w.root + "/escrow"
	must(t, os.MkdirAll(state, 0o700))
	w.exits(exitDone, "mount", "-t", "tmpfs", "-o", "size=8m,nr_inodes=300,mode=700", "tmpfs", state)
	t.Cleanup(func() { _ = w.command("umount", "--lazy", state).Run() })
	w.task(exitHeld, `git switch -qc big; head -c 600000 /dev/urandom | base64 >big.txt; git add .; git commit -qm Big
		for n in $(seq 20); do git tag t$n; done; git push -q --tags origin || true`, "--no-sandbox")
	held := w.listed("push", "held")

	// Whatever a command leaves free is taken again before the next.
	onFullDisk := func(args ...string) string {
		w.exits(exitDone, "sh", "-c", `cd "$1"; cat /dev/zero >>filler; while true >filler$$-$((n+=1)); do :; done`, "sh", state)
		return w.exits(exitDone, append([]string{"git-escrow"}, args...)...)
	}
	w.wantAll(onFullDisk("status"), held[0].ID[:8])
	w.wantAll(onFullDisk("discard", held[0].ID), "discarded")
	w.wantAll(onFullDisk("discard", held[0].Task), "discarded "+held[19].ID[:8])
	w.wantAll(onFullDisk("gc"), "removed 1 stage")
	w.exits(exitDone, "sh", "-c", `rm "$1"/filler?*`, "sh", state) // the large one stays
	w.task(exitDone, "git push -q origin main:refs/heads/small", "--no-sandbox")
	w.exits(exitDone, "git-escrow", "log", "verify")
}

func TestRacingPushersLeaveNothingAdmitted(t *testing.T) {
	t.Parallel()
	w := newTaskWorld(t)
	const pushers = 8
	w.exits(exitDone, "git-escrow", "hook", "install", w.origin.Dir)
	w.exits(exitDone, "git", "push", "-q", "origin", "main:shared")
	// Git runs this after pre-receive, so all are admitted before any moves the ref.
	w.write(testrepos.Files{"arrived/.keep": ""})
	meet := fmt.Sprintf("#!/bin/sh\ncd %s/arrived; touch $3; for i in $(seq 600); do [ $(ls | wc -l) -lt %d ] || break; sleep 0.1; done\n", w.root, pushers)
	must(t, os.WriteFile(w.origin.Dir+"/hooks/update", []byte(meet), 0o700))
	var pushes sync.WaitGroup
	for n := range pushers {
		push := fmt.Sprintf("git push -q origin $(git commit-tree -p main -m Race%d main^{tree}):shared", n)
		pushes.Go(func() { _ = w.command("sh", "-c", push).Run() })
	}
	pushes.Wait()

	// Any command would recover them first, so this reads the ledger itself.
	l, err := ledger.Connect(t.Context(), ledger.Options{Dir: w.root + "/escrow"})
	must(t, err)
	defer l.Close()
	records, err := l.Records(t.Context(), ledger.Filter{Target: "refs/heads/shared"})
	must(t, err)
	states := map[ledger.State]int{}
	for _, r := range records {
		states[r.State]++
	}
	if len(states) != 2 || states[ledger.Released] != 2 || states[ledger.Stale] != pushers-1 {
		t.Errorf("the pushes are %v", states)
	}
}
