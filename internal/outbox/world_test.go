package outbox

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/text"
)

// A world is a boundary with the outbox, and stand-in servers on loopback. Its
// resolver is its own, and answers every name with loopback.
type world struct {
	testing.TB
	home     config.Home
	checkout string
	env      []string
	servers  *proxy.Authority // signs the stand-ins' certificates
	boundary *boundary.Boundary
	door     *Door

	mu      sync.Mutex
	lookups []string
}

func newWorld(t testing.TB) *world {
	w := &world{TB: t, home: config.HomeAt(t.TempDir()), checkout: t.TempDir()}
	var err error
	w.servers, err = proxy.NewAuthority("stand-ins")
	w.must(err)
	user := t.TempDir()
	w.write(filepath.Join(user, "roots.pem"), string(w.servers.PEM()))
	w.env = []string{"HOME=" + user, "SSL_CERT_FILE=" + filepath.Join(user, "roots.pem")}
	return w
}

func (w *world) must(err error) {
	if w.Helper(); err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(name, content string) {
	w.must(os.MkdirAll(filepath.Dir(name), 0o700))
	w.must(os.WriteFile(name, []byte(content), 0o600))
}

// open starts escrow with these settings, as a new process would.
func (w *world) open(settings string, args ...any) {
	w.write(w.home.File(), fmt.Sprintf(settings, args...))
	b, err := boundary.Open(context.Background(), w.home)
	w.must(err)
	w.Cleanup(func() { b.Close() })
	w.boundary, w.door = b, newDoor(b, w.env, &net.Resolver{PreferGo: true, Dial: w.dialResolver})
	b.Register(w.door)
}

// allowing opens a world in which the outbox may reach these stand-ins. More
// goes on under [network].
func (w *world) allowing(more string, servers ...*standIn) {
	var addresses []string
	for _, s := range servers {
		addresses = append(addresses, fmt.Sprintf("%q", s.address))
	}
	w.open("[network]\nallow_private = [%s]\n%s", strings.Join(addresses, ", "), more)
}

func (w *world) dialResolver(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	go func() {
		defer ours.Close()
		var size uint16
		var message dnsmessage.Message
		_ = binary.Read(ours, binary.BigEndian, &size)
		query := make([]byte, size)
		if _, err := io.ReadFull(ours, query); err != nil || message.Unpack(query) != nil {
			return
		}
		question := message.Questions[0]
		w.mu.Lock()
		w.lookups = append(w.lookups, question.Name.String())
		w.mu.Unlock()
		message.Response, message.Authoritative, message.Additionals = true, true, nil
		if question.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Type: question.Type, Class: question.Class},
				Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
			}}
		}
		reply, _ := message.Pack()
		_, _ = ours.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
	}()
	return theirs, nil
}

// A call is a request as a stand-in got it.
type call struct {
	method, target, body string
	header               http.Header
}

type standIn struct {
	url, host, address string // address is on loopback, and host is its name and port

	mu    sync.Mutex
	calls []call
}

// serve starts a stand-in at a base such as "https://api.test". With no handler it answers "pong".
func (w *world) serve(base string, handler http.HandlerFunc) *standIn {
	s := &standIn{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.calls = append(s.calls, call{r.Method, r.RequestURI, string(body), r.Header})
		s.mu.Unlock()
		if r.Body = io.NopCloser(bytes.NewReader(body)); handler != nil {
			handler(rw, r)
		} else {
			fmt.Fprint(rw, "pong")
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	scheme, name, _ := strings.Cut(base, "://")
	if scheme == "https" {
		leaf, err := w.servers.Leaf(name)
		w.must(err)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{*leaf}}
		server.StartTLS()
	} else {
		server.Start()
	}
	w.Cleanup(server.Close)
	s.address = server.Listener.Addr().String()
	s.host = strings.Replace(s.address, "127.0.0.1", name, 1)
	s.url = scheme + "://" + s.host
	return s
}

func (s *standIn) seen() []call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

// A run is one task's proxy, with a client that trusts only the task's authority.
type run struct {
	*world
	*Proxy
	task    string
	address string
	client  *http.Client
}

func (w *world) start(session Session) *run {
	ctx := context.Background()
	session.Actor, session.Task = facts.Actor{Name: "agent", Agent: true}, strings.ToLower(rand.Text()[:16])
	task := &ledger.Task{Task: facts.Task{ID: session.Task, Confined: true}, Checkout: text.Raw(w.checkout), Atomic: session.Atomic, StartedAt: time.Now()}
	w.must(w.boundary.Store().SaveTask(ctx, task))
	return w.runTask(task, session)
}

// resume starts another run of a task.
func (w *world) resume(r *run) *run {
	task, err := w.boundary.Ledger().Task(context.Background(), r.task)
	w.must(err)
	return w.runTask(task, r.session)
}

func (w *world) runTask(task *ledger.Task, session Session) *run {
	ctx := context.Background()
	files, err := lineage.Survey(ctx, w.checkout, lineage.OnDisk(w.checkout), w.boundary.Settings().Lineage)
	w.must(err)
	session.Lineage, err = lineage.Open(ctx, w.boundary.Store(), task.ID)
	w.must(err)
	w.must(session.Lineage.Watch(ctx, files, w.checkout))
	p, err := w.door.Proxy(session)
	w.must(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	go func() { _ = p.Serve(listener) }()
	r := &run{world: w, Proxy: p, task: task.ID, address: listener.Addr().String()}
	w.Cleanup(r.end)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.authority.PEM())
	r.client = &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: r.address}), TLSClientConfig: &tls.Config{RootCAs: roots}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return r
}

func (r *run) end() {
	ctx := context.Background()
	r.must(r.Close(ctx))
	r.must(r.session.Lineage.Close(ctx))
	r.must(r.boundary.Store().UpdateTask(ctx, r.task, func(t *ledger.Task) error { t.EndedAt = time.Now(); return nil }))
}

type reply struct {
	status int
	body   string
	header http.Header
}

func (a reply) id() string { return a.header.Get("Escrow-Action") }

// do sends a request. Headers come as "Name: value".
func (r *run) do(method, target, body string, headers ...string) reply {
	r.Helper()
	request, err := http.NewRequest(method, target, strings.NewReader(body))
	r.must(err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	response, err := r.client.Do(request)
	r.must(err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	r.must(err)
	return reply{response.StatusCode, string(content), response.Header}
}

// expect is do for an answer with a status, whose body holds want.
func (r *run) expect(status int, want, method, target, body string, headers ...string) reply {
	r.Helper()
	got := r.do(method, target, body, headers...)
	if got.status != status || !strings.Contains(got.body, want) {
		r.Fatalf("%s %s: got %d %q, want %d with %q", method, target, got.status, got.body, status, want)
	}
	return got
}

// dial connects to the proxy, and writes to it.
func (r *run) dial(format string, args ...any) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("tcp", r.address)
	r.must(err)
	r.Cleanup(func() { conn.Close() })
	r.must(conn.SetDeadline(time.Now().Add(time.Minute)))
	fmt.Fprintf(conn, format, args...)
	return conn, bufio.NewReader(conn)
}

// statusFrom reads the head of a reply.
func (r *run) statusFrom(reader *bufio.Reader) int {
	r.Helper()
	response, err := http.ReadResponse(reader, &http.Request{Method: http.MethodHead})
	r.must(err)
	defer response.Body.Close()
	return response.StatusCode
}

func (w *world) record(id string) *ledger.Record {
	w.Helper()
	record, err := w.boundary.Ledger().Record(context.Background(), id)
	w.must(err)
	return record
}

func (w *world) tryApprove(id string) ([]*ledger.Record, error) {
	unit, err := w.boundary.Examine(context.Background(), id)
	if err != nil {
		return nil, err
	}
	issuer, err := w.boundary.Approvers().IssuerFor(w.boundary.Approvers().Keys.Current)
	w.must(err)
	return w.boundary.Approve(context.Background(), unit, issuer)
}

func (w *world) approve(id string, want ledger.State) {
	w.Helper()
	_, err := w.tryApprove(id)
	if w.must(err); w.record(id).State != want {
		w.Fatalf("after approval it is %s (%s), want %s", w.record(id).State, w.record(id).Reason, want)
	}
}

func (w *world) shown(id string) string {
	preview, err := w.door.Preview(context.Background(), w.record(id))
	w.must(err)
	return preview.Text
}

// stored returns the files of escrow's state that hold a text.
func (w *world) stored(text string) (files []string) {
	w.must(filepath.WalkDir(w.home.State, func(name string, entry fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(name); bytes.Contains(content, []byte(text)) {
			files = append(files, entry.Name())
		}
		return err
	}))
	return files
}
