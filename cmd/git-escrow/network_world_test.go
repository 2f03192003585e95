package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/git-escrow/testrepos"
)

// A networkWorld has one server on loopback that stands in for every host.
// Escrow reaches it as its upstream proxy, and so looks up and dials no other.
type networkWorld struct {
	*taskWorld
	mux    *http.ServeMux
	logins sync.Map // by host, the Authorization that it wants

	mu    sync.Mutex
	calls []string // "METHOD host/path body"
}

func newNetworkWorld(t *testing.T, settings string, programs ...string) *networkWorld {
	t.Parallel()
	return startNetworkWorld(t, settings, programs...)
}

func startNetworkWorld(t testing.TB, settings string, programs ...string) *networkWorld {
	w := &networkWorld{taskWorld: newTaskWorld(t, programs...), mux: http.NewServeMux()}
	root, issue := newStandInAuthority(t)
	secure := httptest.NewUnstartedServer(w)
	secure.TLS = &tls.Config{GetCertificate: issue}
	secure.StartTLS()
	t.Cleanup(secure.Close)
	upstream := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			tunnelTo(rw, secure.Listener.Addr().String())
		} else {
			w.ServeHTTP(rw, r)
		}
	}))
	t.Cleanup(upstream.Close)
	w.write(testrepos.Files{"roots.pem": root, "escrow/config.toml": "[network]\nallow_private = ['*']\n" + settings})
	w.env = append(w.env, "HTTP_PROXY="+upstream.URL, "HTTPS_PROXY="+upstream.URL, "SSL_CERT_FILE="+w.root+"/roots.pem")
	// Toolchains that live in the real home stay where they are.
	for name, folder := range map[string]string{"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"} {
		if dir := os.Getenv(name); dir != "" {
			w.env = append(w.env, name+"="+dir)
		} else if home, err := os.UserHomeDir(); err == nil {
			w.env = append(w.env, name+"="+filepath.Join(home, folder))
		}
	}
	return w
}

func tunnelTo(w http.ResponseWriter, address string) {
	outside, err := net.Dial("tcp", address)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	defer outside.Close()
	inside, _, _ := http.NewResponseController(w).Hijack()
	defer inside.Close()
	fmt.Fprint(inside, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(outside, inside); outside.Close() }()
	_, _ = io.Copy(inside, outside)
}

func newStandInAuthority(t testing.TB) (string, func(*tls.ClientHelloInfo) (*tls.Certificate, error)) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "stand-ins"}, NotAfter: time.Now().AddDate(0, 0, 1),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	signed, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{DNSNames: []string{hello.ServerName}, NotAfter: root.NotAfter}, root, key.Public(), key)
		return &tls.Certificate{Certificate: [][]byte{leaf}, PrivateKey: key}, err
	}
}

func (w *networkWorld) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	if login, wanted := w.logins.Load(r.Host); wanted && r.Header.Get("Authorization") != login {
		rw.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(rw, "wrong login", http.StatusUnauthorized)
		return
	}
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	w.mu.Lock()
	w.calls = append(w.calls, strings.TrimSpace(fmt.Sprintf("%s %s%s %s", r.Method, r.Host, r.URL.EscapedPath(), body)))
	w.mu.Unlock()
	w.mux.ServeHTTP(rw, r)
}

// require has a host refuse every request with another Authorization.
func (w *networkWorld) require(host, login string) { w.logins.Store(host, login) }

// reply has the stand-in answer a pattern of http.ServeMux with content.
func (w *networkWorld) reply(pattern, content string) {
	w.mux.HandleFunc(pattern, func(rw http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(rw, content) })
}

// got returns the calls that start with prefix.
func (w *networkWorld) got(prefix string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) })
}

func (w *networkWorld) wantCalls(prefix string, wanted ...string) {
	w.Helper()
	if got := w.got(prefix); !slices.Equal(got, wanted) {
		w.Errorf("the server got %q, want %q", got, wanted)
	}
}

type actionRow struct{ ID, Kind, State, Task string }

// listed returns the actions of a kind in a state.
func (w *taskWorld) listed(kind, state string) []actionRow {
	w.Helper()
	var all []actionRow
	out, err := w.command("git-escrow", "status", "--all", "--json").Output()
	if err != nil || json.Unmarshal(out, &all) != nil {
		w.Fatalf("status: %v: %s", err, out)
	}
	return slices.DeleteFunc(all, func(a actionRow) bool { return a.Kind != kind || a.State != state })
}

func (w *taskWorld) theOnly(kind, state string) actionRow {
	w.Helper()
	found := w.listed(kind, state)
	if len(found) != 1 {
		w.Fatalf("want one %s %s, got %v", state, kind, found)
	}
	return found[0]
}
