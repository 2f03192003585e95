package proxy

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// crypto/tls makes a system call for each record of 16 KiB, which for a large
// download costs more than the encryption. The types here move many at a time.

const longestRecord = 17 << 10

// BufferSize is how much of a download is moved at a time.
const BufferSize = 256 << 10

// An aheadConn lies under TLS to a server, and reads all that has arrived.
type aheadConn struct {
	net.Conn
	reader *bufio.Reader
	ahead  atomic.Int64
}

func readAhead(conn net.Conn) *aheadConn {
	return &aheadConn{Conn: conn, reader: bufio.NewReaderSize(conn, BufferSize)}
}

func (c *aheadConn) Read(p []byte) (int, error) {
	n, err := c.reader.Read(p)
	c.ahead.Store(int64(c.reader.Buffered()))
	return n, err
}

// A greedyBody reads on while a whole record waits, so it adds no delay.
type greedyBody struct {
	io.ReadCloser
	conn *aheadConn
}

func (b greedyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	for more := n; err == nil && more > 0 && n < len(p) && b.conn.ahead.Load() > longestRecord; n += more {
		more, err = b.ReadCloser.Read(p[n:])
	}
	return n, err
}

// A corkedConn lies under TLS to a client, and gathers the records of one write.
type corkedConn struct {
	net.Conn
	mu       sync.Mutex
	corked   bool
	gathered []byte
}

func (c *corkedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.corked {
		return c.Conn.Write(p)
	}
	c.gathered = append(c.gathered, p...)
	return len(p), nil
}

// A batchedTLS is a TLS connection that sends each write in one piece.
type batchedTLS struct {
	*tls.Conn
	under *corkedConn
}

func batchedServer(conn net.Conn, config *tls.Config) *batchedTLS {
	under := &corkedConn{Conn: conn}
	return &batchedTLS{Conn: tls.Server(under, config), under: under}
}

func (c *batchedTLS) Write(p []byte) (int, error) {
	under := c.under
	under.mu.Lock()
	under.corked = true
	under.mu.Unlock()
	n, err := c.Conn.Write(p)

	under.mu.Lock()
	defer under.mu.Unlock()
	if err == nil {
		_, err = under.Conn.Write(under.gathered)
	}
	under.corked, under.gathered = false, under.gathered[:0]
	return n, err
}
