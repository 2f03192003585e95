package outbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/disclosure"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/model"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/registry"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/task/lineage"
	"example.com/git-escrow/internal/text"
)

// A Session is one run of a task.
type Session struct {
	Actor   facts.Actor
	Task    string // the id of a task that the ledger has
	Atomic  bool
	Wait    time.Duration // how long a held request keeps its client waiting for a person
	Lineage *lineage.Tracker
	Remotes []forgeapi.Remote
	// Neighbours may be nil.
	Neighbours Neighbours
	// StandIns are swapped in any request to their places that the policy lets go.
	StandIns standin.Set
	// InFiles returns those of the checkout's files, which change while a task runs. It may be nil.
	InFiles func() standin.Set
	// Agent has the model hosts and the keys that the agent's profile knows.
	Agent model.Access
	// MCP has the servers in the agent's own settings. Those in the operator's are added.
	MCP mcp.Access
	// Models lists further model hosts as config.ParsePlace reads them. What goes
	// there is not judged. Both kinds may be on a private address.
	Models []string
	// Prompted, if set, hears what the agent was first asked.
	Prompted func(ctx context.Context, prompt string)
	// Service is set if the agent is in no sandbox of escrow's, and comes through a service.
	Service *Service
}

// A Proxy serves one session.
type Proxy struct {
	door        *Door
	session     Session
	checkout    text.Raw
	remotes     forgeapi.Remotes
	models      config.Places
	mirrors     *registry.Mirrors
	authority   *proxy.Authority
	journal     *journal
	reads       func() *proxy.Client
	largeBodies chan struct{}
	largeWaits  chan struct{} // those that wait for a person must not keep others out
	meter       *disclosure.Meter

	providerReads sync.Map // the URLs that a model's provider or an MCP server may fetch
	tools         mcp.Catalog
	prompted      atomic.Bool

	holding   sync.Mutex
	heldReads map[string]string // by host, the last read that waited for the limit

	server  *http.Server
	arrived *proxy.Queue
	ctx     context.Context // ends at Close
	stop    context.CancelFunc

	mu   sync.Mutex
	busy sync.WaitGroup
}

type connKey struct{}

// Proxy makes the proxy of a session. Close it to put its reads on record.
func (d *Door) Proxy(session Session) (*Proxy, error) {
	task, err := d.boundary.Ledger().Task(context.Background(), session.Task)
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		door: d, session: session, checkout: task.Checkout, remotes: forgeapi.ParseRemotes(session.Remotes),
		mirrors: registry.FindMirrors(d.environment), journal: newJournal(d.boundary.Store(), session, task.Checkout),
		reads:       sync.OnceValue(func() *proxy.Client { return d.network.NewClient(false) }),
		largeBodies: make(chan struct{}, 4), largeWaits: make(chan struct{}, 4), arrived: proxy.NewQueue(), heldReads: map[string]string{},
	}
	firstFiles := func(visit func(string, []byte)) { session.Lineage.FirstFiles(p.ctx, visit) }
	if p.meter, err = disclosure.Open(context.Background(), d.boundary.Store(), task.ID, firstFiles); err != nil {
		return nil, err
	}
	for _, host := range session.Models {
		place, err := config.ParsePlace(host)
		if err != nil {
			return nil, fmt.Errorf("cannot use the agent's model host: %w", err)
		}
		p.models = append(p.models, place.Origin())
	}
	p.session.MCP.Servers = slices.Clone(session.MCP.Servers)
	for _, listed := range d.boundary.Settings().MCP {
		if server, valid := mcp.ServerAt(listed.Name, listed.URL); valid {
			p.session.MCP.Servers = append(p.session.MCP.Servers, server)
		}
	}
	// A lockfile that the task writes will name them.
	if origins := p.mirrors.Own(); !slices.Equal(origins, task.Mirrors) {
		err := d.boundary.Store().UpdateTask(context.Background(), task.ID, func(t *ledger.Task) error { t.Mirrors = origins; return nil })
		if err != nil {
			return nil, err
		}
	}
	if p.authority, err = d.authorityOf(session); err != nil {
		return nil, fmt.Errorf("cannot make the task's certificate authority: %w", err)
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	p.server = &http.Server{
		Handler:                      http.HandlerFunc(p.serveHTTP),
		ReadHeaderTimeout:            d.boundary.Settings().Network.BodyWait.Duration,
		MaxHeaderBytes:               proxy.MaxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0), // the terminal is the agent's
		BaseContext:                  func(net.Listener) context.Context { return p.ctx },
		ConnContext:                  func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	p.server.Protocols = new(http.Protocols)
	p.server.Protocols.SetHTTP1(true)
	p.server.Protocols.SetUnencryptedHTTP2(true) // Intercept has taken off any TLS
	go func() { _ = p.server.Serve(p.arrived) }()
	return p, nil
}

// Serve answers the proxy requests that arrive on l, until Close.
func (p *Proxy) Serve(l net.Listener) error {
	return p.accept(l, func(conn net.Conn) { p.arrived.Add(&proxy.Conn{Conn: conn}) })
}

// Loopback lists the mirrors, model hosts and MCP servers on this machine's loopback. Clients
// dial such an address without asking a proxy, so each needs ServeDirect inside.
func (p *Proxy) Loopback() (addresses []string) {
	for _, place := range slices.Concat(p.models, p.session.Agent.Hosts.Places(), p.mirrors.Places, p.runningServers()) {
		if place.Host == "localhost" {
			place.Host = "127.0.0.1"
		}
		if place.Loopback() && (place.Port != "" || place.Scheme != "") && !slices.Contains(addresses, place.Address()) {
			addresses = append(addresses, place.Address())
		}
	}
	return addresses
}

// ServeDirect takes each connection on l as one opened to address, until Close.
func (p *Proxy) ServeDirect(l net.Listener, address string) error {
	place, err := proxy.ParseOrigin("https", address)
	if err != nil {
		return err
	}
	return p.accept(l, func(conn net.Conn) { p.carry(conn, place, func(error) {}) })
}

func (p *Proxy) accept(l net.Listener, serve func(net.Conn)) error {
	defer context.AfterFunc(p.ctx, func() { l.Close() })()
	for {
		conn, err := l.Accept()
		switch {
		case p.ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil: // out of descriptors, most likely
			time.Sleep(50 * time.Millisecond)
		case !p.enter():
			conn.Close()
		default:
			go func() {
				defer p.busy.Done()
				serve(conn)
			}()
		}
	}
}

// enter counts work that Close waits for. It reports false once Close has begun.
func (p *Proxy) enter() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		return false
	}
	p.busy.Add(1)
	return true
}

// Close ends every connection, waits for what is being proposed or sent, and
// logs the reads that are not on record yet. Nothing is proposed after it.
func (p *Proxy) Close(ctx context.Context) error {
	p.mu.Lock()
	p.stop()
	p.mu.Unlock()
	p.server.Close()
	p.arrived.Close()
	p.busy.Wait()
	return errors.Join(p.journal.flush(context.WithoutCancel(ctx)), p.meter.Close(ctx))
}

// Notices returns what the user should hear about the session's network.
func (p *Proxy) Notices() []string { return p.journal.notices() }

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if !p.enter() {
		panic(http.ErrAbortHandler)
	}
	defer p.busy.Done()
	conn := r.Context().Value(connKey{}).(*proxy.Conn)
	var received *request
	done, err := p.admit(r, conn)
	if err == nil {
		defer done()
		err = conn.CheckFraming(r)
	}
	switch {
	case err != nil:
	case r.Method == http.MethodConnect && conn.Through == nil && r.ProtoMajor == 1:
		err = p.connect(w, r, conn)
	default:
		if received, err = p.receive(r, conn.Through); err == nil && !p.serveShadow(w, r, received) {
			err = p.exchange(w, r, received)
		}
	}
	if held := new(heldError); errors.As(err, &held) {
		err = p.await(r.Context(), w, held)
	}
	if err != nil {
		p.journal.refused(err)
		answerError(w, received, err)
	}
}
