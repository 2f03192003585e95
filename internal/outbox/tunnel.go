package outbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/proxy"
)

// rawTunnel stands for a connection to a place, for the policy and the log.
func (p *Proxy) rawTunnel(place config.Place) *request {
	return &request{
		Request: inspect.Request{Method: http.MethodConnect, URL: &url.URL{Scheme: place.Scheme, Host: place.Authority()}, Header: http.Header{}},
		notes:   notes{Checkout: p.checkout, Mirror: p.mirrors.Places.CoverAddress(place), Tunnel: "raw"},
	}
}

// judgeTunnel returns nil if the policy finds nothing against a tunnel but what people have accepted.
func (p *Proxy) judgeTunnel(ctx context.Context, r *request, accepted facts.Decision) error {
	if err := p.examine(ctx, r, r.URL.Host); err != nil {
		return err
	}
	decision, err := p.judge(ctx, r)
	if err != nil || decision.Verdict != facts.Deny && !slices.ContainsFunc(decision.Findings, func(f facts.Finding) bool { return !hasRule(accepted, f.Rule) }) {
		return err
	}
	return &proxy.Refusal{Status: http.StatusForbidden, Message: "the connection is refused", Findings: decision.Findings}
}

// refuseTunnel counts a connection that was closed since it cannot be staged.
func (p *Proxy) refuseTunnel(r *request) {
	if p.examine(p.ctx, r, r.URL.Host) == nil {
		p.journal.refusedTunnel(r)
	}
}

// openOrHold answers a WebSocket or a stream of gRPC. What it will carry cannot be staged, but its opening can.
func (p *Proxy) openOrHold(ctx context.Context, w http.ResponseWriter, r *request) error {
	decision, err := p.judge(ctx, r)
	switch {
	case err != nil:
		return err
	case decision.Verdict == facts.Allow && !r.notes.Exposed:
		return p.open(w, r, nil, false)
	case r.notes.Tunnel == "raw" || p.session.Atomic:
		p.journal.refusedTunnel(r)
		refusal := &proxy.Refusal{Status: http.StatusForbidden, Message: "the connection is refused", Findings: decision.Findings}
		if r.notes.Tunnel != "raw" {
			refusal.Message += ", since an atomic task cannot wait for its approval"
		}
		return refusal
	}
	counted, err := p.count(ctx, r) // for the secrets in its head
	if err != nil {
		return err
	}
	counted.charge.Release()
	r.notes.Told = facts.Told{}
	return p.stage(context.WithoutCancel(ctx), w, r)
}

// allowConnection is the release of a held connection. Its proposer then opens it.
func (d *Door) allowConnection(ctx context.Context, record *ledger.Record, r *request) error {
	if err := d.trustHost(ctx, record, r); err != nil {
		return err
	}
	return d.boundary.Store().Put(ctx, sendBucket, record.ID, sendState{Version: sendVersion, Status: http.StatusSwitchingProtocols, Relayed: true})
}

// open passes a connection on. Only one that people have approved, and so has a record, gets a login.
func (p *Proxy) open(w http.ResponseWriter, r *request, approved *ledger.Record, model bool) error {
	ctx := r.present
	out, err := r.outgoing(ctx)
	if err != nil {
		return err
	}
	var c *credential
	if approved != nil {
		if c, err = p.door.signIn(out, r.notes.StandIns); err != nil {
			return proxy.Refuse(http.StatusBadGateway, "%v", err)
		} else if c != nil {
			out.Header.Del("Sec-Websocket-Extensions") // compression would hide the login in what comes back
		}
	}
	if r.upload != nil {
		out.Body = io.NopCloser(p.watch(r.upload, r, approved, model))
		p.journal.addTunnel(r)
	}
	reply, err := p.reads().Do(out)
	if err != nil {
		return proxy.CannotReach(r.Place(), err)
	}
	defer reply.Body.Close()
	outside, switched := reply.Body.(io.ReadWriteCloser)
	if !switched {
		return p.relay(ctx, w, r, reply, c)
	}
	if c != nil {
		outside = scrubbedSocket{&scrubber{source: proxy.WebSocketFrames(outside), credential: c}, outside}
	}
	inside, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer inside.Close()
	defer context.AfterFunc(p.ctx, func() { inside.Close() })()
	fmt.Fprint(buffered, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = c.scrubHeader(reply.Header).Write(buffered)
	if fmt.Fprint(buffered, "\r\n"); buffered.Flush() == nil {
		p.journal.addTunnel(r)
		p.splice(inside, outside, p.watch(buffered, r, approved, model))
	}
	return nil
}

type scrubbedSocket struct {
	io.Reader
	io.WriteCloser
}

// splice copies both ways until both have ended. Source is what inside sends.
func (p *Proxy) splice(inside net.Conn, outside io.ReadWriteCloser, source io.Reader) {
	defer outside.Close()
	defer context.AfterFunc(p.ctx, func() { outside.Close() })()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, err := io.Copy(outside, source)
		if conn, ok := outside.(net.Conn); !ok || err != nil || proxy.CloseWrite(conn) != nil {
			outside.Close()
		}
	}()
	if _, err := io.Copy(inside, outside); err != nil || proxy.CloseWrite(inside) != nil {
		inside.Close()
	}
	<-sent
}

// watch returns what a task sends through a tunnel. Unless that leads to the model,
// it is judged again when the task gains the secret label.
func (p *Proxy) watch(source io.Reader, r *request, approved *ledger.Record, model bool) io.Reader {
	if model {
		return source
	}
	p.session.Lineage.Fetch(r.Place().Authority(), r.source())
	own := *r // the reply is delivered meanwhile
	t := &watchedTunnel{proxy: p, request: &own, source: source}
	if approved != nil {
		t.accepted = approved.Decision
	}
	return t
}

// A watchedTunnel checks the task's labels after each read and before its bytes
// go on, so that nothing that was written after a secret was read slips out.
type watchedTunnel struct {
	proxy    *Proxy
	request  *request
	source   io.Reader
	accepted facts.Decision
	cleared  bool // the policy allows the tunnel even with the label
}

func (t *watchedTunnel) Read(p []byte) (int, error) {
	n, err := t.source.Read(p)
	if n == 0 || t.cleared {
		return n, err
	}
	secret, failure := t.proxy.session.Lineage.Secret()
	if failure == nil && secret {
		failure = t.proxy.judgeTunnel(t.proxy.ctx, t.request, t.accepted)
		t.cleared = failure == nil
	}
	if failure != nil {
		t.proxy.journal.refusedTunnel(t.request)
		return 0, errors.New("the tunnel is no longer allowed")
	}
	return n, err
}
