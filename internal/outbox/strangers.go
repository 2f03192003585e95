package outbox

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/disclosure"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/internal/outbox/registry"
	"example.com/git-escrow/policies/data"
)

// An audience says who sees what is asked of a host.
type audience int

const (
	stranger audience = iota // anybody may run the host and read its requests
	free                     // a registry or forge: nobody else sees a request, unless it fails or is relayed
	trusted                  // the operator or an approver has said that it does not matter who sees
)

// freeHosts says of each whether it relays the paths of Go modules.
var freeHosts = sync.OnceValue(func() map[string]bool {
	hosts := map[string]bool{}
	for _, row := range data.Table("free_hosts") {
		hosts[row[0]] = slices.Contains(row[1:], "relays")
	}
	return hosts
})

// isFree reports whether a host is free for everyone.
func isFree(host string) bool {
	_, listed := freeHosts()[host]
	return listed || registry.IsPublic(host)
}

func (p *Proxy) audienceOf(place config.Place, approved disclosure.Trust) audience {
	settings := p.door.boundary.Settings()
	switch network := settings.Network; {
	case approved.Has(place.Authority()), network.ReadHosts.Cover(place), network.AllowWrites.Cover(place),
		network.AllowTunnels.CoverAddress(place), settings.Lineage.Trusted.Cover(place):
		return trusted
	case p.mirrors.IsRegistry(place), isFree(place.Authority()), p.takesWrites(place):
		return free
	}
	return stranger
}

// takesWrites reports whether a host is the checkout's forge, or has a credential.
func (p *Proxy) takesWrites(place config.Place) bool {
	return p.door.credentialFor(place) != nil || len(p.remotes.At(place)) > 0
}

// relayedModule returns the Go module that a request has its host look up, at
// whichever host the module's path names. If servers may differ on which host
// that is, the module is the whole URL and certain is false.
func (p *Proxy) relayedModule(u *url.URL) (module disclosure.Link, relayed, certain bool) {
	place, path := config.PlaceOf(u), p.mirrors.Within(u)
	always := freeHosts()[place.Authority()]
	if !always && !p.mirrors.IsRegistry(place) {
		return module, false, false
	}
	parts, plain := inspect.Segments(strings.TrimSuffix(path, "/"), true)
	hasDot := func(part string) bool { return strings.Contains(part, ".") }
	start := slices.IndexFunc(parts, hasDot)
	if start > 0 && start+2 < len(parts) && parts[start-1] == "sumdb" && isFree(parts[start]) && parts[start+1] == "lookup" {
		start += 2
	}
	if start < 0 || !always && !slices.Contains(parts, "@v") && !slices.Contains(parts, "@latest") && (start == 0 || parts[start-1] != "lookup") {
		return module, false, false
	}
	written := strings.Split(strings.Trim(inspect.Unescape(path), "/"), "/")
	if !plain || len(written) != len(parts) || strings.Contains(inspect.Unescape(path), "%") {
		return disclosure.Link{Host: parts[start], Target: u.RequestURI()}, true, false
	}
	name, file, versioned := strings.Cut(strings.TrimSuffix(strings.Join(written[start:], "/"), "/@latest"), "/@v/")
	if versioned && file != "list" {
		for _, kind := range []string{".info", ".mod", ".zip"} {
			if version, is := strings.CutSuffix(file, kind); is {
				file = version
				break
			}
		}
		name += "@" + file
	}
	if module = disclosure.Module(capitals.Replace(name)); u.RawQuery != "" {
		module.Target += "?" + u.RawQuery
	}
	return module, true, true
}

// capitals undoes the escapes with which Go writes a module's path in a URL.
var capitals = func() *strings.Replacer {
	var pairs []string
	for c := 'a'; c <= 'z'; c++ {
		pairs = append(pairs, "!"+string(c), strings.ToUpper(string(c)))
	}
	return strings.NewReplacer(pairs...)
}()

var droppedHeaders = sync.OnceValue(func() []string { return data.List("dropped_headers") })

// pared returns a read without the headers that its host does not need: a Referer
// from another host, and for a stranger, those in which a package manager describes
// itself and the machine. A stranger gets the body uncompressed, since a compressed
// stream can hide data besides its content.
func (r *request) pared(to audience, content []byte) *request {
	if to == trusted {
		return r
	}
	lean := *r
	lean.Header = r.Header.Clone()
	if from, err := url.Parse(r.Header.Get("Referer")); err == nil && from.Host != "" && disclosure.LinkOf(from).Host != r.Place().Authority() {
		lean.Header.Del("Referer")
	}
	if to == free {
		return &lean
	}
	maps.DeleteFunc(lean.Header, func(name string, _ []string) bool {
		return name == "Content-Encoding" || slices.ContainsFunc(droppedHeaders(), func(start string) bool { return strings.HasPrefix(name, start) })
	})
	if product, _, described := strings.Cut(r.Header.Get("User-Agent"), " {"); described {
		lean.Header.Set("User-Agent", product)
	}
	lean.Body = content
	return &lean
}
