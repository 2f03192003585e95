package proxy

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"example.com/git-escrow/internal/config"
)

const tlsHandshake = 0x16 // the first byte of a TLS connection

// ErrNotHTTP means that a connection carries another protocol.
var ErrNotHTTP = errors.New("not HTTP")

// Intercept returns the plain HTTP on a connection that was opened to a place,
// from inside TLS if there is any. It connects to nothing, and looks up no name.
func (a *Authority) Intercept(conn net.Conn, place config.Place, wait time.Duration) (*Conn, error) {
	_ = conn.SetDeadline(time.Now().Add(wait))
	conn, start, err := peek(conn)
	if place.Port == "" {
		place.Port = "443"
	}
	if place.Scheme = "http"; err == nil && start[0] == tlsHandshake {
		place.Scheme = "https"
		conn, start, err = peek(batchedServer(conn, &tls.Config{
			NextProtos:                  []string{"http/1.1", "h2"}, // the first is faster here, so h2 is for clients that need it
			DynamicRecordSizingDisabled: true,
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
				if place.Loopback() && hello.ServerName == "localhost" {
					return a.Leaf(hello.ServerName)
				}
				return a.Leaf(place.Host)
			},
		}))
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded) && place.Authority() == place.Address():
		return nil, ErrNotHTTP // it waits for a server that speaks first
	case err != nil:
		return nil, err
	case strings.Trim(start, "ABCDEFGHIJKLMNOPQRSTUVWXYZ ") != "":
		return nil, ErrNotHTTP
	}
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return nil, err
	}
	return &Conn{Conn: conn, Through: &place}, nil
}

// peek returns the first four bytes of a connection, and the connection with them unread.
func peek(conn net.Conn) (net.Conn, string, error) {
	reader := bufio.NewReaderSize(conn, 16)
	start, err := reader.Peek(4)
	return &PeekedConn{Conn: conn, Reader: reader}, string(start), err
}

// A PeekedConn is a connection from which something has been read ahead.
type PeekedConn struct {
	net.Conn
	Reader io.Reader
}

func (c *PeekedConn) Read(p []byte) (int, error) { return c.Reader.Read(p) }

func (c *PeekedConn) CloseWrite() error { return CloseWrite(c.Conn) }

// CloseWrite closes the sending half of a connection, or all of it if it has no halves.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// A Queue is a listener for connections that have been accepted already.
type Queue struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func NewQueue() *Queue { return &Queue{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (q *Queue) Add(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		conn.Close()
	}
}

func (q *Queue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

func (q *Queue) Close() error {
	q.once.Do(func() { close(q.closed) })
	return nil
}

func (*Queue) Addr() net.Addr { return &net.TCPAddr{} }
