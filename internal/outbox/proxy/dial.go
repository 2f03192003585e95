// Package proxy is the outbox's plumbing: it takes connections from a sandbox,
// opens their TLS, and dials out under the guard against private addresses.
// It knows nothing of the policy or the ledger.
package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/policies/data"
)

const dialWait = 30 * time.Second

// A Network is the way from this machine to the world.
type Network struct {
	settings func() config.Network
	resolver *net.Resolver
	upstream func(*url.URL) (*url.URL, error)
	roots    func() *x509.CertPool
}

// NewNetwork takes the upstream proxy and the trusted certificates from env.
func NewNetwork(settings func() config.Network, env Environment, resolver *net.Resolver) *Network {
	return &Network{settings, resolver, upstreamOf(env), sync.OnceValue(func() *x509.CertPool { return rootsOf(env) })}
}

func upstreamOf(env Environment) func(*url.URL) (*url.URL, error) {
	all := env.First("ALL_PROXY", "all_proxy")
	settings := httpproxy.Config{
		HTTPProxy: env.First("http_proxy", "HTTP_PROXY"), HTTPSProxy: env.First("https_proxy", "HTTPS_PROXY"),
		NoProxy: env.First("no_proxy", "NO_PROXY"),
	}
	if settings.HTTPProxy == "" && settings.HTTPSProxy == "" {
		settings.HTTPProxy, settings.HTTPSProxy = all, all
	}
	return settings.ProxyFunc()
}

// rootsOf trusts what the user's tools trust outside the sandbox.
func rootsOf(env Environment) *x509.CertPool {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, file := range env.ExtraRoots() {
		if certificates, err := os.ReadFile(file); err == nil {
			roots.AppendCertsFromPEM(certificates)
		}
	}
	return roots
}

type (
	reachKey    struct{}
	upstreamKey struct{}
)

// AllowPrivate marks a request for a host that the user's own settings name, which
// may therefore be private.
func AllowPrivate(ctx context.Context, named bool) context.Context {
	return context.WithValue(ctx, reachKey{}, named)
}

// mayBePrivate reports whether a host may resolve to any address.
func (n *Network) mayBePrivate(ctx context.Context, place config.Place) bool {
	named, _ := ctx.Value(reachKey{}).(bool)
	return named || n.settings().AllowPrivate.CoverAddress(place)
}

// checkAddress refuses a private address that the operator has not listed.
func (n *Network) checkAddress(place config.Place, address netip.Addr) error {
	dialled := place
	dialled.Host = address.Unmap().String()
	if !isPrivate(address) && !isOwn(address) || n.settings().AllowPrivate.CoverAddress(dialled) {
		return nil
	}
	return Refuse(http.StatusForbidden, "%s is on loopback or a private network; the operator can add %q to allow_private under [network]",
		place.Authority(), place.Address())
}

// CheckName refuses what is private by its very name. It asks no resolver,
// since a lookup carries the name out before anything has been judged.
func (n *Network) CheckName(ctx context.Context, place config.Place) error {
	address, err := netip.ParseAddr(place.Host)
	if place.Host == "localhost" {
		address, err = netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	if err != nil || n.mayBePrivate(ctx, place) {
		return nil
	}
	return n.checkAddress(place, address)
}

// direct connects to a place. The address is checked on the socket, between
// the lookup and the connection, so a name cannot change its answer in between.
func (n *Network) direct(ctx context.Context, place config.Place) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialWait, Resolver: n.resolver}
	if !n.mayBePrivate(ctx, place) {
		dialer.Control = func(_, address string, _ syscall.RawConn) error {
			dialled, err := netip.ParseAddrPort(address)
			if err != nil {
				return err
			}
			return n.checkAddress(place, dialled.Addr())
		}
	}
	return dialer.DialContext(ctx, "tcp", place.Address())
}

// route returns the upstream proxy for a place, or nil. What that proxy dials
// cannot be seen, so the name is checked as it resolves here, if it does.
func (n *Network) route(ctx context.Context, place config.Place) (*url.URL, error) {
	via, err := n.upstream(&url.URL{Scheme: place.Scheme, Host: place.Authority()})
	if err != nil {
		return nil, errors.New("the proxy variables of escrow's own environment cannot be read")
	}
	if via == nil || n.mayBePrivate(ctx, place) {
		return via, nil
	}
	lookup, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	addresses, _ := n.resolver.LookupNetIP(lookup, "ip", place.Host)
	for _, address := range addresses {
		if err := n.checkAddress(place, address); err != nil {
			return nil, err
		}
	}
	return via, nil
}

// Open connects to a place for a tunnel, through the upstream proxy if there is one.
func (n *Network) Open(ctx context.Context, place config.Place) (net.Conn, error) {
	via, err := n.route(ctx, place)
	switch {
	case err != nil:
		return nil, err
	case via == nil:
		return n.direct(ctx, place)
	case via.Scheme == "socks5" || via.Scheme == "socks5h":
		dialer, err := proxy.FromURL(via, &net.Dialer{Timeout: dialWait})
		if err != nil {
			return nil, err
		}
		return dialer.Dial("tcp", place.Address())
	}
	conn, err := n.direct(AllowPrivate(ctx, true), config.PlaceOf(via))
	if err != nil {
		return nil, err
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{RootCAs: n.roots(), ServerName: via.Hostname()})
	}
	return connectThrough(conn, via, place)
}

func connectThrough(conn net.Conn, via *url.URL, place config.Place) (net.Conn, error) {
	connect := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: place.Address()}, Host: place.Address(), Header: http.Header{}}
	if password, _ := via.User.Password(); via.User != nil {
		connect.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	_ = conn.SetDeadline(time.Now().Add(dialWait))
	reader, err := bufio.NewReader(conn), connect.Write(conn)
	if err == nil {
		var reply *http.Response
		//nolint:bodyclose // the body is the tunnel
		if reply, err = http.ReadResponse(reader, connect); err == nil && reply.StatusCode != http.StatusOK {
			err = fmt.Errorf("the upstream proxy answered %d", reply.StatusCode)
		}
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &PeekedConn{Conn: conn, Reader: reader}, conn.SetDeadline(time.Time{})
}

// isOwn reports whether an address is one of this machine's, however public.
func isOwn(address netip.Addr) bool {
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr().Unmap() == address.Unmap()
	})
}

// An Environment is a list of NAME=VALUE.
type Environment []string

// First returns the first of the named variables that is set.
func (e Environment) First(names ...string) string {
	for _, name := range names {
		for _, entry := range slices.Backward(e) {
			if value, ok := strings.CutPrefix(entry, name+"="); ok && value != "" {
				return value
			}
		}
	}
	return ""
}

// ExtraRoots lists the certificate files that the user's tools are told to trust.
func (e Environment) ExtraRoots() (files []string) {
	for _, name := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"} {
		if file := e.First(name); file != "" && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

var notPublic = strings.Fields(strings.Join(data.List("private_ranges"), " "))

// isPrivate reports whether an address is anything but a public host's.
func isPrivate(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	if !address.IsGlobalUnicast() || address.IsPrivate() {
		return true
	}
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) }
	switch raw := address.As16(); {
	case within("64:ff9b::/96"): // NAT64
		return isPrivate(netip.AddrFrom4([4]byte(raw[12:])))
	case within("2002::/16"): // 6to4
		return isPrivate(netip.AddrFrom4([4]byte(raw[2:6])))
	}
	return slices.ContainsFunc(notPublic, within)
}
