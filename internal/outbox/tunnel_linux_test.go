package outbox

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/net/websocket"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/ledger"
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
	r.expect(403, "allow_tunnels", "GET", live.url, "", "Connection: Upgrade", "Upgrade: tcp")
	_, reader := r.dial("CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\nSSH-2.0-client\r\n", live.host)
	r.statusFrom(reader)
	if rest, _ := io.ReadAll(reader); len(rest)+len(live.seen())+len(w.lookups) > 0 {
		t.Errorf("got %q, and the server saw %q", rest, live.seen())
	}
	if notices := strings.Join(r.Notices(), "\n"); !strings.Contains(notices, "refused 2 tunnels to "+live.host) {
		t.Errorf("notices: %s", notices)
	}
}

// socket opens a WebSocket with a real client.
func (r *run) socket(s *standIn) (*websocket.Conn, error) {
	conn, reader := r.dial("CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", s.host)
	r.statusFrom(reader)
	settings, err := websocket.NewConfig("wss://"+s.host+"/live", s.url)
	r.must(err)
	trust := r.client.Transport.(*http.Transport).TLSClientConfig.Clone()
	trust.ServerName = settings.Location.Hostname()
	return websocket.NewClient(settings, tls.Client(conn, trust))
}

func TestAWebSocketIsAHeldConnection(t *testing.T) {
	w := newWorld(t)
	live := w.serve("https://live.test", websocket.Handler(func(conn *websocket.Conn) {
		for message := ""; websocket.Message.Receive(conn, &message) == nil; {
			_ = websocket.Message.Send(conn, conn.Request().Header.Get("Authorization")+message)
		}
	}).ServeHTTP)
	token := noise(24)
	w.env = append(w.env, "LIVE_TOKEN="+token)
	w.withSecret("app.log")
	w.allowing(fmt.Sprintf("[[credentials]]\nhost = '%s'\nenv = 'LIVE_TOKEN'", live.host), live)
	talks := func(conn *websocket.Conn, err error) bool {
		var got string
		return err == nil && websocket.Message.Send(conn, "hello "+token[:1]) == nil && websocket.Message.Receive(conn, &got) == nil &&
			got == "Bearer "+strings.Repeat("*", len(token))+"hello "+token[:1]
	}
	r := w.start(Session{})
	if first, again := talks(r.socket(live)), talks(r.socket(live)); first || again || len(w.held()) != 1 || len(live.seen())+len(w.lookups) > 0 {
		t.Fatalf("%q are held, and the server saw %q", w.held(), live.seen())
	}
	w.approve(w.nextHeld(), ledger.Held)
	if !talks(r.socket(live)) || talks(r.socket(live)) {
		t.Fatal("an approval did not open just one connection")
	}
	w.remember(w.nextHeld(), approvers.ForTask)
	first, err := r.socket(live)
	if !talks(first, err) || !talks(r.socket(live)) || !talks(r.socket(live)) {
		t.Fatal("a grant did not open every connection")
	}
	if w.read("app.log"); talks(first, nil) {
		t.Error("a connection went on after the task had read a secret")
	}

	// Whoever approves it now is told of the label.
	patient := r.session
	patient.Wait = time.Minute
	r.end()
	r.session = patient
	r, talked := w.resume(r), make(chan bool)
	go func() { talked <- talks(r.socket(live)) }()
	if w.approveListener(); !<-talked {
		t.Error("a client that waited did not get its connection")
	}
	w.start(Session{Atomic: true}).expect(403, "an atomic task cannot wait", "GET", live.url, "", "Connection: Upgrade", "Upgrade: websocket")
}

func TestAfterASecretOnlyToolsThatKeepToThemselvesPass(t *testing.T) {
	w := newWorld(t)
	server, no := w.serveTools(sdk.StreamableHTTPOptions{}), false
	server.add("count", &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: &no}, nil)
	token := w.withSecret("app.log")
	w.listing(server)
	r := w.start(Session{})
	w.read("app.log")
	a := r.agent(server, withSessions, nil)
	a.call("ran count", "count", `{}`)
	a.call("after-secret", "find_issue", `{}`)
	if a.call("holds a secret that the task read", "count", `{"words": "`+token+`"}`); server.ran() != "count" || len(w.stored(token)) > 0 {
		t.Errorf("the server ran %s, and %q hold the secret", server.ran(), w.stored(token))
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
