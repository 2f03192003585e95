package outbox

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/text"
)

var publicRegistries = []string{
	"registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io",
	"pypi.org", "files.pythonhosted.org", "conda.anaconda.org", "repo.anaconda.com",
	"proxy.golang.org", "sum.golang.org",
	"crates.io", "index.crates.io", "static.crates.io", "static.rust-lang.org",
	"rubygems.org", "index.rubygems.org", "repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org",
	"api.nuget.org", "repo.packagist.org", "repo.hex.pm", "pub.dev",
}

func isPublicRegistry(place config.Place) bool {
	return slices.Contains(publicRegistries, place.Authority())
}

// mirrors are the package servers that the user's own settings name. A
// checkout's settings name none, since the task can write those.
type mirrors struct {
	places config.Places
	env    []string // the variables that name them inside, with no login
}

func findMirrors(env environment) *mirrors {
	m, home := &mirrors{}, env.first("HOME")
	configs := cmp.Or(env.first("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))

	npm := readSettings(cmp.Or(env.first("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), filepath.Join(home, ".npmrc")))
	m.add("npm_config_registry", cmp.Or(env.first("npm_config_registry", "NPM_CONFIG_REGISTRY"), npm["registry"]))
	for name, value := range npm {
		if strings.HasSuffix(name, ":registry") {
			m.add("", value)
		}
	}
	m.add("", readSettings(filepath.Join(home, ".yarnrc"))["registry"])

	pip := readSettings("/etc/pip.conf", filepath.Join(home, ".pip/pip.conf"), filepath.Join(configs, "pip/pip.conf"), env.first("PIP_CONFIG_FILE"))
	m.add("PIP_INDEX_URL", cmp.Or(env.first("PIP_INDEX_URL"), pip["index-url"]))
	m.add("PIP_EXTRA_INDEX_URL", cmp.Or(env.first("PIP_EXTRA_INDEX_URL"), pip["extra-index-url"]))

	golang := readSettings(cmp.Or(env.first("GOENV"), filepath.Join(configs, "go/env")))
	m.add("GOPROXY", cmp.Or(env.first("GOPROXY"), golang["goproxy"]))
	m.add("GOSUMDB", cmp.Or(env.first("GOSUMDB"), golang["gosumdb"]))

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
	m.addCargo(cmp.Or(env.first("CARGO_HOME"), filepath.Join(home, ".cargo")))
	return m
}

// origins lists the mirrors that are no public registry.
func (m *mirrors) origins() (origins []string) {
	for _, place := range m.places {
		if !isPublicRegistry(place) {
			origins = append(origins, place.String())
		}
	}
	slices.Sort(origins)
	return slices.Compact(origins)
}

// add takes in the URLs of one setting, which may be a list.
func (m *mirrors) add(variable, value string) {
	for written := range strings.FieldsFuncSeq(value, func(c rune) bool { return strings.ContainsRune(", |\t", c) }) {
		written = strings.TrimPrefix(written, "sparse+")
		u, err := url.Parse(written)
		if err != nil && strings.Contains(written, "@") {
			return // it may hold a login that cannot be taken out
		} else if err != nil || u.Scheme != "http" && u.Scheme != "https" {
			continue
		}
		if place, err := parseOrigin(u.Scheme, u.Host); err == nil {
			m.places = append(m.places, place)
		}
		u.User = nil
		value = strings.Replace(value, written, u.String(), 1)
	}
	if variable != "" && value != "" {
		m.env = append(m.env, variable+"="+value)
	}
}

func (m *mirrors) addCargo(home string) {
	for _, name := range []string{"config", "config.toml"} {
		var settings struct {
			Source     map[string]struct{ Registry string }
			Registries map[string]struct{ Index string }
		}
		if file, err := os.ReadFile(filepath.Join(home, name)); err != nil || toml.Unmarshal(text.Normalize(file), &settings) != nil {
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

// readSettings reads files of "name = value" lines. Later files win, names are
// in lower case with hyphens, and an indented line goes on with the value before.
func readSettings(files ...string) map[string]string {
	settings := map[string]string{}
	for _, name := range files {
		file, _ := os.ReadFile(name)
		last := ""
		for raw := range strings.Lines(string(text.Normalize(file))) {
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
