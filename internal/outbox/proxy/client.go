package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"time"

	"example.com/git-escrow/internal/config"
)

// A Client sends requests under the address guard. It follows no redirect.
type Client struct {
	network   *Network
	transport *http.Transport
}

// NewClient makes a client. One for writes keeps no connection, because
// net/http sends a request again by itself when a kept one turns out closed.
func (n *Network) NewClient(forWrites bool) *Client {
	transport := &http.Transport{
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
	return &Client{network: n, transport: transport}
}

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
	reply, err := c.transport.RoundTrip(out.WithContext(ctx))
	if err == nil && under != nil && reply.Body != http.NoBody && reply.StatusCode != http.StatusSwitchingProtocols {
		reply.Body = greedyBody{reply.Body, under}
	}
	return reply, err
}
