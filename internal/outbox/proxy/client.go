package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"time"

	"example.com/git-escrow/internal/config"
)

// A Client sends requests under the address guard. It follows no redirect.
type Client struct {
	network   *Network
	forWrites bool

	mu    sync.Mutex
	pools map[pool]*http.Transport
}

// A pool holds connections that can stand in for each other. One that was opened for
// a named URL must not carry a request to another path that the guard would refuse.
type pool struct {
	named bool
	http2 string // the scheme, if the request is in HTTP/2
}

// NewClient makes a client. One for writes keeps no connection, because
// net/http sends a request again by itself when a kept one turns out closed.
func (n *Network) NewClient(forWrites bool) *Client {
	return &Client{network: n, forWrites: forWrites, pools: map[pool]*http.Transport{}}
}

func (c *Client) transport(out *http.Request) *http.Transport {
	var key pool
	if key.named, _ = out.Context().Value(reachKey{}).(bool); out.ProtoMajor == 2 {
		key.http2 = out.URL.Scheme
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pools[key] == nil {
		if c.pools[key] = c.network.newTransport(c.forWrites); key.http2 != "" {
			c.network.speakHTTP2(c.pools[key], key.http2)
		}
	}
	return c.pools[key]
}

// speakHTTP2 has a transport offer HTTP/2 over TLS, and assume it without. An upstream proxy gives it a tunnel.
func (n *Network) speakHTTP2(t *http.Transport, scheme string) {
	t.Proxy, t.Protocols = nil, new(http.Protocols)
	t.Protocols.SetHTTP1(scheme == "https")
	t.Protocols.SetHTTP2(scheme == "https")
	t.Protocols.SetUnencryptedHTTP2(scheme != "https")
	t.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		host, port, _ := net.SplitHostPort(address)
		return n.Open(ctx, config.Place{Scheme: scheme, Host: host, Port: port})
	}
}

func (n *Network) newTransport(forWrites bool) *http.Transport {
	return &http.Transport{
		Proxy: func(r *http.Request) (*url.URL, error) {
			via, _ := r.Context().Value(upstreamKey{}).(*url.URL)
			return via, nil
		},
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			via, _ := ctx.Value(upstreamKey{}).(*url.URL)
			host, port, _ := net.SplitHostPort(address)
			if via != nil {
				ctx = AllowPrivate(ctx, true)
			}
			scheme := map[string]string{"80": "http", "443": "https"}[port]
			conn, err := n.direct(ctx, config.Place{Scheme: scheme, Host: host, Port: port})
			if err != nil {
				return nil, err
			}
			return readAhead(conn), nil
		},
		TLSClientConfig:       &tls.Config{RootCAs: n.roots()},
		TLSHandshakeTimeout:   dialWait,
		ResponseHeaderTimeout: n.settings().ReplyWait.Duration,
		DisableCompression:    true,
		DisableKeepAlives:     forWrites,
		MaxIdleConnsPerHost:   32,
		IdleConnTimeout:       time.Minute,
	}
}

// Do sends a request, in HTTP/2 if its ProtoMajor says so.
func (c *Client) Do(out *http.Request) (*http.Response, error) {
	via, err := c.network.route(out.Context(), config.PlaceOf(out.URL))
	if err != nil {
		return nil, err
	}
	var under *aheadConn
	ctx := httptrace.WithClientTrace(context.WithValue(out.Context(), upstreamKey{}, via), &httptrace.ClientTrace{
		GotConn: func(got httptrace.GotConnInfo) {
			if secure, ok := got.Conn.(*tls.Conn); ok {
				under, _ = secure.NetConn().(*aheadConn)
			}
		},
	})
	reply, err := c.transport(out).RoundTrip(out.WithContext(ctx))
	if err == nil && under != nil && reply.Body != http.NoBody && reply.StatusCode != http.StatusSwitchingProtocols {
		reply.Body = greedyBody{reply.Body, under}
	}
	return reply, err
}
