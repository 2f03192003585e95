// Package model says which requests to a model's host belong to a conversation.
// A key for such a host also opens uploads, connectors and hosted agents, and a
// conversation's own body can have the provider call other servers.
package model

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/standin"
)

// A Route is a method and a path, such as "POST /v1/messages". Both are globs.
type Route struct{ method, path string }

// UnmarshalText reads a route.
func (r *Route) UnmarshalText(written []byte) error {
	parts := strings.Fields(string(written))
	if len(parts) != 2 || !strings.Contains(parts[1], "/") || !doublestar.ValidatePattern(parts[0]) || !doublestar.ValidatePattern(parts[1]) {
		return fmt.Errorf("%q is not a route such as \"POST /v1/messages\"", written)
	}
	*r = Route{strings.ToUpper(parts[0]), parts[1]}
	return nil
}

func (r Route) matches(method, path string) bool {
	return doublestar.MatchUnvalidated(r.method, method) && doublestar.MatchUnvalidated(r.path, path)
}

// A Host is a model's API. Its routes start at the path of its base.
type Host struct {
	Base    config.Place
	Routes  []Route  // what a conversation needs
	Dropped []Route  // telemetry
	Public  []string // keys that everybody has, such as that of a free tier
}

// A Kind says what a request is to a model's host.
type Kind int

// The kinds of request.
const (
	Elsewhere Kind = iota // not for a model's host
	Other                 // for one, and on none of its routes
	Telemetry
	Conversation
)

// Hosts are the model hosts of a task. Several may share a base.
type Hosts []Host

// Places returns their bases.
func (hosts Hosts) Places() (places config.Places) {
	for _, host := range hosts {
		places = append(places, host.Base)
	}
	return places
}

// PublicKeys returns the keys that are nobody's own at a place.
func (hosts Hosts) PublicKeys(place config.Place) (keys []string) {
	for _, host := range hosts {
		if host.Base.Covers(place) {
			keys = append(keys, host.Public...)
		}
	}
	return keys
}

// Sort says what a request is. A path that a server could read as another one is on no route.
func (hosts Hosts) Sort(method string, to *url.URL) (kind Kind) {
	place, whole := config.PlaceOf(to), to.EscapedPath()
	plain := !strings.ContainsAny(whole, `%;\`) && !strings.Contains(whole, "//") && !strings.Contains(whole, "/.")
	for _, host := range hosts {
		path, under := strings.CutPrefix(whole, host.Base.Path)
		if !under || path != "" && path[0] != '/' || !host.Base.Origin().Covers(place) {
			continue
		}
		matches := func(r Route) bool { return plain && r.matches(method, cmp.Or(path, "/")) }
		switch {
		case slices.ContainsFunc(host.Routes, matches):
			return Conversation
		case slices.ContainsFunc(host.Dropped, matches):
			kind = Telemetry
		default:
			kind = max(kind, Other)
		}
	}
	return kind
}

// Access is how a task's agent reaches its models.
type Access struct {
	Hosts   Hosts
	Secrets standin.Set      // the keys and access tokens that it has stand-ins for
	Logins  []*standin.Login // those of them that can be refreshed
	Context []string         // how the texts start that the agent adds to a prompt
}

// SignsInAt reports whether a key or a refresh token may go to an address.
func (a Access) SignsInAt(place config.Place) bool {
	return a.Secrets.BoundTo(place) || slices.ContainsFunc(a.Logins, func(l *standin.Login) bool { return l.Endpoint.CoversAddress(place) })
}
