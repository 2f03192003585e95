package outbox

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/forgeapi"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/proxy"
)

const (
	largeBody   = 1 << 20   // only a few bodies past this size are in memory at once
	slowestRate = 256 << 10 // bytes a second
	longestVerb = 20
)

// receive turns what a client sent into the one form that is judged, shown and
// sent. Through is where the connection was opened to, if it was.
func (p *Proxy) receive(r *http.Request, through *config.Place) (*request, error) {
	if len(r.Method) > longestVerb {
		return nil, proxy.Refuse(http.StatusBadRequest, "the method is not one that HTTP has")
	}
	origin, err := proxy.OriginOf(r, through)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(origin.String() + proxy.EscapeTarget(r.RequestURI))
	if err != nil {
		return nil, proxy.Refuse(http.StatusBadRequest, "the URL has a broken %%-escape")
	}
	req := &request{Request: inspect.Request{Method: r.Method, URL: target, Header: proxy.EndToEnd(r.Header)}, patience: p.session.Wait, present: r.Context()}
	req.notes = notes{Checkout: p.checkout, Mirror: p.mirrors.Places.CoverAddress(origin), HTTP2: r.ProtoMajor == 2}
	req.Header.Del("Content-Length")
	req.Header.Del("Expect")
	if strings.Contains(req.Header.Get("Authorization"), forgeapi.Placeholder) {
		req.Header.Del("Authorization")
		p.journal.missedCredential(origin, p.door.credentialFor(req.Place()) != nil)
	}
	if upgrade := strings.ToLower(r.Header.Get("Upgrade")); upgrade != "" && upgrade != "h2c" {
		if req.notes.Tunnel = "raw"; upgrade == "websocket" && r.Method == http.MethodGet && r.ContentLength == 0 {
			req.notes.Tunnel = "websocket"
		}
		req.Header.Set("Connection", "Upgrade")
		req.Header.Set("Upgrade", r.Header.Get("Upgrade"))
	}
	return req, nil
}

// readBody reads a whole body within the limits of size and time. Call done
// once the body is no longer needed, whatever the error.
func (p *Proxy) readBody(w http.ResponseWriter, r *http.Request) (body []byte, done func(), err error) {
	done = func() {}
	settings := p.door.boundary.Settings()
	limit, wait := int64(settings.Limits.RequestSize), settings.Network.BodyWait.Duration
	if r.ContentLength == 0 {
		return nil, done, nil
	} else if r.ContentLength > limit {
		return nil, done, proxy.TooLarge("the body is too large", settings.Limits.RequestSize)
	}
	var buffer bytes.Buffer
	control, due := http.NewResponseController(w), time.Now().Add(wait)
	for large := false; ; {
		if !large && buffer.Len() > largeBody {
			select {
			case p.largeBodies <- struct{}{}:
			case <-r.Context().Done():
				return nil, done, r.Context().Err()
			}
			large, done, due = true, func() { <-p.largeBodies }, time.Now().Add(wait)
			buffer.Grow(int(max(0, r.ContentLength)))
		}
		_ = control.SetReadDeadline(due)
		n, err := io.CopyN(&buffer, r.Body, 64<<10)
		if due = due.Add(time.Duration(n) * time.Second / slowestRate); time.Until(due) > wait {
			due = time.Now().Add(wait)
		}
		switch {
		case int64(buffer.Len()) > limit:
			return nil, done, proxy.TooLarge("the body is too large", settings.Limits.RequestSize)
		case errors.Is(err, io.EOF):
			return buffer.Bytes(), done, control.SetReadDeadline(time.Time{})
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, done, proxy.Refuse(http.StatusRequestTimeout,
				"the body came too slowly, and a stream cannot be staged; send it whole, or have the operator raise network.body_wait (%s)", wait)
		case err != nil:
			return nil, done, proxy.Refuse(http.StatusBadRequest, "the body is cut short or wrongly framed")
		}
	}
}
