// Package registry knows which hosts serve packages, and how the user logs in to them.
package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/policies/data"
)

var publicRegistries = sync.OnceValue(func() []string { return data.List("registries") })

// IsPublic reports whether a host is a public package registry.
func IsPublic(host string) bool { return slices.Contains(publicRegistries(), host) }

// Mirrors are the package servers that the user's own settings name. A
// checkout's settings name none, since the task can write those.
type Mirrors struct {
	Places config.Places
	Env    []string // the variables that name them inside, with no login
	Logins

	env   proxy.Environment
	roots []string // the URL of each, with no slash at its end
	cargo []string // those that are Cargo's indexes
	named []string // what a manifest may call them
	// storage holds the hosts from which such an index says that its crates come.
	storage sync.Map
}

// FindMirrors reads the settings of npm, yarn, pip, uv, Go, Cargo, Maven and Gradle.
func FindMirrors(env proxy.Environment) *Mirrors {
	m, home := &Mirrors{env: env, Logins: Logins{Files: map[string][]byte{}}}, env.First("HOME")
	configs := cmp.Or(env.First("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	m.addNPM(home)
	m.addPython(home, configs)
	golang := readSettings(cmp.Or(env.First("GOENV"), filepath.Join(configs, "go/env")))
	m.addSetting("GOPROXY", golang["goproxy"])
	m.addSetting("GOSUMDB", golang["gosumdb"])
	for _, name := range []string{"YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY", "RUSTUP_DIST_SERVER"} {
		m.addSetting(name, setting{})
	}
	m.addCargo(cmp.Or(env.First("CARGO_HOME"), filepath.Join(home, ".cargo")))
	m.addMaven(filepath.Join(home, mavenSettings))
	m.addGradle(cmp.Or(env.First("GRADLE_USER_HOME"), filepath.Join(home, ".gradle")))
	m.addNetrc(cmp.Or(env.First("NETRC"), filepath.Join(home, ".netrc")))
	m.keepToPackages()
	return m
}

// IsRegistry reports whether a place is a public registry, a mirror, or a mirror's storage.
func (m *Mirrors) IsRegistry(place config.Place) bool {
	_, storage := m.storage.Load(place.Authority())
	return storage || IsPublic(place.Authority()) || m.Places.CoverAddress(place)
}

// Own lists the user's own registries: each origin that is no public registry, the
// roots of those at a forge, and "cargo:NAME" for each that Cargo knows by name.
func (m *Mirrors) Own() []string {
	own := slices.Clone(m.named)
	for i, place := range m.Places {
		if !IsPublic(place.Authority()) {
			own = append(own, place.String())
		}
		if routesFor(m.roots[i]) != "" {
			own = append(own, m.roots[i])
		}
	}
	slices.Sort(own)
	return slices.Compact(own)
}

// addSetting takes in a variable, or else the setting that it overrules, and passes it on by that variable.
func (m *Mirrors) addSetting(variable string, s setting) {
	if value := m.env.First(variable, strings.ToUpper(variable)); value != "" {
		s = setting{value, standin.Source{Variable: variable}}
	}
	if plain, _ := m.add(s); plain != "" {
		m.Env = append(m.Env, variable+"="+plain)
	}
}

// add takes in the URLs of one setting, which may be a list. It returns the
// setting without their logins, and the root of the last.
func (m *Mirrors) add(s setting) (plain, root string) {
	plain = s.value
	for written := range strings.FieldsFuncSeq(s.value, func(c rune) bool { return strings.ContainsRune(", |\t", c) }) {
		if name, rest, named := strings.Cut(written, "="); named && !strings.Contains(name, "://") {
			written = rest
		}
		written, sparse := strings.CutPrefix(written, "sparse+")
		u, err := url.Parse(written)
		if strings.Contains(written, "@") && (err != nil || u.Host == "") {
			return "", "" // it may hold a login that cannot be taken out
		} else if err != nil || u.Scheme != "http" && u.Scheme != "https" {
			continue
		}
		if place, err := proxy.ParseOrigin(u.Scheme, u.Host); err == nil {
			root = place.String() + strings.TrimRight(u.EscapedPath(), "/")
			if m.Places, m.roots = append(m.Places, place), append(m.roots, root); sparse {
				m.cargo = append(m.cargo, root)
			}
			if from := s.from; u.User != nil {
				password, _ := u.User.Password()
				from.Entry = "the login for " + secrets.Redact(root)
				m.addBasic(root, from, u.User.Username(), password)
			}
		}
		u.User = nil
		plain = strings.Replace(plain, written, u.String(), 1)
	}
	return plain, root
}

// Within returns a URL's path, less the root of the mirror that it is under.
func (m *Mirrors) Within(u *url.URL) string {
	path, origin := u.EscapedPath(), config.PlaceOf(u).Origin().String()
	shortest := path
	for _, root := range m.roots {
		if rest, under := strings.CutPrefix(origin+path, root+"/"); under && len(rest) < len(shortest) {
			shortest = "/" + rest
		}
	}
	return shortest
}

var (
	publicRoot = match.Regexp(`^/(simple|maven2|m2)/`)
	// mavenFile matches the ends of the files that a client may ask for beside an artifact.
	mavenFile = match.Regexp(`(-sources|-javadoc)?\.(pom|jar|aar|module)(\.(md5|sha1|sha256|sha512|asc))?$`)
)

// Package returns what a URL asks a registry for, by a name that is the same at every
// registry and leaves out nothing that the task could choose freely. It is empty for any other URL.
func (m *Mirrors) Package(u *url.URL) string {
	if !m.IsRegistry(config.PlaceOf(u)) || u.RawQuery != "" {
		return ""
	}
	return mavenFile().ReplaceAllString(publicRoot().ReplaceAllString(m.Within(u), "/"), "")
}

// NoteStorage returns a reply's body. If that is the configuration of a Cargo
// index, it first notes where the crates are.
func (m *Mirrors) NoteStorage(u *url.URL, body io.Reader) io.Reader {
	if root, is := strings.CutSuffix(u.String(), "/config.json"); !is || !slices.Contains(m.cargo, root) {
		return body
	}
	var read bytes.Buffer
	var index struct{ DL string }
	if json.NewDecoder(io.TeeReader(io.LimitReader(body, 64<<10), &read)).Decode(&index) == nil {
		if crates, err := url.Parse(index.DL); err == nil {
			m.storage.Store(config.PlaceOf(crates).Authority(), true)
		}
	}
	return io.MultiReader(&read, body)
}
