// Package standin lets a task use a secret that it never sees. The task gets a
// made-up value with the secret's shape. The outbox puts the real value in its
// place, in a login header, for the places that the secret is bound to.
//
// A stand-in is made from where the secret is kept, and from its format and
// length. So it tells nothing of the secret, and is the same in every task.
package standin

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/inspect"
	"example.com/git-escrow/policies/data"
)

const (
	marker    = "EscrowStandIn"
	hexMarker = "e5c2057a4d14"
	idLength  = 16
)

// A format is a start of secrets that only names their kind.
type format struct {
	prefix *regexp.Regexp
	issuer config.Places
}

var formats = sync.OnceValue(func() (all []format) {
	for _, row := range data.Table("secret_prefixes") {
		f := format{prefix: regexp.MustCompile("^(?:" + row[0] + ")")}
		for _, host := range row[1:] {
			f.issuer = append(f.issuer, config.Place{Scheme: "https", Host: host})
		}
		all = append(all, f)
	}
	return all
})

// IssuerOf returns the hosts to which a secret of a well-known format comes bound.
func IssuerOf(secret string) config.Places {
	_, issuer := formatOf(secret)
	return issuer
}

func formatOf(secret string) (prefix string, issuer config.Places) {
	for _, f := range formats() {
		if prefix := f.prefix.FindString(secret); prefix != "" {
			return prefix, f.issuer
		}
	}
	return "", nil
}

func (s Source) id() string {
	sum := sha256.Sum256([]byte(strings.Join(append([]string{s.Variable, s.File, s.Header}, s.Field...), "\x00") + s.Entry))
	return hex.EncodeToString(sum[:])[:idLength]
}

// StandIn returns what a task gets in place of the source's value. A JWT keeps
// its claims, which clients read, and loses the signature that makes it a login.
func (s Source) StandIn(real string) string {
	if _, isJWT := claims(real); isJWT {
		return real[:strings.LastIndex(real, ".")+1] + marker + s.id() + "000" // whole groups of base64
	}
	// A key in hex or base64 still decodes to as many bytes.
	prefix, _ := formatOf(real)
	made, unpadded := prefix+marker+s.id(), strings.TrimRight(real, "=")
	if len(real) >= len(hexMarker)+idLength && strings.Trim(strings.ToLower(real), "0123456789abcdef") == "" {
		made = hexMarker + s.id()
	}
	for len(made) < len(unpadded) {
		made += s.id()[:min(idLength, len(unpadded)-len(made))]
	}
	return made + real[len(unpadded):]
}

// claims returns the payload of a signed JWT.
func claims(token string) ([]byte, bool) {
	parts := strings.Split(token, ".")
	if len(parts) != 3 || !strings.HasPrefix(token, "eyJ") || parts[2] == "" {
		return nil, false
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	return payload, err == nil
}

// A Secret is a source, and the places where its value may go. It holds no
// value when it is stored.
type Secret struct {
	Source
	Places config.Places `json:"places"`
	// Routes, unless it is empty, is a regular expression that the path must match there.
	Routes string `json:"routes,omitempty"`
	// Ask means that a person can bind it to a further host.
	Ask bool `json:"ask,omitempty"`
	// Package means that it is in the user's package settings, which Read does not understand.
	Package bool `json:"package,omitempty"`

	// Value spares reading the source for each request. It is empty for a
	// secret that changes while a task runs.
	Value string `json:"-"`
}

// MayGoTo reports whether the secret is bound to a URL.
func (s Secret) MayGoTo(to *url.URL) bool {
	place := config.PlaceOf(to)
	if !s.Places.Cover(place) || s.Routes == "" {
		return s.Places.Cover(place)
	}
	_, plain := inspect.Segments(place.Path, true)
	on, _ := regexp.MatchString(s.Routes, place.Path+"/")
	return on && plain
}

// A Set lists the secrets that a task has stand-ins for.
type Set []Secret

// Find returns the secret whose stand-in is in text, or nil.
func (set Set) Find(text string) *Secret {
	for i := range set {
		if set[i].StandsIn(text) {
			return &set[i]
		}
	}
	return nil
}

// BoundTo reports whether any of the secrets may go to an address.
func (set Set) BoundTo(place config.Place) bool {
	return slices.ContainsFunc(set, func(s Secret) bool { return s.Places.CoverAddress(place) })
}

// StandsIn reports whether text holds the source's stand-in.
func (s Source) StandsIn(text string) bool {
	return hasMarker(text) && (strings.Contains(text, marker+s.id()) || strings.Contains(text, hexMarker+s.id()))
}

func hasMarker(text string) bool {
	return strings.Contains(text, marker) || strings.Contains(text, hexMarker)
}
