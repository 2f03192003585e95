package outbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/standin"
)

// connect takes over a connection on which the client asked for a tunnel.
func (p *Proxy) connect(w http.ResponseWriter, r *http.Request, conn *proxy.Conn) error {
	place, err := proxy.ParseOrigin("https", r.RequestURI)
	if err != nil {
		return err
	}
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	inside := conn.Conn
	if early, _ := buffered.Peek(buffered.Reader.Buffered()); len(early) > 0 {
		inside = &proxy.PeekedConn{Conn: inside, Reader: io.MultiReader(bytes.NewReader(bytes.Clone(early)), inside)}
	}
	quiet := r.Header.Get("Escrow-Quiet") != "" // see proxy.cjs
	p.carry(inside, place, func(err error) {
		if err != nil {
			answerRaw(inside, err)
		} else if !quiet {
			fmt.Fprint(inside, "HTTP/1.1 200 Connection established\r\n\r\n")
		}
	})
	return nil
}

// carry serves a connection that was opened to a place: as a tunnel if it may
// be one, or else by reading the HTTP inside it. It calls opened once, first.
func (p *Proxy) carry(conn net.Conn, place config.Place, opened func(error)) {
	if place.Port == "80" {
		place.Scheme = "http"
	}
	defer context.AfterFunc(p.ctx, func() { conn.Close() })()
	// A stand-in can be swapped only in a request that is read.
	model := p.models.CoverAddress(place) && len(p.session.Agent.Secrets) == 0 &&
		!slices.ContainsFunc(p.standIns(), func(s standin.Secret) bool { return !s.Package && s.Ask })
	r := p.rawTunnel(place)
	signsIn := p.door.credentialFor(place) != nil || p.session.Agent.SignsInAt(place) || p.standIns().BoundTo(place) ||
		p.session.MCP.Places().CoverAddress(place)
	if model || !signsIn && p.door.boundary.Settings().Network.AllowTunnels.CoverAddress(place) && p.judgeTunnel(p.ctx, r, facts.Decision{}) == nil {
		defer conn.Close()
		outside, err := p.door.network.Open(proxy.AllowPrivate(p.ctx, model || r.notes.Mirror), place)
		if err != nil {
			err = proxy.CannotReach(place, err)
			p.journal.refused(err)
		}
		if opened(err); err == nil {
			p.journal.addTunnel(r)
			p.splice(conn, outside, p.watch(conn, r, nil, model))
		}
		return
	}
	opened(nil)
	if err := p.intercept(conn, place); err != nil {
		if errors.Is(err, proxy.ErrNotHTTP) {
			p.refuseTunnel(r)
		}
		conn.Close()
	}
}

// intercept hands the HTTP on a connection to the proxy's own server.
func (p *Proxy) intercept(conn net.Conn, place config.Place) error {
	wait := 2 * time.Minute // a browser opens connections before it needs them
	if place.Authority() == place.Address() {
		wait = p.door.boundary.Settings().Network.BodyWait.Duration
	}
	inside, err := p.authority.Intercept(conn, place, wait)
	if err == nil {
		p.arrived.Add(inside)
	}
	return err
}
