package main

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/testrepos"
)

func TestMetricsAndReload(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	origin, work := testrepos.NewProject(t, t.TempDir())
	n.run("repo", "add", "lantern", origin.Dir)
	remote := n.remote("bot", n.run("token", "add", "bot", "--repo", "lantern"))
	n.start()
	work.Commit("Harmless", testrepos.Files{"README.md": "more\n"})
	work.Git("push", remote, "HEAD:refs/heads/one")
	work.Try("push", remote, "HEAD:refs/tags/v1")

	_, metrics := n.get("/metrics")
	for _, want := range []string{
		`escrow_decisions_total{rule="new-tag",verdict="hold"} 1`, `escrow_decisions_total{rule="",verdict="allow"} 1`,
		`escrow_queue_depth{state="held"} 1`, `escrow_queue_oldest_seconds{state="held"}`,
		"escrow_admission_to_dispatch_seconds_count 1", "escrow_proposal_to_landing_seconds_count 1",
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("%s is missing from:\n%s", want, metrics)
		}
	}
	if status, _ := n.get("/readyz"); status != http.StatusOK {
		t.Errorf("/readyz answers %d", status)
	}

	// The good change comes after the broken one, so seeing it proves that serve outlived both.
	n.write("policy/own.rego", "package {")
	_ = n.process.Process.Signal(syscall.SIGHUP)
	work.Git("push", remote, "HEAD:refs/heads/two")
	n.write("policy/own.rego", `package own
findings contains {"rule": "own", "verdict": "deny", "message": "not today"} if input.kind == "push"`)
	for try := 0; ; try++ {
		_ = n.process.Process.Signal(syscall.SIGHUP)
		if said, _ := work.Try("push", remote, "HEAD:refs/tags/v1"); strings.Contains(said, "not today") {
			break
		} else if try == 200 {
			t.Fatalf("the new policy is not in force:\n%s", said)
		}
	}
}

// awaitHeirs returns a file for a command to inherit. The test's folders stay
// until every process that has it, such as the sender of a notice, has ended.
func awaitHeirs(t *testing.T) []*os.File {
	ended, inherited, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() {
		defer ended.Close()
		must(t, inherited.Close())
		must(t, ended.SetReadDeadline(time.Now().Add(2*time.Minute)))
		_, err := io.Copy(io.Discard, ended)
		must(t, err)
	})
	return []*os.File{inherited}
}

func TestAWebhookIsSignedAndDelaysNothing(t *testing.T) {
	t.Parallel()
	type delivery struct {
		header http.Header
		body   []byte
	}
	deliveries, answer := make(chan delivery, 10), make(chan bool)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		deliveries <- delivery{r.Header, body}
		<-answer
	}))
	defer receiver.Close()
	defer close(answer)

	n, secret := newNode(t), rand.Text()
	n.write("secret", "\ufeff"+secret+"\r\n")
	n.write("config.toml", "[notices]\nwebhook = '"+receiver.URL+"'\nsecret_file = '"+n.home+"/secret'\n")
	_, work := testrepos.NewProject(t, t.TempDir())
	run := n.command("run", "--no-sandbox", "--", "git", "push", "origin", "HEAD:refs/tags/<!here>```")
	run.Dir, run.ExtraFiles = work.Dir, awaitHeirs(t)
	if said, _ := run.CombinedOutput(); !strings.Contains(string(said), "held as") { // and the receiver has not answered
		t.Fatalf("%s", said)
	}
	discard := n.command("discard", n.actions()[0].ID)
	discard.ExtraFiles = run.ExtraFiles
	exitsWith(t, exitDone, discard)

	keys, _ := attest.ParsePublicKeys([]byte(n.run("key")))
	for wanted := map[string]bool{"held": true, "discarded": true}; len(wanted) > 0; {
		var d delivery
		select {
		case d = <-deliveries:
		case <-time.After(2 * time.Minute):
			t.Fatalf("no notice of %v", wanted)
		}
		var body struct{ Text, Event string }
		if err := json.Unmarshal(d.body, &body); err != nil || !strings.Contains(body.Text, "&lt;!here&gt;'''") {
			t.Fatalf("the body is %s", d.body)
		}
		delete(wanted, body.Event)
		signed := []byte(d.header.Get("Webhook-Id") + "." + d.header.Get("Webhook-Timestamp") + "." + string(d.body))
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write(signed)
		encoded, hasMAC := strings.CutPrefix(d.header.Get("Webhook-Signature"), "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil))+" v1a,")
		if signature, _ := base64.StdEncoding.DecodeString(encoded); !hasMAC || !ed25519.Verify(keys[0][:], signed, signature) {
			t.Errorf("the signatures are wrong: %v", d.header)
		}
	}
}
