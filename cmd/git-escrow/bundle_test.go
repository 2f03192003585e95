package main

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

func TestServeFollowsTheBundleAndCountsAudits(t *testing.T) {
	t.Parallel()
	testrepos.Need(t, "opa")
	n, publisher := newNode(t), newNode(t)
	site := httptest.NewServer(http.FileServer(http.Dir(publisher.home)))
	defer site.Close()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(t, err)
	publisher.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	publisher.write("rules/own.rego", `package own
findings contains {"rule": "own", "verdict": "deny", "message": "not today"} if input.kind == "push"`)
	publish := func(revision string) {
		build := exec.Command("sh", "-c", "opa build --bundle rules --signing-key key.pem --revision "+revision+" --output next && mv next bundle")
		build.Dir = publisher.home
		exitsWith(t, 0, build)
	}
	await := func(metric string) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
			if _, metrics := n.get("/metrics"); strings.Contains(metrics, metric+"\n") {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("%s is missing from:\n%s", metric, metrics)
			}
		}
	}
	publish("1")
	n.write("keys.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	n.write("config.toml", "[bundle]\nurl = '"+site.URL+"/bundle'\nkey_file = 'keys.pem'\nrefresh = '1s'\n")
	origin, work := testrepos.NewProject(t, t.TempDir())
	n.run("hook", "install", "--audit", origin.Dir)
	work.Git("push", "origin", "HEAD:refs/heads/one")
	n.start()
	await(`escrow_audit_rules_total{rule="own",verdict="deny"} 1`)
	publish("2")
	await("escrow_bundle_revision 2")
	site.Close()
	await("escrow_bundle_failing 1")
	await("escrow_bundle_revision 2")
}
