package config

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Place names where something may go: "example.com", "*.example.com",
// "example.com:8443", "example.com/a/path" or a URL. With no port it stands for
// the scheme's usual one, and with a path for everything under that path.
type Place struct {
	Scheme string // empty for any
	Host   string // lower case; an IPv6 address has no brackets
	Port   string // empty for the usual one
	Path   string // with no slash at its end
}

var usualPorts = map[string]string{"http": "80", "https": "443", "ssh": "22", "git": "9418"}

// ParsePlace reads a place, or the address of a git remote. It drops any user
// name, password and query.
func ParsePlace(written string) (Place, error) {
	s := strings.TrimSpace(written)
	if strings.HasPrefix(s, "/") {
		return Place{Scheme: "file", Path: strings.TrimRight(s, "/")}, nil
	}
	if !strings.Contains(s, "://") {
		s = withScheme(s)
	}
	u, err := url.Parse(s)
	if err != nil || !validHost(u) {
		return Place{}, fmt.Errorf("%q is not a place such as \"example.com\", \"*.example.com\" or \"127.0.0.1:8080\"", withoutUser(written))
	}
	return PlaceOf(u), nil
}

// withScheme turns git's "user@host:path" and a bare host into what url.Parse reads.
func withScheme(s string) string {
	host, rest, found := strings.Cut(s, ":")
	port, _, _ := strings.Cut(rest, "/")
	_, err := strconv.Atoi(port)
	if found && !strings.ContainsAny(host, "[/") && (strings.Contains(host, "@") || err != nil && strings.Contains(rest, "/")) {
		return "ssh://" + host + "/" + strings.TrimPrefix(rest, "/")
	}
	return "//" + s
}

func withoutUser(s string) string { return s[strings.LastIndex(s, "@")+1:] }

func validHost(u *url.URL) bool {
	if port, err := strconv.Atoi(u.Port()); u.Port() != "" && (err != nil || port < 1 || port > 65535) {
		return false
	}
	name := strings.TrimPrefix(u.Hostname(), "*.")
	return name == "*" || !strings.Contains(name, "*") && (name != "" || u.Scheme == "file")
}

// PlaceOf returns the place that a URL points at.
func PlaceOf(u *url.URL) Place {
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	if address, err := netip.ParseAddr(host); err == nil {
		host = address.Unmap().String()
	}
	port := u.Port()
	if n, err := strconv.Atoi(port); err == nil {
		port = strconv.Itoa(n)
	}
	return Place{Scheme: u.Scheme, Host: host, Port: port, Path: strings.TrimRight(u.EscapedPath(), "/")}
}

// UnmarshalText reads a place.
func (p *Place) UnmarshalText(written []byte) (err error) {
	*p, err = ParsePlace(string(written))
	return err
}

// MarshalText writes a place as it can be read again.
func (p Place) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

func (p Place) String() string {
	if p.Scheme == "" || p.Host == "" {
		return p.Authority() + p.Path
	}
	return p.Scheme + "://" + p.Authority() + p.Path
}

// Authority is the host, with the port unless that is the usual one.
func (p Place) Authority() string {
	if p.Port == "" || p.Port == usualPorts[p.Scheme] {
		return strings.TrimSuffix(net.JoinHostPort(p.Host, ""), ":")
	}
	return p.Address()
}

// Address is the host and the port, for dialling.
func (p Place) Address() string { return net.JoinHostPort(p.Host, p.port()) }

func (p Place) port() string {
	if p.Port == "" {
		return usualPorts[p.Scheme]
	}
	return p.Port
}

// Origin is the place without its path.
func (p Place) Origin() Place { return Place{Scheme: p.Scheme, Host: p.Host, Port: p.Port} }

// Loopback reports whether the host is this machine by its very name.
func (p Place) Loopback() bool {
	address, err := netip.ParseAddr(p.Host)
	return p.Host == "localhost" || err == nil && address.IsLoopback()
}

// Covers reports whether other lies within p.
func (p Place) Covers(other Place) bool {
	return (p.Scheme == "" || p.Scheme == other.Scheme) && p.CoversAddress(other) && p.coversPath(other.Path)
}

// CoversAddress is Covers for the host and the port alone.
func (p Place) CoversAddress(other Place) bool {
	if p.port() == "" && other.port() != usualPorts[other.Scheme] || p.port() != "" && p.port() != other.port() {
		return false
	}
	if suffix, wild := strings.CutPrefix(p.Host, "*"); wild {
		return other.Host != "" && strings.HasSuffix(other.Host, suffix)
	}
	return p.Host == other.Host || p.isLocalhost() && other.isLocalhost()
}

func (p Place) isLocalhost() bool {
	return p.Host == "localhost" || p.Host == "127.0.0.1" || p.Host == "::1"
}

func (p Place) coversPath(path string) bool {
	if p.Path == "" {
		return true
	}
	// A server would resolve ".." to somewhere outside the prefix.
	if decoded, err := url.PathUnescape(path); err != nil || strings.Contains(decoded, "..") {
		return false
	}
	return strings.TrimSuffix(path, ".git") == strings.TrimSuffix(p.Path, ".git") || strings.HasPrefix(path, p.Path+"/")
}

// Places is a list of places in the settings.
type Places []Place

// Cover reports whether one of the places covers other.
func (places Places) Cover(other Place) bool {
	return slices.ContainsFunc(places, func(p Place) bool { return p.Covers(other) })
}

// CoverAddress is Cover for the host and the port alone.
func (places Places) CoverAddress(other Place) bool {
	return slices.ContainsFunc(places, func(p Place) bool { return p.CoversAddress(other) })
}
