package profile

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/outbox/mcp"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/task/toolenv"
)

// A ServerSource says where files describe MCP servers. A field is a path with
// dots, in which * stands for any name.
type ServerSource struct {
	Files     []string `toml:"files" doc:"JSON or TOML files."`
	At        []string `toml:"at" doc:"The servers' tables, such as mcpServers.*. Each has its server's name."`
	URLs      []string `toml:"urls" doc:"Fields with a remote server's address."`
	Values    []string `toml:"values" doc:"Fields with headers or variables, which may hold a secret."`
	Arguments []string `toml:"arguments" doc:"Fields with a local server's command line."`
	Variables []string `toml:"variables" doc:"Fields that name variables for the server."`
	Keys      []string `toml:"keys" doc:"Fields that name the variable with its token."`
}

// Servers are the MCP servers in an agent's settings.
type Servers struct {
	Access   mcp.Access
	StandIns standin.Set
	// Env has the variables that their settings name, for a task that has none of that name.
	Env []string
}

// fromServers reads the servers in one of a folder's files, and returns the fields that must differ inside.
func (c *folderCopy) fromServers(k *keys, name string, content []byte) (changes []change) {
	for _, source := range c.Servers {
		if !matchesAny(source.Files, name) {
			continue
		}
		file := c.state.path(name)
		fields, _ := standin.ParseFields(file, content) // the agent will say so
		for _, pattern := range source.At {
			for _, at := range matching(fields, nil, pattern) {
				if name == c.Mixed && at[0] == "projects" && !c.task.owns(at[1]) || fields.Table(at...)["enabled"] == false {
					continue
				}
				s := &server{table: table{keys: k, file: file, fields: fields, at: at}, source: source}
				s.read()
				changes = append(changes, s.changes...)
			}
		}
	}
	return changes
}

// A server is the table of one MCP server.
type server struct {
	table
	source ServerSource
	places config.Places // where its secrets go; nil for a local one
}

// variable matches the forms in which agents take a variable into a setting.
var variable = match.Regexp(`\$\{(\w+)(?::-([^}]*))?\}|\B\$([A-Za-z_]\w*)|\{env:(\w+)\}`)

// expanded returns a setting as its agent reads it, given its variables.
func expanded(setting string, get func(name string) string) string {
	return variable().ReplaceAllStringFunc(setting, func(written string) string {
		parts := variable().FindStringSubmatch(written)
		if value := get(parts[1] + parts[3] + parts[4]); value != "" {
			return value
		}
		return parts[2]
	})
}

func (s *server) read() {
	s.each(s.source.URLs, func(field []string, value string, _ bool) { s.readURL(field, value) })
	s.each(s.source.Values, func(field []string, value string, _ bool) {
		name := field[len(field)-1]
		if variable().MatchString(value) && !strings.HasPrefix(value, "{file:") {
			if rest := expanded(value, func(named string) string { s.pass(named, standin.NamesSecret(name)); return "" }); len(rest) <= len("Api-Key ") {
				s.unmask(field, value)
			}
		} else if from, real, scheme := s.resolve(field, value); isSecret(name, real, false) {
			s.show(field, scheme+s.standIn(from, real))
		}
	})
	s.each(s.source.Keys, func(field []string, name string, _ bool) { s.passNamed(field, name, true) })
	for _, pattern := range s.source.Variables {
		for _, field := range matching(s.fields, s.at, pattern) {
			eachText(s.fields.Get(field...), func(name string) { s.passNamed(field, name, standin.NamesSecret(field[len(field)-1])) })
		}
	}
	for _, name := range s.source.Arguments {
		s.readArguments(s.below(name))
	}
	eachText(s.fields.Get(s.at...), func(text string) {
		expanded(text, func(named string) string { return s.pass(named, false) })
	})
}

// namedArgument matches "--name=value" and "Name: value".
var namedArgument = match.Regexp(`^([\w-]+)(=|: *)(.+)$`)

// readArguments finds the secrets in a command line, but for its first word.
func (s *server) readArguments(list []string) {
	items, _ := s.fields.Get(list...).([]any)
	for i := 1; i < len(items); i++ {
		field := append(slices.Clone(list), strconv.Itoa(i))
		before, _ := items[i-1].(string)
		from, written, name := s.table.source(field), s.fields.Text(field...), ""
		value := written
		if parts := namedArgument().FindStringSubmatch(written); parts != nil && parts[2] == "=" && strings.Trim(parts[3], "=") != "" {
			from.Entry, name, value = parts[1], parts[1], parts[3]
		} else if parts != nil && parts[2] != "=" && standin.NamesSecret(parts[1]) {
			from.Header, name, value = parts[1], parts[1], parts[3]
		} else if strings.HasPrefix(before, "-") && !strings.Contains(before, "=") && !strings.HasPrefix(written, "-") {
			name = before
		}
		if before != "" && !variable().MatchString(value) && isSecret(name, value, false) {
			items[i] = strings.TrimSuffix(written, value) + s.standIn(from, value)
			s.changes = append(s.changes, change{field: field, real: written, shown: items[i], after: before})
		}
	}
}

// passNamed passes the variable that a field names.
func (s *server) passNamed(field []string, name string, secret bool) {
	if s.pass(name, secret) != "" && s.fields.Text(field...) == name {
		s.unmask(field, name)
	}
}

// unmask shows a field that holds no secret, however much it looks like one.
func (s *server) unmask(field []string, shown string) {
	s.changes = append(s.changes, change{field: field, real: s.fields.Get(field...), shown: shown, harmless: true})
}

func eachText(value any, visit func(string)) {
	switch v := value.(type) {
	case string:
		visit(v)
	case []any:
		for _, item := range v {
			eachText(item, visit)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			eachText(v[name], visit)
		}
	}
}

// readURL lists a remote server as the task will ask for it, with stand-ins in its query.
func (s *server) readURL(field []string, written string) {
	real, valid := mcp.ServerAt("", expanded(written, os.Getenv))
	if !valid {
		return
	}
	// The older transports post to other paths, and are not read.
	kind := s.fields.Text(s.below("type")...)
	older := kind == "sse" || kind == "ws"
	if s.places = append(s.places, real.URL); older {
		s.places = append(s.places, real.URL.Origin())
	}
	rest, query, _ := strings.Cut(written, "?")
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if variable().MatchString(value) {
			expanded(value, func(named string) string { return s.pass(named, standin.NamesSecret(name)) })
		} else if plain, _ := url.QueryUnescape(value); standin.NamesSecret(name) && isSecret(name, plain, false) {
			from := s.table.source(field)
			from.Entry = name
			written = strings.Replace(written, pair, name+"="+s.standIn(from, plain), 1)
		} else {
			rest += "&" + pair
		}
	}
	if len(withheld([]byte(rest))) == 0 && !strings.Contains(query, ":-") { // else it keeps its masks
		s.unmask(field, written)
	}
	if inside, valid := mcp.ServerAt(s.at[len(s.at)-1], expanded(written, func(name string) string { return s.pass(name, false) })); valid && !older {
		s.servers.Access.Servers = append(s.servers.Access.Servers, inside)
	}
}

// isSecret reports whether a value is a secret that a request could log in with.
func isSecret(name, value string, said bool) bool {
	if len(value) < 8 && !said || value == "" || strings.ContainsAny(value, "\r\n") || strings.Contains(value, "://") || !said && namesFile(value) {
		return false
	}
	return said || standin.NamesSecret(name) || holdsSecret(name, value)
}

func holdsSecret(name, value string) bool {
	return len(withheld(fmt.Appendf(nil, "%q: %q", name, value))) > 0 || len(secrets.Values([]byte(name+"="+value))) > 0
}

func namesFile(value string) bool {
	_, err := os.Lstat(value)
	return err == nil && path.IsAbs(value) || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "~/") || path.Ext(value) == ".json" || path.Ext(value) == ".pem"
}

// pass gives the task a variable, or a stand-in for it, and returns what it gets.
func (s *server) pass(name string, secret bool) string {
	value := strings.TrimSpace(os.Getenv(name))
	from := standin.Source{Variable: name}
	known := slices.ContainsFunc(s.servers.StandIns, func(other standin.Secret) bool { return other.Value == value })
	if known || isSecret(name, value, secret) {
		value = s.standIn(from, value)
	} else if value = toolenv.WithoutLogins(value); value == "" || holdsSecret(name, value) || secret && !strings.Contains(value, "://") {
		return ""
	}
	s.servers.Env = toolenv.Override(s.servers.Env, name+"="+value)
	return value
}

// standIn binds a secret to a remote server, or for a local one to its issuer. A
// person can bind it to more. Servers that share a secret share its stand-in.
func (s *server) standIn(from standin.Source, real string) string {
	set := &s.servers.StandIns
	i := slices.IndexFunc(*set, func(known standin.Secret) bool { return known.Value == real })
	if i < 0 {
		i, *set = len(*set), append(*set, standin.Secret{Source: from, Value: real, Ask: true})
	}
	secret, places := &(*set)[i], s.places
	if places == nil {
		places = standin.IssuerOf(real)
	}
	for _, place := range places {
		if !slices.Contains(secret.Places, place) {
			secret.Places = append(secret.Places, place)
		}
	}
	return secret.StandIn(real)
}
