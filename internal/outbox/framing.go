package outbox

import (
	"bytes"
	"net"
	"net/http"
	"slices"
	"sync"

	"example.com/git-escrow/internal/config"
)

const (
	mostHeaderBytes = 64 << 10
	// The server has read a head, and at most two of its buffers more, when it calls the handler.
	recentBytes = mostHeaderBytes + 16<<10
)

// A clientConn is a connection from inside on which plain HTTP arrives. It keeps
// what it read last, because net/http settles a head with two framings in
// silence, and such a request is to be refused.
type clientConn struct {
	net.Conn
	through *config.Place // where the connection was opened to; nil for the proxy itself

	mu     sync.Mutex
	recent []byte
}

func (c *clientConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.recent) > 2*recentBytes {
		c.recent = slices.Delete(c.recent, 0, len(c.recent)-recentBytes)
	}
	c.recent = append(c.recent, p[:n]...)
	return n, err
}

// CloseWrite lets the server end a refusal gently, so that the client can read it.
func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }

// checkFraming refuses a head that says in two ways where its body ends, or
// where it is going. A header or a body can repeat the request line, so every
// head that starts with it is checked.
func (c *clientConn) checkFraming(r *http.Request) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for rest, found := c.recent, true; found && err == nil; {
		if _, rest, found = bytes.Cut(rest, []byte(r.Method+" "+r.RequestURI+" "+r.Proto)); found {
			rest, err = checkHead(r, rest)
		}
	}
	return err
}

// checkHead checks the headers that follow a request line, and returns what comes after them.
func checkHead(r *http.Request, rest []byte) ([]byte, error) {
	var length, coding bool
	for _, rest, _ = bytes.Cut(rest, []byte("\n")); ; {
		var line []byte
		if line, rest, _ = bytes.Cut(rest, []byte("\n")); len(bytes.TrimRight(line, "\r")) == 0 {
			break
		}
		name, value, _ := bytes.Cut(bytes.ToLower(line), []byte(":"))
		switch string(name) {
		case "content-length":
			length = true
		case "transfer-encoding":
			coding = true
		case "host":
			if r.URL.Scheme != "" && !sameAuthority(r.URL.Scheme, string(bytes.TrimSpace(value)), r.Host) {
				return nil, refuse(http.StatusMisdirectedRequest, "the Host header differs from the host in the URL")
			}
		}
	}
	if coding && (length || !r.ProtoAtLeast(1, 1)) {
		return nil, refuse(http.StatusBadRequest, "the request says in two ways where its body ends; send Content-Length or Transfer-Encoding, not both")
	}
	return rest, nil
}

func sameAuthority(scheme, a, b string) bool {
	first, err := parseOrigin(scheme, a)
	if err != nil {
		return false
	}
	second, err := parseOrigin(scheme, b)
	return err == nil && first.Address() == second.Address()
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}
