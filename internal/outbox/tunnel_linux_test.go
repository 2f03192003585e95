package outbox

import (
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// echo answers an upgrade, and then sends back what it gets.
func echo(w http.ResponseWriter, _ *http.Request) {
	conn, buffered, _ := http.NewResponseController(w).Hijack()
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	_, _ = io.Copy(conn, buffered)
}

const upgrade = "HTTP/1.1\r\nHost: %[1]s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"

func TestTunnelsAreRefusedAndCounted(t *testing.T) {
	w := newWorld(t)
	live := w.serve("https://live.test", echo)
	w.allowing("", live)
	r := w.start(Session{})
	r.expect(403, "allow_tunnels", "GET", live.url, "", "Connection: Upgrade", "Upgrade: websocket")
	_, reader := r.dial("CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\nSSH-2.0-client\r\n", live.host)
	r.statusFrom(reader)
	if rest, _ := io.ReadAll(reader); len(rest)+len(live.seen())+len(w.lookups) > 0 {
		t.Errorf("got %q, and the server saw %q", rest, live.seen())
	}
	if notices := strings.Join(r.Notices(), "\n"); !strings.Contains(notices, "refused 2 tunnels to "+live.host) {
		t.Errorf("notices: %s", notices)
	}
}

func TestAnAllowedTunnelIsCutOnceTheTaskReadsASecret(t *testing.T) {
	for name, opening := range map[string]string{
		"websocket": "GET http://%[1]s/ " + upgrade,
		"raw":       "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\nEscrow-Quiet: 1\r\n\r\nGET / " + upgrade,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			live := w.serve("http://live.test", echo)
			w.withSecret(".env")
			w.allowing(fmt.Sprintf("allow_tunnels = ['%s']", live.host), live)
			r := w.start(Session{})
			conn, reader := r.dial(opening, live.host)
			status := r.statusFrom(reader)
			fmt.Fprintln(conn, "before")
			if line, _ := reader.ReadString('\n'); status != 101 || line != "before\n" {
				t.Fatalf("got %d, then %q", status, line)
			}
			w.read(".env")
			fmt.Fprintln(conn, "after")
			if line, _ := reader.ReadString('\n'); line != "" {
				t.Errorf("%q went through", line)
			}
			if _, reader := r.dial(opening, live.host); r.statusFrom(reader) != 403 {
				t.Error("a new tunnel was not refused")
			}
		})
	}
}

func TestOnlyModelHostsAreTunnelledUnread(t *testing.T) {
	w := newWorld(t)
	secure, plain, local := w.serve("https://model.test", nil), w.serve("http://model.test", nil), w.serve("http://127.0.0.1", nil)
	token := w.withSecret(".env")
	w.open("")
	r := w.start(Session{Models: []string{secure.host, plain.url + "/v1", local.url}})
	w.read(".env")
	// The client now trusts the server's own authority, and not the task's.
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.servers.PEM())
	r.client.Transport.(*http.Transport).TLSClientConfig.RootCAs = roots
	r.expect(200, "pong", "POST", secure.url, token)
	r.expect(200, "pong", "POST", plain.url, token)

	inside, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	go func() { _ = r.ServeDirect(inside, r.Loopback()[0]) }()
	r.client.Transport = &http.Transport{}
	r.expect(200, "pong", "POST", "http://"+inside.Addr().String(), token)
	if len(local.seen()) != 1 || plain.seen()[0].body != token {
		t.Errorf("the models saw %q and %q", local.seen(), plain.seen())
	}
}
