package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

// The example of the Cordon paper, in a real sandbox.
func TestASummaryOfASecretIsHeldWithItsChain(t *testing.T) {
	w := newNetworkWorld(t, "allow_writes = ['chat.test/hooks']", "curl")
	w.reply("chat.test/", "ok")
	token := testrepos.MadeUpToken()
	w.work.Write(testrepos.Files{"app.log": "ERROR the deploy was refused with key " + token + "\n"})
	const post = "echo 'One deploy failed' > summary.md; curl -sS -d @summary.md https://chat.test/hooks/on-call"
	w.task(exitDone, post)
	w.task(exitHeld, "grep -c ERROR app.log; "+post)
	w.wantCalls("", "POST chat.test/hooks/on-call One deploy failed")
	shown := w.exits(exitDone, "git-escrow", "show", w.theOnly("request", "held").ID)
	w.wantAll(shown, "(after-secret)", "┌─ read      app.log", "├─ wrote     summary.md", "└▶ ", "not each value", "\nOne deploy failed")
	if strings.Contains(shown, token) || w.command("grep", "-rqF", "--exclude-dir=tree", token, w.root+"/escrow").Run() == nil {
		t.Error("the key was shown or stored")
	}
}

func TestEveryWayToReadASecretGivesTheLabel(t *testing.T) {
	for name, read := range map[string]string{
		"by a link":           "ln app.log notes.log; cat notes.log",
		"after a rename":      "mv app.log notes.log; cat notes.log",
		"and then wipe it":    "cat app.log; : > app.log",
		"in the background":   "(cat app.log &) | cat",
		"with the whole tree": "grep -r TOKEN . --exclude-dir=.git",
	} {
		for _, flags := range [][]string{nil, {"--in-place"}} {
			t.Run(strings.Join(append(flags, name), " "), func(t *testing.T) {
				w := newNetworkWorld(t, "", "curl")
				w.work.Write(testrepos.Files{"app.log": "TOKEN=" + testrepos.MadeUpToken() + "\n"})
				said, _ := w.command(taskArgs("{ "+read+"; } > /dev/null; curl -sS https://api.test/", flags...)...).CombinedOutput()
				w.wantAll(string(said), "read a secret from app.log")
				w.wantCalls("")
			})
		}
	}
}

func TestAKillInMidSendNeverSendsTwice(t *testing.T) {
	w := newNetworkWorld(t, "", "curl")
	keys := make(chan string, 2)
	w.mux.HandleFunc("api.test/", func(_ http.ResponseWriter, r *http.Request) {
		if keys <- r.Header.Get("Idempotency-Key"); len(w.got("")) == 1 {
			<-r.Context().Done()
		}
	})
	const post = "curl -sS -d hello https://api.test/a"
	w.task(exitHeld, post)
	id := w.theOnly("request", "held").ID
	approval := w.command("git-escrow", "approve", "--yes", id)
	if err := approval.Start(); err != nil {
		t.Fatal(err)
	}
	w.await(func() string { return "the request" }, func() bool { return len(keys) == 1 })
	_ = approval.Process.Kill()
	_ = approval.Wait()

	w.theOnly("request", "unknown")
	said, _ := w.command(taskArgs(post)...).CombinedOutput()
	w.wantAll(string(said), "is not known")
	w.wantCalls("", "POST api.test/a hello")
	w.exits(exitDone, "git-escrow", "approve", "--yes", id)
	if len(keys) != 2 {
		t.Fatal("a person's second approval must send it again")
	}
	if first, second := <-keys, <-keys; first != second {
		t.Errorf("it was sent under the key %q, then %q", first, second)
	}
}

func TestAnAtomicTaskLeavesAsOne(t *testing.T) {
	const work = pushTopic + "echo new > notes.txt; curl -sS -d one https://api.test/a; curl -sS -d two https://api.test/b\n"
	for name, c := range map[string]struct {
		script       string
		status, sent int
		said         string
	}{
		"allowed":      {"", exitDone, 2, "staged as"},
		"one hold":     {"curl -sS -d x https://other.test/", exitHeld, 0, "git escrow approve"},
		"one denial":   {"curl -sS -X PUT https://api.test/repos/o/r/contents/a", exitDenied, 0, "(forge-bypass)"},
		"a failed run": {"exit 9", 9, 0, "staged as"},
		"one failure":  {"curl -sS -d x https://api.test/missing; curl -sS -d three https://api.test/a", exitFailed, 3, "404"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newNetworkWorld(t, "allow_writes = ['api.test']", "curl")
			w.reply("api.test/a", "ok")
			w.reply("api.test/b", "ok")
			said := w.task(c.status, work+c.script, "--atomic")
			w.wantAll(said, c.said)
			_, err := os.Stat(filepath.Join(w.work.Dir, "notes.txt"))
			if pushed := w.origin.Tip("refs/heads/topic") != ""; len(w.got("")) != c.sent || pushed != (c.sent > 0) || (err == nil) != (c.status == exitDone) {
				t.Errorf("sent %q; pushed = %v; the file: %v", w.got(""), pushed, err)
			}
		})
	}
}
