package outbox

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
)

const tlsHandshake = 0x16 // the first byte of a TLS connection

// connect takes over a connection on which the client asked for a tunnel.
func (p *Proxy) connect(w http.ResponseWriter, r *http.Request, conn *clientConn) error {
	place, err := parseOrigin("https", r.RequestURI)
	if err != nil {
		return err
	}
	_, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	inside := conn.Conn
	if early, _ := buffered.Peek(buffered.Reader.Buffered()); len(early) > 0 {
		inside = &peekedConn{Conn: inside, reader: io.MultiReader(bytes.NewReader(bytes.Clone(early)), inside)}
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
	model := p.models.CoverAddress(place) && len(p.session.Agent.Secrets) == 0
	r := p.rawTunnel(place)
	signsIn := p.door.credentialFor(place) != nil || p.session.Agent.SignsInAt(place) || p.session.StandIns.BoundTo(place)
	if model || !signsIn && p.door.boundary.Settings().Network.AllowTunnels.CoverAddress(place) && p.judgeTunnel(p.ctx, r) == nil {
		defer conn.Close()
		outside, err := p.door.network.open(withReach(p.ctx, model || r.notes.Mirror), place)
		if err != nil {
			err = cannotReach(place, err)
			p.journal.refused(err)
		}
		if opened(err); err == nil {
			p.journal.addTunnel(r)
			p.splice(conn, outside, r, model)
		}
		return
	}
	opened(nil)
	if err := p.intercept(conn, place); err != nil {
		if errors.Is(err, errNotHTTP) {
			p.refuseTunnel(r)
		}
		conn.Close()
	}
}

var errNotHTTP = errors.New("not HTTP")

// intercept hands the HTTP on a connection to the server, from inside TLS if
// there is any. It has connected to nothing, and looked up no name.
func (p *Proxy) intercept(conn net.Conn, place config.Place) error {
	wait := 2 * time.Minute // a browser opens connections before it needs them
	if place.Authority() == place.Address() {
		wait = p.door.boundary.Settings().Network.BodyWait.Duration
	}
	_ = conn.SetDeadline(time.Now().Add(wait))
	conn, start, err := peek(conn)
	if place.Port == "" {
		place.Port = "443"
	}
	if place.Scheme = "http"; err == nil && start[0] == tlsHandshake {
		place.Scheme = "https"
		conn, start, err = peek(batchedServer(conn, &tls.Config{
			NextProtos:                  []string{"http/1.1"},
			DynamicRecordSizingDisabled: true,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				if place.Loopback() && hello.ServerName == "localhost" {
					return p.authority.leaf(hello.ServerName)
				}
				return p.authority.leaf(place.Host)
			},
		}))
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) && place.Authority() == place.Address():
		return errNotHTTP // it waits for a server that speaks first
	case err != nil:
		return err
	case strings.Trim(start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ ") != "" || start == "PRI ":
		return errNotHTTP
	}
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	p.arrived.add(&clientConn{Conn: conn, through: &place})
	return nil
}

// peek returns the first four bytes of a connection, and the connection with them unread.
func peek(conn net.Conn) (net.Conn, string, error) {
	reader := bufio.NewReaderSize(conn, 16)
	start, err := reader.Peek(4)
	return &peekedConn{Conn: conn, reader: reader}, string(start), err
}

// A peekedConn is a connection from which something has been read ahead.
type peekedConn struct {
	net.Conn
	reader io.Reader
}

func (c *peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *peekedConn) CloseWrite() error { return closeWrite(c.Conn) }
