// Package registry knows which hosts serve packages.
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

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/proxy"
	"example.com/git-escrow/internal/text"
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
	roots  []string // the URL of each, with no slash at its end
	cargo  []string // those that are Cargo's indexes
	// storage holds the hosts from which such an index says that its crates come.
	storage sync.Map
}

// FindMirrors reads the settings of npm, yarn, pip, Go and Cargo.
func FindMirrors(env proxy.Environment) *Mirrors {
	m, home := &Mirrors{}, env.First("HOME")
	configs := cmp.Or(env.First("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))

	npm := readSettings(cmp.Or(env.First("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), filepath.Join(home, ".npmrc")))
	m.add("npm_config_registry", cmp.Or(env.First("npm_config_registry", "NPM_CONFIG_REGISTRY"), npm["registry"]))
	for name, value := range npm {
		if strings.HasSuffix(name, ":registry") {
			m.add("", value)
		}
	}
	m.add("", readSettings(filepath.Join(home, ".yarnrc"))["registry"])

	pip := readSettings("/etc/pip.conf", filepath.Join(home, ".pip/pip.conf"), filepath.Join(configs, "pip/pip.conf"), env.First("PIP_CONFIG_FILE"))
	m.add("PIP_INDEX_URL", cmp.Or(env.First("PIP_INDEX_URL"), pip["index-url"]))
	m.add("PIP_EXTRA_INDEX_URL", cmp.Or(env.First("PIP_EXTRA_INDEX_URL"), pip["extra-index-url"]))

	golang := readSettings(cmp.Or(env.First("GOENV"), filepath.Join(configs, "go/env")))
	m.add("GOPROXY", cmp.Or(env.First("GOPROXY"), golang["goproxy"]))
	m.add("GOSUMDB", cmp.Or(env.First("GOSUMDB"), golang["gosumdb"]))

	for _, entry := range env {
		switch name, value, _ := strings.Cut(entry, "="); name {
		case "UV_INDEX_URL", "UV_DEFAULT_INDEX", "YARN_NPM_REGISTRY_SERVER", "COREPACK_NPM_REGISTRY", "RUSTUP_DIST_SERVER":
			m.add(name, value)
		default:
			if strings.HasPrefix(name, "CARGO_REGISTRIES_") && strings.HasSuffix(name, "_INDEX") {
				m.add(name, value)
			}
		}
	}
	m.addCargo(cmp.Or(env.First("CARGO_HOME"), filepath.Join(home, ".cargo")))
	return m
}

// IsRegistry reports whether a place is a public registry, a mirror, or a mirror's storage.
func (m *Mirrors) IsRegistry(place config.Place) bool {
	_, storage := m.storage.Load(place.Authority())
	return storage || IsPublic(place.Authority()) || m.Places.CoverAddress(place)
}

// Origins lists the mirrors that are no public registry.
func (m *Mirrors) Origins() (origins []string) {
	for _, place := range m.Places {
		if !IsPublic(place.Authority()) {
			origins = append(origins, place.String())
		}
	}
	slices.Sort(origins)
	return slices.Compact(origins)
}

// add takes in the URLs of one setting, which may be a list.
func (m *Mirrors) add(variable, value string) {
	for written := range strings.FieldsFuncSeq(value, func(c rune) bool { return strings.ContainsRune(", |\t", c) }) {
		written, sparse := strings.CutPrefix(written, "sparse+")
		u, err := url.Parse(written)
		if err != nil && strings.Contains(written, "@") {
			return // it may hold a login that cannot be taken out
		} else if err != nil || u.Scheme != "http" && u.Scheme != "https" {
			continue
		}
		if place, err := proxy.ParseOrigin(u.Scheme, u.Host); err == nil {
			root := place.String() + strings.TrimRight(u.EscapedPath(), "/")
			if m.Places, m.roots = append(m.Places, place), append(m.roots, root); sparse {
				m.cargo = append(m.cargo, root)
			}
		}
		u.User = nil
		value = strings.Replace(value, written, u.String(), 1)
	}
	if variable != "" && value != "" {
		m.Env = append(m.Env, variable+"="+value)
	}
}

func (m *Mirrors) addCargo(home string) {
	for _, name := range []string{"config", "config.toml"} {
		var settings struct {
			Source     map[string]struct{ Registry string }
			Registries map[string]struct{ Index string }
		}
		if file, err := text.ReadFile(filepath.Join(home, name)); err != nil || toml.Unmarshal(file, &settings) != nil {
			continue
		}
		for _, source := range settings.Source {
			m.add("", source.Registry)
		}
		for _, registry := range settings.Registries {
			m.add("", registry.Index)
		}
	}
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

// readSettings reads files of "name = value" lines. Later files win, names are
// in lower case with hyphens, and an indented line goes on with the value before.
func readSettings(files ...string) map[string]string {
	settings := map[string]string{}
	for _, name := range files {
		file, _ := text.ReadFile(name)
		last := ""
		for raw := range strings.Lines(string(file)) {
			line := strings.TrimSpace(raw)
			end := strings.IndexAny(line, "= \t")
			switch {
			case line == "" || strings.ContainsAny(line[:1], "#;["):
			case last != "" && raw[0] != line[0] && strings.HasPrefix(line, "http"):
				settings[last] = strings.TrimSpace(settings[last] + " " + line)
			case end > 0:
				last = strings.ReplaceAll(strings.ToLower(strings.TrimSuffix(line[:end], ":")), "_", "-")
				settings[last] = strings.Trim(line[end:], "= \t\"'")
			}
		}
	}
	return settings
}
