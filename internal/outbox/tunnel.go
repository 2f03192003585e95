package outbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/proxy"
)

// rawTunnel stands for a connection to a place, for the policy and the log.
func (p *Proxy) rawTunnel(place config.Place) *request {
	return &request{
		Request: inspect.Request{Method: http.MethodConnect, URL: &url.URL{Scheme: place.Scheme, Host: place.Authority()}, Header: http.Header{}},
		notes:   notes{Checkout: p.checkout, Mirror: p.mirrors.Places.CoverAddress(place), tunnel: "raw"},
	}
}

// judgeTunnel returns nil if the policy allows a tunnel. One cannot be staged,
// so any finding is a refusal.
func (p *Proxy) judgeTunnel(ctx context.Context, r *request) error {
	if err := p.examine(ctx, r, r.URL.Host); err != nil {
		return err
	}
	decision, err := p.judge(ctx, r)
	if err != nil || decision.Verdict == facts.Allow {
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

// upgrade passes a WebSocket on, if the policy allows it. It gets no credential.
func (p *Proxy) upgrade(ctx context.Context, w http.ResponseWriter, r *request, model bool) error {
	if !model {
		if err := p.judgeTunnel(ctx, r); err != nil {
			p.journal.refusedTunnel(r)
			return err
		}
	}
	out, err := r.outgoing(ctx)
	if err != nil {
		return err
	}
	reply, err := p.reads().Do(out)
	if err != nil {
		return proxy.CannotReach(r.Place(), err)
	}
	defer reply.Body.Close()
	outside, switched := reply.Body.(io.ReadWriteCloser)
	if !switched {
		return p.relay(ctx, w, r, reply, nil)
	}
	inside, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer inside.Close()
	defer context.AfterFunc(p.ctx, func() { inside.Close() })()
	fmt.Fprint(buffered, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = reply.Header.Write(buffered)
	if fmt.Fprint(buffered, "\r\n"); buffered.Flush() == nil {
		p.journal.addTunnel(r)
		p.splice(&proxy.PeekedConn{Conn: inside, Reader: buffered}, outside, r, model)
	}
	return nil
}

// splice copies both ways until both have ended. Unless it leads to the model,
// a tunnel is judged again when the task gains the secret label.
func (p *Proxy) splice(inside net.Conn, outside io.ReadWriteCloser, r *request, model bool) {
	defer outside.Close()
	defer context.AfterFunc(p.ctx, func() { outside.Close() })()
	var source io.Reader = inside
	if !model {
		p.session.Lineage.Fetch(r.Place().Authority(), r.source())
		source = &watchedTunnel{proxy: p, request: r, source: inside}
	}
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

// A watchedTunnel checks the task's labels after each read and before its bytes
// go on, so that nothing that was written after a secret was read slips out.
type watchedTunnel struct {
	proxy   *Proxy
	request *request
	source  io.Reader
	cleared bool // the policy allows the tunnel even with the label
}

func (t *watchedTunnel) Read(p []byte) (int, error) {
	n, err := t.source.Read(p)
	if n == 0 || t.cleared {
		return n, err
	}
	secret, failure := t.proxy.session.Lineage.Secret()
	if failure == nil && secret {
		failure = t.proxy.judgeTunnel(t.proxy.ctx, t.request)
		t.cleared = failure == nil
	}
	if failure != nil {
		t.proxy.journal.refusedTunnel(t.request)
		return 0, errors.New("the tunnel is no longer allowed")
	}
	return n, err
}
