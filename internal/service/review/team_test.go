package review

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/service/server"
	"example.com/git-escrow/testrepos"
)

// TestTwoNodesBehindNginx has one node take the pushes, start each sign-in and show the
// actions. The other, which speaks TLS itself, finishes each sign-in and gets every form.
func TestTwoNodesBehindNginx(t *testing.T) {
	front, key := testrepos.FreeAddress(t), attest.NewKey().Public()
	public := "https://" + strings.Replace(front, "127.0.0.1", publicName, 1)
	// A secret with signs that must be escaped on their way to the provider.
	secret := rand.Text() + "+/%="
	issuer := startProvider(t, secret, public+"/review/callback")
	settings := fmt.Sprintf("ledger.url = %q\n"+oidcSettings, testrepos.StartPostgres(t).NewDatabase(t), public, issuer, "escrow")
	settings += fmt.Sprintf("key = %q\n", key.PEM())
	homes := []string{t.TempDir(), t.TempDir()}
	for _, home := range homes {
		testrepos.Must(t, os.WriteFile(filepath.Join(home, "config.toml"), []byte(settings), 0o600))
		testrepos.Must(t, os.WriteFile(filepath.Join(home, "secret"), []byte(secret), 0o600))
	}
	w := newWorldAt(t, false, homes[0])
	w.must(os.Link(filepath.Join(homes[0], "key.pem"), filepath.Join(homes[1], "key.pem")))
	endpoint, trust := newCertificate(t)
	second, stopSecond := w.serveAt(New(w.open(homes[1]), Options{}), endpoint)
	startNginx(t, endpoint, front, w.url, second)
	b := startBrowser(t, trust)

	w.work.Git("remote", "set-url", "origin", "https://bot:"+w.token+"@"+front+"/lantern.git")
	w.work.Env = append(w.work.Env, "GIT_SSL_CAINFO="+endpoint.TLSCert)
	whole := w.hold("whole", testrepos.Risky())
	mixed := w.hold("mixed", widened(), testrepos.Files{"note.txt": "a note\n"})

	signIn := func(name string) {
		b.click("#sign-in")
		b.until("document.querySelector('[name=login]')")
		b.do(chromedp.SetValue("[name=login]", name), chromedp.SetValue("[name=password]", "any"))
		b.click("button[type=submit]")
		b.until("document.querySelector('[value=consent]')")
		b.click("button[type=submit]")
	}
	b.open(public + Prefix + whole.Short())
	b.click("#sign-in")
	b.click("a[href$=abort]")
	b.see("The provider did not sign you in")
	b.click("main a")
	signIn("dev")
	b.see("not an approver")
	b.see("dev@example.com")
	b.forgetCookies()
	b.open(public + Prefix + whole.Short())
	signIn("reviewer")
	b.see("Why it is held")
	if at := b.value("location.href"); at != public+Prefix+whole.Short() {
		t.Errorf("the sign-in went on to %s", at)
	}
	b.click("#approve")
	b.see("It has landed")
	if got := w.wantState(whole, ledger.Released).Approvers; !slices.Equal(got, []string{"reviewer"}) {
		t.Errorf("approved by %q", got)
	}
	b.click("#outcome a")
	b.see("The signature is good")

	b.open(public + Prefix + mixed.ID)
	b.press("jxa\r")
	b.see("It has landed")
	if got := w.origin.Git("diff", "--name-only", "main", "mixed"); strings.TrimSpace(got) != "note.txt" {
		t.Errorf("the remote's branch changes %q", got)
	}
	w.wantState(mixed, ledger.Stale)

	b.open(public + Prefix + "?tab=all&repo=Origin.git")
	b.see("Push whole")
	b.click("[action=sign-out] button")
	b.see("Sign in with")

	// With no proxy between: a link of the first node signs in at the second.
	last := w.hold("last", widened())
	link, err := w.server.LinkFor(t.Context(), key)
	w.must(err)
	b.open(second + Prefix + last.ID)
	b.open(second + link)
	b.click("#discard")
	b.see("It was discarded")
	w.wantState(last, ledger.Discarded)
	b.wantQuiet()

	logs := []string{w.stop(), stopSecond()}
	for page, node := range map[string]int{"git-receive-pack": 0, "/review/callback": 1, "/review/approve": 1, "/review/leave-out": 1} {
		if !strings.Contains(logs[node], page) || strings.Contains(logs[1-node], page) {
			t.Errorf("%s should have gone to node %d alone:\n%s", page, node, strings.Join(logs, "\n"))
		}
	}
}

// newCertificate returns the files of a certificate for loopback and publicName, and what makes a browser trust it.
func newCertificate(t *testing.T) (server.Endpoint, chromedp.ExecAllocatorOption) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testrepos.Must(t, err)
	wanted := &x509.Certificate{DNSNames: []string{publicName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	wanted.Subject.CommonName = publicName
	signed, err := x509.CreateCertificate(rand.Reader, wanted, wanted, key.Public(), key)
	testrepos.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testrepos.Must(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	testrepos.Must(t, err)
	files := server.Endpoint{TLSCert: filepath.Join(t.TempDir(), "cert.pem"), TLSKey: filepath.Join(t.TempDir(), "key.pem")}
	testrepos.Must(t, os.WriteFile(files.TLSCert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600))
	testrepos.Must(t, os.WriteFile(files.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	digest := sha256.Sum256(public)
	return files, chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(digest[:]))
}

// startProvider starts the npm package oidc-provider, and returns its issuer.
func startProvider(t *testing.T, secret, redirect string) string {
	node, address := testrepos.Need(t, "node"), testrepos.FreeAddress(t)
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		module := filepath.Join(bin, "../lib/node_modules/oidc-provider/lib/index.js")
		if _, err := os.Stat(module); err == nil {
			testrepos.StartService(t, exec.Command(node, "testdata/provider.mjs", module, address, secret, redirect), testrepos.Listening(address))
			return "http://" + address
		}
	}
	t.Skip("oidc-provider is missing; \"npm install --global\" installs it")
	return ""
}

const nginxSettings = `daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	ssl_certificate %s; ssl_certificate_key %s;
	map $request_method$uri $node { default %s; ~^POST/review/ %s; GET/review/callback %[4]s; }
	server { listen %s ssl; %s }
}`

// startNginx serves the nodes at front as the manual says.
func startNginx(t *testing.T, tls server.Endpoint, front, first, second string) {
	manual, err := os.ReadFile("../../../docs/operations.md")
	testrepos.Must(t, err)
	location := strings.Replace(string(regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(manual)[1]), "http://127.0.0.1:8418", "$node", 1)
	dir := t.TempDir()
	testrepos.Must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxSettings, tls.TLSCert, tls.TLSKey, first, second, front, location), 0o600))
	testrepos.StartService(t, exec.Command(testrepos.Need(t, "nginx"), "-p", dir, "-c", "nginx.conf", "-e", "stderr"), testrepos.Listening(front))
}
