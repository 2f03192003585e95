package outbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"example.com/git-escrow/internal/config"
)

const (
	largeBody    = 1 << 20   // only a few bodies past this size are in memory at once
	slowestRate  = 256 << 10 // bytes a second
	longestVerb  = 20
	placeholder  = "escrow-adds-the-credential-outside"
	hostAlphabet = "abcdefghijklmnopqrstuvwxyz0123456789-._"
)

// receive turns what a client sent into the one form that is judged, shown and
// sent. Through is where the connection was opened to, if it was.
func (p *Proxy) receive(r *http.Request, through *config.Place) (*request, error) {
	if len(r.Method) > longestVerb {
		return nil, refuse(http.StatusBadRequest, "the method is not one that HTTP has")
	}
	origin, err := originOf(r, through)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(origin.String() + escapeTarget(r.RequestURI))
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "the URL has a broken %%-escape")
	}
	req := &request{method: r.Method, url: target, header: endToEnd(r.Header)}
	req.notes = notes{Checkout: p.checkout, Mirror: p.mirrors.places.CoverAddress(origin)}
	req.header.Del("Content-Length")
	req.header.Del("Expect")
	if strings.Contains(req.header.Get("Authorization"), placeholder) {
		req.header.Del("Authorization")
		p.journal.missedCredential(origin, p.door.credentialFor(req.place()) != nil)
	}
	if upgrade := strings.ToLower(r.Header.Get("Upgrade")); upgrade != "" && upgrade != "h2c" {
		req.notes.tunnel = "websocket"
		req.header.Set("Connection", "Upgrade")
		req.header.Set("Upgrade", r.Header.Get("Upgrade"))
	}
	return req, nil
}

func originOf(r *http.Request, through *config.Place) (config.Place, error) {
	scheme := r.URL.Scheme
	if through != nil && scheme == "" {
		scheme = through.Scheme
	}
	if scheme != "http" && scheme != "https" || !strings.HasPrefix(r.RequestURI, "/") && r.URL.Host == "" {
		return config.Place{}, refuse(http.StatusBadRequest, "this is escrow's proxy; ask it for a whole http:// or https:// URL")
	}
	origin, err := parseOrigin(scheme, r.Host)
	if err != nil {
		return origin, err
	}
	if through != nil && (through.Scheme != scheme || !through.CoversAddress(origin)) {
		return origin, refuse(http.StatusMisdirectedRequest, "the Host header differs from the host that the connection was opened to")
	}
	return origin, nil
}

// parseOrigin refuses any host that another parser could read another way.
func parseOrigin(scheme, authority string) (config.Place, error) {
	bad := refuse(http.StatusBadRequest, "the host is not a plain name or address with a valid port")
	u, err := url.Parse(scheme + "://" + authority)
	if err != nil || u.Host != authority {
		return config.Place{}, bad
	}
	place := config.PlaceOf(u)
	if port, err := strconv.Atoi(place.Port); place.Port != "" && (err != nil || port < 1 || port > 65535) {
		return place, bad
	}
	if _, err := netip.ParseAddr(place.Host); err == nil {
		return place, nil
	}
	// "2130706433" and "0x7f.1" are addresses to some resolvers.
	last := place.Host[strings.LastIndex(place.Host, ".")+1:]
	if strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") || len(place.Host) > 253 ||
		strings.ContainsFunc(place.Host, func(c rune) bool { return !strings.ContainsRune(hostAlphabet, c) }) {
		return place, bad
	}
	return place, nil
}

// escapeTarget returns a request line's path and query. It keeps every escape,
// such as the %2F of a scoped package, and escapes what a URL may not hold.
func escapeTarget(target string) string {
	if !strings.HasPrefix(target, "/") {
		_, rest, _ := strings.Cut(target, "://")
		target = "/" + strings.TrimPrefix(rest[strings.IndexAny(rest+"/", "/?"):], "/")
	}
	var out strings.Builder
	inQuery := false
	for _, c := range []byte(target) {
		inQuery = inQuery || c == '?'
		if c > '~' || c == '#' || !inQuery && strings.IndexByte("\"<>\\^`{|}", c) >= 0 {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

// endToEnd returns the headers that are meant for the other end, not for a proxy.
func endToEnd(header http.Header) http.Header {
	kept := header.Clone()
	for name := range strings.SplitSeq(strings.Join(header.Values("Connection"), ","), ",") {
		kept.Del(strings.TrimSpace(name))
	}
	for _, name := range []string{
		"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings",
	} {
		kept.Del(name)
	}
	return kept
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
		return nil, done, tooLarge("the body is too large", settings.Limits.RequestSize)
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
			return nil, done, tooLarge("the body is too large", settings.Limits.RequestSize)
		case errors.Is(err, io.EOF):
			return buffer.Bytes(), done, control.SetReadDeadline(time.Time{})
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, done, refuse(http.StatusRequestTimeout,
				"the body came too slowly, and a stream cannot be staged; send it whole, or have the operator raise network.body_wait (%s)", wait)
		case err != nil:
			return nil, done, refuse(http.StatusBadRequest, "the body is cut short or wrongly framed")
		}
	}
}

func tooLarge(what string, limit config.Size) error {
	return refuse(http.StatusRequestEntityTooLarge, "%v", &config.LimitError{What: what, Setting: "request_size", Limit: limit})
}
