package registry

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/standin"
)

// Logins are the user's logins to registries, as a task gets them: in stand-ins.
type Logins struct {
	Secrets standin.Set
	// Some clients do not even ask without a login. They find one in these.
	Variables []string
	Files     map[string][]byte // the lines to add to each, by its path in the home

	headers []loginHeader
}

// A loginHeader signs in below a root. Its value holds a stand-in.
type loginHeader struct{ root, name, value string }

// packageRoutes are the parts of GitLab's and Gitea's APIs that serve packages. A token
// for those often opens the whole forge.
const packageRoutes = `/api/(v4/((projects|groups?)/[^/]+/(-/)?)?)?packages/`

var atForge = match.Regexp(`^(.*?)` + packageRoutes)

// routesFor returns the paths at a root's host that its login is for, or "" for all.
func routesFor(root string) string {
	place, _ := config.ParsePlace(root)
	if found := atForge().FindStringSubmatch(place.Path + "/"); found != nil {
		return "^" + regexp.QuoteMeta(found[1]) + packageRoutes
	}
	return ""
}

// keepToPackages narrows each secret that is bound to a forge.
func (m *Mirrors) keepToPackages() {
	for i, root := range m.roots {
		for j, secret := range m.Secrets {
			if routes := routesFor(root); routes != "" && secret.Places.CoverAddress(m.Places[i]) {
				m.Secrets[j].Routes = routes
			}
		}
	}
}

// addSecret returns the stand-in for a secret of the registry at root. With no root, a person is asked where it may go.
func (l *Logins) addSecret(root string, from standin.Source, real string) string {
	secret := standin.Secret{Source: from, Value: real, Package: true, Ask: root == ""}
	if place, err := config.ParsePlace(root); err == nil && root != "" {
		secret.Places = config.Places{place.Origin()}
		if place.Host == "registry.npmjs.org" { // Yarn's name for it
			secret.Places = append(secret.Places, config.Place{Scheme: place.Scheme, Host: "registry.yarnpkg.com"})
		}
	}
	if i := slices.IndexFunc(l.Secrets, func(s standin.Secret) bool { return s.String() == from.String() }); i >= 0 && l.Secrets[i].Value == real {
		l.Secrets[i].Places = append(l.Secrets[i].Places, secret.Places...)
	} else if i < 0 && real != "" && httpguts.ValidHeaderFieldValue(real) {
		l.Secrets = append(l.Secrets, secret)
	}
	return from.StandIn(real)
}

// addHeader is addSecret for one that goes in a header, after a scheme.
func (l *Logins) addHeader(root string, from standin.Source, name, scheme, real string) string {
	shown := l.addSecret(root, from, real)
	if root != "" && real != "" && httpguts.ValidHeaderFieldName(name) {
		l.headers = append(l.headers, loginHeader{root, name, scheme + shown})
	}
	return shown
}

// addBasic returns one stand-in for a user and a password, since either may be the token.
func (l *Logins) addBasic(root string, from standin.Source, user, password string) string {
	return l.addHeader(root, from, "Authorization", "Basic ", basicLogin(user, password))
}

// addPassword returns a stand-in for the password alone, for a client that joins the two.
func (l *Logins) addPassword(root string, from standin.Source, user, password string) string {
	shown := l.addSecret(root, from, password)
	if root != "" && password != "" {
		l.headers = append(l.headers, loginHeader{root, "Authorization", "Basic " + basicLogin(user, shown)})
	}
	return shown
}

func basicLogin(user, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
}

// SignIn adds a stand-in to a request for one of the user's own registries, unless
// it has a login. Of several at one host, the root that shares most of the URL wins.
func (l *Logins) SignIn(to *url.URL, header http.Header) {
	place := config.PlaceOf(to)
	if len(l.headers) == 0 || header.Get("Authorization") != "" || IsPublic(place.Authority()) {
		return
	}
	var best loginHeader
	most := 0
	for _, h := range l.headers {
		fit := sharedStart(h.root+"/", place.String()+"/")
		if fit > most && header.Get(h.name) == "" && len(l.Secrets.UseIn(to, http.Header{h.name: {h.value}}).Secrets) > 0 {
			best, most = h, fit
		}
	}
	if most > 0 {
		header.Set(best.name, best.value)
	}
}

// sharedStart scores how many segments two URLs start with. One that holds the other whole scores more.
func sharedStart(root, address string) (score int) {
	if strings.HasPrefix(address, root) {
		score++
	}
	for i := 0; i < min(len(root), len(address)) && root[i] == address[i]; i++ {
		if root[i] == '/' {
			score += 2
		}
	}
	return score
}

// Refill gives the stored secrets that are in the user's package settings their
// present values. One that is gone, or is now for another registry, gets none.
func Refill(stored standin.Set, env proxy.Environment) standin.Set {
	filled := slices.Clone(stored)
	for i, s := range filled {
		if s.Package && s.Value == "" {
			for _, now := range FindMirrors(env).Secrets {
				if now.String() == s.String() && (now.Ask || slices.Equal(now.Places, s.Places)) {
					filled[i].Value = now.Value
				}
			}
		}
	}
	return filled
}
