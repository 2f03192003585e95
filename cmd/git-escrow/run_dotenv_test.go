package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/git-escrow/testrepos"
)

func (w *taskWorld) dotenv() string {
	content, _ := os.ReadFile(filepath.Join(w.work.Dir, ".env"))
	return string(content)
}

func (w *taskWorld) wantDotenv(want string) {
	w.Helper()
	if got := w.dotenv(); got != want {
		w.Fatalf(".env has %q, want %q", got, want)
	}
}

func TestATaskEditsDotenvWithoutItsSecrets(t *testing.T) {
	t.Parallel()
	w, token, rotated := newTaskWorld(t), testrepos.MadeUpToken(), testrepos.MadeUpToken()
	file := func(token, port string) string { return "TOKEN=" + token + "\nA=1\nB=2\nPORT=" + port + "\n" }
	w.work.Write(testrepos.Files{".env": file(token, "1"), ".git/info/exclude": ".env\n"})
	said := w.task(exitDone, "cat .env; sed -i s/PORT=1/PORT=2/ .env; cp .env copy.txt; git add copy.txt; git commit -qm Copy; git push -q origin HEAD:topic")
	if w.wantAll(said, "TOKEN=ghp_EscrowStandIn", "stand-ins for TOKEN", "--env NAME"); strings.Contains(said+w.origin.Git("show", "topic:copy.txt"), token) {
		t.Fatalf("the secret got out:\n%s", said)
	}
	w.wantDotenv(file(token, "2"))

	// The user replaces the key while the task's edit waits to be resumed.
	id := regexp.MustCompile(`--resume (\w+)`).FindStringSubmatch(w.task(1, "sed -i s/PORT=2/PORT=3/ .env; false"))[1]
	w.work.Write(testrepos.Files{".env": file(rotated, "2")})
	w.task(exitHeld, "grep StandIn .env; grep PORT=3 .env; git push -q origin HEAD:resumed", "--resume", id)
	w.approveOnly("files")
	w.wantDotenv(file(rotated, "3"))
	w.exits(exitDone, "git-escrow", "undo", id)
	w.wantDotenv(file(rotated, "2"))

	w.wantAll(w.task(exitHeld, "sed -i s/TOKEN/PUBLIC_TOKEN/ .env"), "uncommitted-work", "lacks the real value of TOKEN")
	w.wantDotenv(file(rotated, "2"))
	w.write(testrepos.Files{"escrow/config.toml": "[sandbox]\nenv = ['TOKEN']\n"})
	w.wantAll(w.task(exitDone, "cat .env; git push -q origin HEAD:let-in"), rotated)
}

func TestALiveTaskGetsNewSecretsAsStandIns(t *testing.T) {
	t.Parallel()
	w, first, second := newTaskWorld(t), testrepos.MadeUpToken(), testrepos.MadeUpToken()
	w.work.Write(testrepos.Files{".env": "FIRST=" + first + "\n", ".git/info/exclude": ".env\n"})
	_, said := w.startSaying(taskArgs(`echo PORT=1 >> .env; until grep -qs SECOND .env; do sleep 0.05; done
		cat .env >&2; echo PORT=2 >> .env; git push -q origin HEAD:topic; echo pushed >&2`, "--in-place")...)
	w.await(w.dotenv, func() bool { return w.dotenv() == "FIRST="+first+"\nPORT=1\n" })
	both := "SECOND=" + second + "\n" + w.dotenv()
	w.work.Write(testrepos.Files{".env": both})
	w.awaitSaid(said, "applied the task's changes")
	if w.wantAll(said(), "SECOND=ghp_EscrowStandIn", "pushed"); strings.Contains(said(), first) || strings.Contains(said(), second) {
		t.Errorf("the task saw a secret:\n%s", said())
	}
	w.wantDotenv(both + "PORT=2\n")
}

func TestASecretGoesToItsIssuerAndElsewhereOnceApproved(t *testing.T) {
	w, github, own := newNetworkWorld(t, "", "curl"), testrepos.MadeUpToken(), "q7"+rand.Text()
	w.work.Write(testrepos.Files{".env": "GITHUB_TOKEN=" + github + "\nSHOP_KEY=" + own + "\n"})
	w.require("api.github.com", "Bearer "+github)
	w.require("shop.test", basicAuth(own, ""))
	w.mux.HandleFunc("/", func(rw http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(rw, "answered", r.Header.Get("Authorization"))
	})
	const shop = ". ./.env; curl -sS -u $SHOP_KEY: "
	said := w.task(exitHeld, shop+`https://shop.test/one; curl -sS -H "Authorization: Bearer $GITHUB_TOKEN" https://api.github.com/user`)
	w.wantAll(said, "answered Bearer ****", "the real value of SHOP_KEY in ", "would go to shop.test")
	w.wantCalls("", "GET api.github.com/user")
	w.wantAll(w.exits(exitDone, "git-escrow", "show", w.theOnly("request", "held").ID), "escrow puts in the real value of SHOP_KEY")
	w.approveOnly("request")
	w.wantAll(w.exits(exitDone, "git-escrow", "trusted"), "shop.test  with secrets: SHOP_KEY")

	w.wantAll(w.task(exitDone, shop+"https://shop.test/two"), "answered Basic ****")
	said = w.task(exitHeld, shop+"-d key=$SHOP_KEY https://shop.test/orders; "+shop+"http://shop.test/plain; "+shop+"https://other.test/")
	w.wantAll(said, "the stand-in for SHOP_KEY in its path or body")
	w.wantCalls("", "GET api.github.com/user", "GET shop.test/one", "GET shop.test/two")
	if held := w.listed("request", "held"); len(held) != 3 {
		t.Errorf("%d requests wait, want 3", len(held))
	}
}
