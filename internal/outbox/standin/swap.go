package standin

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/policies/data"
)

var (
	loginNames = sync.OnceValue(func() []string { return data.List("login_fields") })
	secretName = match.Regexp(`(?i:(^|[-_]|api)(auth|authorization|key|token|secret|password|credentials?))$|[a-z](Key|Token|Secret)$`)
)

// NamesSecret reports whether the name of a header or a variable says that it holds a secret.
func NamesSecret(name string) bool { return secretName().MatchString(name) }

// A Use is what a request logs in with.
type Use struct {
	Secrets Set    // those of the task's that are bound to where it goes
	Unbound Set    // those that a person could bind to it
	Foreign string // names a header or a parameter with any other login
}

// UseIn finds the logins in a request, apart from the public ones.
func (set Set) UseIn(to *url.URL, header http.Header, public ...string) (use Use) {
	eachLogin(to, header, func(name, value string) string {
		bound := false
		_, parts, _ := partsOf(value)
		for _, part := range parts {
			if secret := set.Find(part); secret != nil && secret.MayGoTo(to) {
				use.Secrets, bound = append(use.Secrets, *secret), true
			} else if secret != nil && secret.Ask {
				use.Unbound = append(use.Unbound, *secret)
			}
		}
		if _, token := cutScheme(value); !bound && token != "" && !slices.Contains(public, token) && slices.Contains(loginNames(), strings.ToLower(name)) {
			use.Foreign = name
		}
		return value
	})
	return use
}

// Swap puts the real values in a request that is about to be sent, and returns
// them. It touches only logins: a server may repeat any other header or a body.
func (set Set) Swap(out *http.Request, getenv func(string) string) (reals []string, err error) {
	out.URL.RawQuery = eachLogin(out.URL, out.Header, func(_, value string) string {
		scheme, parts, join := partsOf(value)
		before := len(reals)
		for i, part := range parts {
			if secret := set.Find(part); secret != nil && err == nil && secret.MayGoTo(out.URL) {
				if parts[i] = secret.Value; parts[i] == "" && secret.Package {
					err = fmt.Errorf("%s is no longer set for it", secret.Source)
				} else if parts[i] == "" {
					parts[i], err = secret.Read(getenv)
				}
				reals = append(reals, parts[i])
			}
		}
		if len(reals) == before {
			return value
		}
		login := join(parts)
		if pair, err := base64.StdEncoding.DecodeString(login); err == nil && scheme == basic {
			user, password, _ := strings.Cut(string(pair), ":")
			reals = append(reals, login, cmp.Or(password, user))
		}
		return scheme + login
	})
	if err != nil {
		return nil, fmt.Errorf("cannot get the key for %s: %w", out.URL.Host, err)
	}
	return reals, nil
}

const basic = "Basic "

// partsOf splits a login into what may each be a stand-in: a token, or a user and a password.
func partsOf(login string) (scheme string, parts []string, join func([]string) string) {
	scheme, token := cutScheme(login)
	if pair, err := base64.StdEncoding.DecodeString(token); err == nil && scheme == basic && !hasMarker(token) {
		return scheme, strings.SplitN(string(pair), ":", 2), func(parts []string) string {
			return base64.StdEncoding.EncodeToString([]byte(strings.Join(parts, ":")))
		}
	}
	return scheme, []string{token}, func(parts []string) string { return parts[0] }
}

// cutScheme splits a login after its "Bearer ", if it has one.
func cutScheme(login string) (scheme, token string) {
	for _, scheme := range []string{"Bearer ", "Token ", basic, "Bot ", "Key ", "ApiKey ", "Api-Key "} {
		if len(login)+1 >= len(scheme) && strings.EqualFold((login + " ")[:len(scheme)], scheme) {
			return scheme, strings.TrimSpace(login[len(scheme)-1:])
		}
	}
	return "", login
}

// eachLogin replaces the value of each header and parameter that may be a
// login with what change returns. It returns the new query.
func eachLogin(to *url.URL, header http.Header, change func(name, value string) string) string {
	mayBeLogin := func(name string) bool {
		return NamesSecret(name) || slices.Contains(loginNames(), strings.ToLower(name))
	}
	for name, values := range header {
		for i := 0; i < len(values) && mayBeLogin(name); i++ {
			values[i] = change(name, values[i])
		}
	}
	var query strings.Builder
	for rest := to.RawQuery; rest != ""; {
		end := strings.IndexAny(rest+"&", "&;") // some servers part pairs at a semicolon
		pair := rest[:end]
		written, value, _ := strings.Cut(pair, "=")
		if name, _ := url.QueryUnescape(written); mayBeLogin(name) {
			if changed := change(name, value); changed != value {
				pair = written + "=" + url.QueryEscape(changed)
			}
		}
		next := min(end+1, len(rest))
		query.WriteString(pair + rest[end:next])
		rest = rest[next:]
	}
	return query.String()
}
