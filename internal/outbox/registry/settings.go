package registry

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/text"
)

// A setting is a value, and where the user keeps it.
type setting struct {
	value string
	from  standin.Source
}

// readSettings reads files of "name = value" lines. Later files win, and an indented line goes
// on with the value before. Names are in lower case with hyphens, but for those that are addresses.
func readSettings(files ...string) map[string]setting {
	settings := map[string]setting{}
	for _, name := range files {
		file, _ := text.ReadFile(name)
		last := ""
		for raw := range strings.Lines(string(file)) {
			line := strings.TrimSpace(raw)
			end := strings.IndexAny(line, "= \t")
			switch {
			case line == "" || strings.ContainsAny(line[:1], "#;["):
			case last != "" && raw[0] != line[0] && strings.HasPrefix(line, "http"):
				settings[last] = setting{strings.TrimSpace(settings[last].value + " " + line), settings[last].from}
			case end > 0:
				written := strings.TrimSuffix(line[:end], ":")
				address := written[:strings.LastIndex(written, ":")+1]
				last = address + strings.ReplaceAll(strings.ToLower(written[len(address):]), "_", "-")
				value := strings.TrimPrefix(strings.TrimSpace(line[end:]), "=")
				settings[last] = setting{strings.Trim(value, " \t\"'"), standin.Source{File: name, Entry: written}}
			}
		}
	}
	return settings
}

var reference = match.Regexp(`\$\{(?:env\.)?(\w+)\??\}`)

// expand fills in the variables that npm's and Maven's settings may name.
func (m *Mirrors) expand(value string) string {
	return reference().ReplaceAllStringFunc(value, func(found string) string { return m.env.First(reference().FindStringSubmatch(found)[1]) })
}

func (m *Mirrors) addNPM(home string) {
	npm := readSettings(cmp.Or(m.env.First("npm_config_userconfig", "NPM_CONFIG_USERCONFIG"), filepath.Join(home, ".npmrc")))
	get := func(name string) setting { return setting{m.expand(npm[name].value), npm[name].from} }
	m.addSetting("npm_config_registry", get("registry"))
	m.add(readSettings(filepath.Join(home, ".yarnrc"))["registry"])
	names := slices.Sorted(maps.Keys(npm))
	for _, name := range names {
		if strings.HasSuffix(name, ":registry") {
			m.add(get(name))
		}
	}
	for _, name := range names {
		end := strings.LastIndex(name, ":")
		if !strings.HasPrefix(name, "//") || end < 0 || !match.Is(name[end+1:], "-authtoken -auth -password") || get(name).value == "" {
			continue
		}
		address, login := name[:end], get(name)
		root, key, shown := m.npmRoot(m.expand(address)), "_auth", ""
		switch name[end+1:] {
		case "-authtoken":
			key, shown = "_authToken", m.addHeader(root, login.from, "Authorization", "Bearer ", login.value)
		case "-auth":
			shown = m.addHeader(root, login.from, "Authorization", "Basic ", login.value)
		default:
			password, _ := base64.StdEncoding.DecodeString(login.value)
			shown = m.addBasic(root, login.from, get(address+":username").value, string(password))
		}
		m.Files[".npmrc"] = fmt.Appendf(m.Files[".npmrc"], "%s:%s=%s\n", m.expand(address), key, shown)
		// A project's own .npmrc often names the same variable.
		if found := reference().FindStringSubmatch(npm[name].value); found != nil && found[0] == npm[name].value && name[end+1:] != "-password" {
			m.Variables = append(m.Variables, found[1]+"="+shown)
		}
	}
}

// npmRoot takes in the registry that a login's address names. It is reached by HTTPS, unless a setting says otherwise.
func (m *Mirrors) npmRoot(address string) string {
	scheme := "https:"
	if plain, err := config.ParsePlace("http:" + address); err == nil && slices.ContainsFunc(m.Places, func(p config.Place) bool { return p.Covers(plain) }) {
		scheme = "http:"
	}
	_, root := m.add(setting{value: scheme + address})
	return root
}

func (m *Mirrors) addPython(home, configs string) {
	pip := readSettings("/etc/pip.conf", filepath.Join(home, ".pip/pip.conf"), filepath.Join(configs, "pip/pip.conf"), m.env.First("PIP_CONFIG_FILE"))
	m.addSetting("PIP_INDEX_URL", pip["index-url"])
	m.addSetting("PIP_EXTRA_INDEX_URL", pip["extra-index-url"])
	for _, name := range []string{"UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX"} {
		m.addSetting(name, setting{})
	}
	file := cmp.Or(m.env.First("UV_CONFIG_FILE"), filepath.Join(configs, "uv/uv.toml"))
	uv, from := readTOML(file), standin.Source{File: file}
	for _, table := range []standin.Fields{uv, uv.Table("pip")} {
		extra, _ := table["extra-index-url"].([]any)
		for _, address := range append(extra, table.Text("index-url")) {
			m.add(setting{fmt.Sprint(address), from})
		}
	}
	roots := map[string]string{} // by the index's name in a variable
	indexes, _ := uv["index"].([]any)
	for _, entry := range indexes {
		index, _ := entry.(map[string]any)
		_, roots[inVariable(standin.Fields(index).Text("name"))] = m.add(setting{standin.Fields(index).Text("url"), from})
	}
	for index := range strings.FieldsSeq(m.env.First("UV_INDEX") + " " + m.env.First("UV_DEFAULT_INDEX")) {
		if name, address, named := strings.Cut(index, "="); named {
			_, roots[inVariable(name)] = m.add(setting{address, standin.Source{Variable: "UV_INDEX"}})
		}
	}
	for _, index := range m.variablesBetween("UV_INDEX_", "_PASSWORD") {
		user, password := "UV_INDEX_"+index+"_USERNAME", "UV_INDEX_"+index+"_PASSWORD"
		shown := m.addPassword(roots[index], standin.Source{Variable: password}, m.env.First(user), m.env.First(password))
		m.Variables = append(m.Variables, user+"="+m.env.First(user), password+"="+shown)
	}
}

func readTOML(file string) standin.Fields {
	content, _ := text.ReadFile(file)
	fields, _ := standin.ParseFields(".toml", content) // the tool names the fault, inside too
	return fields
}

// inVariable spells a registry's name as a variable has it.
func inVariable(name string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
}

// variablesBetween returns the middles of the names of those variables that are set, and start and end so.
func (m *Mirrors) variablesBetween(start, end string) (middles []string) {
	for _, entry := range m.env {
		name, value, _ := strings.Cut(entry, "=")
		rest, starts := strings.CutPrefix(name, start)
		if middle, ends := strings.CutSuffix(rest, end); starts && ends && value != "" {
			middles = append(middles, middle)
		}
	}
	return middles
}

func (m *Mirrors) addCargo(home string) {
	const public = "CARGO_REGISTRY_TOKEN"
	roots, tokens := map[string]string{public: "https://crates.io"}, map[string]setting{} // by the token's variable
	for _, base := range []string{"config.toml", "config", "credentials.toml", "credentials"} {
		file := filepath.Join(home, base)
		cargo := readTOML(file)
		for name := range cargo.Table("source") {
			m.add(setting{cargo.Text("source", name, "registry"), standin.Source{File: file}})
		}
		token := func(variable string, field ...string) {
			if value := cargo.Text(field...); value != "" {
				tokens[variable] = setting{value, standin.Source{File: file, Field: field}}
			}
		}
		token(public, "registry", "token")
		for name := range cargo.Table("registries") {
			variable := "CARGO_REGISTRIES_" + inVariable(name) + "_TOKEN"
			if index := cargo.Text("registries", name, "index"); index != "" {
				_, roots[variable] = m.add(setting{index, standin.Source{File: file}})
				m.named = append(m.named, "cargo:"+name)
			}
			token(variable, "registries", name, "token")
		}
	}
	for _, name := range m.variablesBetween("CARGO_REGISTRIES_", "_INDEX") {
		had := len(m.roots)
		if m.addSetting("CARGO_REGISTRIES_"+name+"_INDEX", setting{}); len(m.roots) > had {
			roots["CARGO_REGISTRIES_"+name+"_TOKEN"] = m.roots[had]
		}
		m.named = append(m.named, "cargo:"+strings.ToLower(name), "cargo:"+strings.ToLower(strings.ReplaceAll(name, "_", "-")))
	}
	for _, middle := range m.variablesBetween("CARGO_REGISTR", "_TOKEN") {
		variable := "CARGO_REGISTR" + middle + "_TOKEN"
		tokens[variable] = setting{m.env.First(variable), standin.Source{Variable: variable}}
	}
	for _, variable := range slices.Sorted(maps.Keys(tokens)) {
		token := tokens[variable]
		m.Variables = append(m.Variables, variable+"="+m.addHeader(roots[variable], token.from, "Authorization", "", token.value))
		// A registry may keep its crates and its API at other hosts than its index.
		if i := len(m.Secrets) - 1; i >= 0 && m.Secrets[i].String() == token.from.String() && variable != public {
			m.Secrets[i].Ask = true
		}
	}
	if len(tokens) > 0 {
		m.Variables = append(m.Variables, "CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token")
	}
}

// addNetrc takes in the logins that pip, uv and Go would find for the registries so far, and no others.
func (m *Mirrors) addNetrc(file string) {
	content, _ := text.ReadFile(file)
	machines, entry := map[string]map[string]string{}, map[string]string{}
	var words []string
	for line := range strings.Lines(string(content)) {
		if !strings.HasPrefix(strings.TrimSpace(line), "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	for i := 0; i+1 < len(words); i += 2 {
		switch name, value := words[i], strings.Trim(words[i+1], `"`); name {
		case "default", "macdef":
			entry, i = map[string]string{}, i-1
		case "machine":
			if entry = (map[string]string{}); machines[strings.ToLower(value)] == nil {
				machines[strings.ToLower(value)] = entry
			}
		case "login", "password", "account":
			entry[name] = value
		default: // a word of a macro
			i--
		}
	}
	for i, place := range m.Places {
		for _, machine := range []string{place.Authority(), place.Host} {
			if login := machines[machine]; login["password"] != "" {
				m.addBasic(m.roots[i], standin.Source{File: file, Entry: machine}, login["login"], login["password"])
			}
		}
	}
}
