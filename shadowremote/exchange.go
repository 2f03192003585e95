package shadowremote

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

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/text"
)

// An exchange is one request with its reply. It drops a client that stalls, in
// either direction. Its writing methods are safe for concurrent use.
type exchange struct {
	*http.Request
	w       http.ResponseWriter
	control *http.ResponseController
	stall   time.Duration
	free    func() // releases the door's semaphore; may be called again

	read     atomic.Bool // the client has sent everything
	stalled  atomic.Bool
	mu       sync.Mutex
	sideband bool // the client understands messages
}

// Read reads the body as it was sent.
func (x *exchange) Read(p []byte) (int, error) {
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

// content returns the body, inflated. Reading more than limit bytes gives tooLarge.
func (x *exchange) content(limit int64, tooLarge error) *cappedReader {
	body := &cappedReader{r: x, left: limit, tooLarge: tooLarge}
	switch encoding := strings.ToLower(x.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip", "x-gzip":
		body.r, body.failed = gzip.NewReader(x)
	default:
		body.failed = fmt.Errorf("the request has the unknown encoding %q", encoding)
	}
	return body
}

// A cappedReader remembers why it failed, which git, reading from it, cannot tell.
type cappedReader struct {
	r        io.Reader
	left     int64
	tooLarge error
	failed   error
}

func (c *cappedReader) Read(p []byte) (int, error) {
	if c.failed != nil {
		return 0, c.failed
	}
	n, err := c.r.Read(p)
	if c.left -= int64(n); c.left < 0 {
		n, err = 0, c.tooLarge
	}
	if err != nil && !errors.Is(err, io.EOF) {
		c.failed = err
	}
	return n, err
}

func pushTooLarge(limits config.Limits) error {
	return &config.LimitError{What: "the push is too large", Setting: "push_size", Limit: limits.PushSize}
}

// discardRest reads on for a while after an early answer. Git reads a reply only
// once it has sent everything, and would otherwise report a broken connection.
func (x *exchange) discardRest() {
	x.free()
	buffer := make([]byte, 64<<10)
	for deadline := time.Now().Add(x.stall); time.Now().Before(deadline); {
		if _, err := x.Read(buffer); err != nil {
			return
		}
	}
}

// Write sends bytes at once.
func (x *exchange) Write(p []byte) (int, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	_ = x.control.SetWriteDeadline(time.Now().Add(x.stall))
	defer x.control.SetWriteDeadline(time.Time{}) //nolint:errcheck // not every writer has deadlines
	n, err := x.w.Write(p)
	_ = x.control.Flush()
	return n, err
}

// send writes to a client that may have left, which changes nothing for the work.
func (x *exchange) send(framed string) { _, _ = io.WriteString(x, framed) }

// say shows lines to the person or agent at the client.
func (x *exchange) say(lines ...string) {
	for _, line := range lines {
		_, _ = io.WriteString(messages{x}, text.Line(line)+"\n")
	}
}

// messages writes to the client's terminal, if the client allows for that.
type messages struct{ *exchange }

func (m messages) Write(p []byte) (int, error) {
	if m.sideband {
		m.send(onBand(bandMessage, string(p)))
	}
	return len(p), nil
}

// keepAlive stops proxies from dropping a reply that is slow in coming.
func (x *exchange) keepAlive() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(5 * time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				if x.sideband && x.read.Load() {
					x.send(onBand(bandData, ""))
				}
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// complaint is an error as the client is told it.
func complaint(err error) string { return "escrow: " + text.Line(secrets.Redact(err.Error())) }

// fail answers a request that git has no better way to be refused in. The status
// stays 200, since git does not show the body of an error to a POST.
func (x *exchange) fail(err error) { x.send(packet("ERR " + brief(complaint(err)) + "\n")) }
