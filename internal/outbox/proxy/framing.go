package proxy

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
)

const (
	// MaxHeaderBytes is the limit that a server must have for CheckFraming to see a whole head.
	MaxHeaderBytes = 64 << 10
	// The server has read a head, and at most two of its buffers more, when it calls the handler.
	recentBytes = MaxHeaderBytes + 16<<10

	hostAlphabet = "abcdefghijklmnopqrstuvwxyz0123456789-._"
)

// A Conn is a connection from inside on which plain HTTP arrives. A request with
// both Content-Length and Transfer-Encoding must be refused, but net/http drops
// one of them silently. So a Conn keeps what it read last, for CheckFraming.
type Conn struct {
	net.Conn
	Through *config.Place // where the connection was opened to; nil for the proxy itself

	mu     sync.Mutex
	recent []byte
}

func (c *Conn) Read(p []byte) (int, error) {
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
func (c *Conn) CloseWrite() error { return CloseWrite(c.Conn) }

// CheckFraming refuses a head that says in two ways where its body ends, or
// where it is going. A header or a body can repeat the request line, so every
// head that starts with it is checked.
func (c *Conn) CheckFraming(r *http.Request) (err error) {
	if r.ProtoMajor == 2 { // its frames say it once
		return nil
	}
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
				return nil, Refuse(http.StatusMisdirectedRequest, "the Host header differs from the host in the URL")
			}
		}
	}
	if coding && (length || !r.ProtoAtLeast(1, 1)) {
		return nil, Refuse(http.StatusBadRequest, "the request says in two ways where its body ends; send Content-Length or Transfer-Encoding, not both")
	}
	return rest, nil
}

func sameAuthority(scheme, a, b string) bool {
	first, err := ParseOrigin(scheme, a)
	if err != nil {
		return false
	}
	second, err := ParseOrigin(scheme, b)
	return err == nil && first.Address() == second.Address()
}

// OriginOf returns the scheme, host and port that a request is for. Through is
// where its connection was opened to, if it was.
func OriginOf(r *http.Request, through *config.Place) (config.Place, error) {
	scheme := r.URL.Scheme
	if through != nil && scheme == "" {
		scheme = through.Scheme
	}
	if scheme != "http" && scheme != "https" || !strings.HasPrefix(r.RequestURI, "/") && r.URL.Host == "" {
		return config.Place{}, Refuse(http.StatusBadRequest, "this is escrow's proxy; ask it for a whole http:// or https:// URL")
	}
	origin, err := ParseOrigin(scheme, r.Host)
	if err != nil {
		return origin, err
	}
	if through != nil && (through.Scheme != scheme || !through.CoversAddress(origin)) {
		return origin, Refuse(http.StatusMisdirectedRequest, "the Host header differs from the host that the connection was opened to")
	}
	return origin, nil
}

// ParseOrigin refuses any host that another parser could read another way.
func ParseOrigin(scheme, authority string) (config.Place, error) {
	bad := Refuse(http.StatusBadRequest, "the host is not a plain name or address with a valid port")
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

// EscapeTarget returns a request line's path and query. It keeps every escape,
// such as the %2F of a scoped package, and escapes what a URL may not hold.
func EscapeTarget(target string) string {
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

// EndToEnd returns the headers that are meant for the other end, not for a proxy.
func EndToEnd(header http.Header) http.Header {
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
