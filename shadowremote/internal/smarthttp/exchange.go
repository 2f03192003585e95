// Package smarthttp speaks git's smart HTTP protocol: packets, side-bands, and
// the requests of a push and a fetch. It knows nothing of mirrors or the policy.
package smarthttp

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/text"
)

// An Exchange is one request with its reply. It drops a client that stalls, in
// either direction. Its writing methods are safe for concurrent use.
type Exchange struct {
	*http.Request
	Response http.ResponseWriter
	control  *http.ResponseController
	stall    time.Duration
	Free     func() // releases the door's semaphore; may be called again

	read     atomic.Bool // the client has sent everything
	stalled  atomic.Bool
	mu       sync.Mutex
	Sideband bool // the client understands messages
}

// NewExchange starts an exchange. Its Free calls free, once.
func NewExchange(w http.ResponseWriter, r *http.Request, stall time.Duration, free func()) *Exchange {
	x := &Exchange{Request: r, Response: w, control: http.NewResponseController(w), stall: stall, Free: sync.OnceFunc(free)}
	_ = x.control.EnableFullDuplex() // else the first message would cost the rest of the request
	return x
}

// Read reads the body as it was sent.
func (x *Exchange) Read(p []byte) (int, error) {
	if x.read.Load() {
		return 0, io.EOF
	}
	if !x.stalled.Load() {
		_ = x.control.SetReadDeadline(time.Now().Add(x.stall))
		n, err := x.Body.Read(p)
		if errors.Is(err, io.EOF) {
			// From here on the server reads only to notice a client that leaves.
			_ = x.control.SetReadDeadline(time.Time{})
			x.read.Store(true)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		x.stalled.Store(true)
	}
	return 0, fmt.Errorf("the client sent nothing for %v, the limit that serve.stall_timeout sets", x.stall)
}

// Content returns the body, inflated. Reading more than limit bytes gives tooLarge.
func (x *Exchange) Content(limit int64, tooLarge error) *CappedReader {
	body := &CappedReader{r: x, left: limit, tooLarge: tooLarge}
	switch encoding := strings.ToLower(x.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		body.r, body.Failed = gzip.NewReader(x)
	default:
		body.Failed = fmt.Errorf("the request has the unknown encoding %q", encoding)
	}
	return body
}

// A CappedReader remembers why it failed, which git, reading from it, cannot tell.
type CappedReader struct {
	r        io.Reader
	left     int64
	tooLarge error
	Failed   error
}

func (c *CappedReader) Read(p []byte) (int, error) {
	if c.Failed != nil {
		return 0, c.Failed
	}
	n, err := c.r.Read(p)
	if c.left -= int64(n); c.left < 0 {
		n, err = 0, c.tooLarge
	}
	if err != nil && !errors.Is(err, io.EOF) {
		c.Failed = err
	}
	return n, err
}

// DiscardRest reads on for a while after an early answer. Git reads a reply only
// once it has sent everything, and would otherwise report a broken connection.
func (x *Exchange) DiscardRest() {
	x.Free()
	buffer := make([]byte, 64<<10)
	for deadline := time.Now().Add(x.stall); time.Now().Before(deadline); {
		if _, err := x.Read(buffer); err != nil {
			return
		}
	}
}

// Write sends bytes at once.
func (x *Exchange) Write(p []byte) (int, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	_ = x.control.SetWriteDeadline(time.Now().Add(x.stall))
	defer x.control.SetWriteDeadline(time.Time{}) //nolint:errcheck // not every writer has deadlines
	n, err := x.Response.Write(p)
	_ = x.control.Flush()
	return n, err
}

// Send writes to a client that may have left, which changes nothing for the work.
func (x *Exchange) Send(framed string) { _, _ = io.WriteString(x, framed) }

// Say shows lines to the person or agent at the client.
func (x *Exchange) Say(lines ...string) {
	for _, line := range lines {
		_, _ = io.WriteString(messages{x}, text.Line(line)+"\n")
	}
}

// Messages writes to the client's terminal, if the client allows for that.
func (x *Exchange) Messages() io.Writer { return messages{x} }

type messages struct{ *Exchange }

func (m messages) Write(p []byte) (int, error) {
	if m.Sideband {
		m.Send(OnBand(bandMessage, string(p)))
	}
	return len(p), nil
}

// KeepAlive stops proxies from dropping a reply that is slow in coming.
func (x *Exchange) KeepAlive() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(5 * time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				if x.Sideband && x.read.Load() {
					x.Send(OnBand(BandData, ""))
				}
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// ErrorLine is an error as the client is told it.
func ErrorLine(err error) string { return "escrow: " + text.Line(secrets.Redact(err.Error())) }

// Fail answers a request that git has no better way to be refused in. The status
// stays 200, since git does not show the body of an error to a POST.
func (x *Exchange) Fail(err error) { x.Send(Packet("ERR " + Brief(ErrorLine(err)) + "\n")) }
