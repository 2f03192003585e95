package profile

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/outbox/model"
	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/task/toolenv"
)

// keys collects an agent's model hosts and keys from the user's own variables
// and files. Nothing that a task wrote is read.
type keys struct {
	profile *Profile
	bases   map[string]config.Places // by provider
	secrets map[string]standin.Set   // by provider; not yet bound
	logins  []*standin.Login
	env     []string // the variables as the task gets them
	tails   map[string]string
	servers Servers
}

func findKeys(p *Profile) (*keys, error) {
	k := &keys{profile: p, bases: map[string]config.Places{}, secrets: map[string]standin.Set{}, tails: map[string]string{}}
	for _, name := range p.Uses {
		k.bases[name] = slices.Clone(p.Providers[name].Hosts)
	}
	return k, k.fromVariables(os.Getenv, func(name string) standin.Source { return standin.Source{Variable: name} },
		func(name, _, shown string) { k.env = toolenv.Override(k.env, name+"="+shown) })
}

// Elsewhere returns how an agent on another machine reaches its models with the keys
// in this process's variables, and the variables that it needs for that. No file is read.
func (p *Profile) Elsewhere(modelHosts config.Places) (model.Access, []string, error) {
	k, err := findKeys(p)
	access := k.access(modelHosts)
	access.Context = p.Context
	inHome := func(entry string) bool { return strings.Contains(entry, "=~/") }
	return access, append(slices.DeleteFunc(slices.Clone(p.Set), inHome), k.env...), err
}

// fromVariables reads the providers' variables, and says what to show for each.
func (k *keys) fromVariables(get func(string) string, source func(string) standin.Source, show func(name, real, shown string)) (err error) {
	for _, provider := range k.profile.Uses {
		named := k.profile.Providers[provider]
		for _, name := range slices.Concat(named.URLVariables, named.KeyVariables, named.HeaderVariables) {
			switch value := get(name); {
			case strings.TrimSpace(value) == "":
			case slices.Contains(named.KeyVariables, name):
				show(name, value, k.addKey(provider, source(name), value))
			case slices.Contains(named.HeaderVariables, name):
				show(name, value, k.addHeaders(provider, source(name), value))
			default:
				err = errors.Join(err, k.addBase(provider, source(name), value))
				show(name, value, toolenv.WithoutLogins(value))
			}
		}
	}
	return err
}

func (k *keys) addBase(provider string, from standin.Source, url string) error {
	base, err := config.ParsePlace(url)
	if err != nil || base.Host == "" || base.Host[0] == '*' {
		return fmt.Errorf("%s is not the URL of a model's host; correct or unset it", from)
	}
	k.bases[provider] = append(k.bases[provider], base)
	return nil
}

// addKey returns the stand-in for a key that stays the same while the task runs.
func (k *keys) addKey(provider string, from standin.Source, real string) string {
	real = strings.TrimSpace(real)
	k.secrets[provider] = append(k.secrets[provider], standin.Secret{Source: from, Value: real})
	k.tails[tail(real)] = tail(from.StandIn(real))
	return from.StandIn(real)
}

// addHeaders returns lines of "Name: value" with stand-ins for their secrets.
func (k *keys) addHeaders(provider string, from standin.Source, lines string) string {
	for name, value := range standin.HeaderLines(lines) {
		if real := value.(string); standin.NamesSecret(name) && real != "" {
			from.Header = name
			lines = strings.ReplaceAll(lines, real, k.addKey(provider, from, real))
		}
	}
	return lines
}

// A change is a field of a file that the task sees with another value.
type change struct {
	field       []string
	real, shown any
	after       string // for an item of a list, the text before it
	harmless    bool   // it is shown even if it is the real value, and looks like a secret
}

// fromFile reads one of a folder's files. It returns the fields that must
// differ inside, and those of a login that may be shown as they are.
func (k *keys) fromFile(sources []Source, s state, name string, content []byte) (changes []change, err error) {
	sources = slices.DeleteFunc(slices.Clone(sources), func(source Source) bool {
		return !slices.ContainsFunc(source.Files, func(glob string) bool { matches, _ := path.Match(glob, name); return matches })
	})
	if len(sources) == 0 || len(strings.TrimSpace(string(content))) == 0 {
		return nil, nil
	}
	fields, err := standin.ParseFields(s.path(name), content)
	if err != nil {
		return nil, nil // the agent will say so, and the file's secrets are masked all the same
	}
	for _, source := range sources {
		for _, at := range matching(fields, nil, source.At) {
			if source.When != "" && fields.Table(at...)[source.When] != true {
				continue
			}
			t := &table{keys: k, Source: source, state: s, file: s.path(name), fields: fields, at: at}
			err = errors.Join(err, t.read())
			changes = append(changes, t.changes...)
		}
	}
	return changes, err
}

// matching returns the paths below at that a pattern names.
func matching(fields standin.Fields, at []string, pattern string) (paths [][]string) {
	if pattern == "" {
		return [][]string{at}
	}
	first, rest, _ := strings.Cut(pattern, ".")
	for _, name := range slices.Sorted(maps.Keys(fields.Table(at...))) {
		if first == "*" || first == name {
			paths = append(paths, matching(fields, append(slices.Clone(at), name), rest)...)
		}
	}
	return paths
}

// A table is a part of a file that a source describes.
type table struct {
	*keys
	Source
	state   state
	file    string
	fields  standin.Fields
	at      []string
	changes []change
}

func (t *table) source(field []string) standin.Source {
	return standin.Source{File: t.file, Field: field}
}

func (t *table) below(name string) []string { return append(slices.Clone(t.at), name) }

func (t *table) show(field []string, shown any) {
	t.changes = append(t.changes, change{field: field, real: t.fields.Get(field...), shown: shown})
}

// each visits the text fields that the patterns name. Where a pattern ends in
// a star, only a field's own name can say whether it holds a secret.
func (t *table) each(patterns []string, visit func(field []string, value string, secret bool)) {
	for _, pattern := range patterns {
		for _, field := range matching(t.fields, t.at, pattern) {
			if value := t.fields.Text(field...); strings.TrimSpace(value) != "" {
				visit(field, value, !strings.HasSuffix(pattern, "*") || standin.NamesSecret(field[len(field)-1]))
			}
		}
	}
}

// reference matches a setting that stands for the value of a variable or a file.
var reference = regexp.MustCompile(`^(Bearer )?\{(env|file):([^}]+)\}$`)

// resolve returns where a setting's value really is, what it is, and any scheme before it.
func (t *table) resolve(field []string, value string) (from standin.Source, real, scheme string) {
	match := reference.FindStringSubmatch(value)
	switch {
	case match == nil:
		return t.source(field), value, ""
	case match[2] == "env":
		from.Variable = match[3]
	default:
		if from.File = config.ExpandHome(match[3]); !path.IsAbs(from.File) {
			from.File = path.Join(path.Dir(t.file), from.File)
		}
	}
	real, _ = from.Read(os.Getenv) // the agent finds it unset too
	return from, real, match[1]
}

func (t *table) read() (err error) {
	if t.Variables {
		return t.fromVariables(func(name string) string { return t.fields.Text(t.below(name)...) },
			func(name string) standin.Source { return t.source(t.below(name)) },
			func(name, _, shown string) { t.show(t.below(name), shown) })
	}
	provider := t.Provider
	if provider == "" {
		provider = t.at[len(t.at)-1]
	}
	t.each(t.URLs, func(field []string, value string, _ bool) {
		if from, url, _ := t.resolve(field, value); url != "" {
			err = errors.Join(err, t.addBase(provider, from, url))
			t.show(field, toolenv.WithoutLogins(url))
		}
	})
	t.each(t.Keys, func(field []string, value string, secret bool) {
		if from, real, scheme := t.resolve(field, value); secret && real != "" {
			t.show(field, scheme+t.addKey(provider, from, real))
		}
	})
	t.each(t.KeyVariables, func(_ []string, name string, secret bool) {
		if value := os.Getenv(name); strings.TrimSpace(value) != "" {
			if secret || standin.NamesSecret(name) {
				value = t.addKey(provider, standin.Source{Variable: name}, value)
			}
			t.env = toolenv.Override(t.env, name+"="+value)
		}
	})
	for _, name := range append(slices.Clone(t.Shown), t.Tokens.Expires) {
		if value := t.fields.Get(t.below(name)...); value != nil {
			t.show(t.below(name), value)
		}
	}
	t.readLogin(provider)
	return err
}

// readLogin binds the access token alone. The others never go into a header.
func (t *table) readLogin(provider string) {
	if t.fields.Text(t.below(t.Tokens.Access)...) == "" {
		return
	}
	login := &standin.Login{File: t.file, At: t.at, Tokens: t.Tokens, Endpoint: t.TokenURL}
	if t.Lock != "" {
		login.Lock = t.state.path(t.Lock)
	}
	for _, name := range []string{t.Tokens.Access, t.Tokens.Refresh, t.Tokens.ID} {
		if token := t.fields.Text(t.below(name)...); token != "" {
			t.show(t.below(name), login.Source(name).StandIn(token))
		}
	}
	t.logins, t.secrets[provider] = append(t.logins, login), append(t.secrets[provider], standin.Secret{Source: login.Source(t.Tokens.Access)})
}

// access binds each key to its providers' hosts, and to those of the operator's
// model hosts that no provider has.
func (k *keys) access(modelHosts config.Places) (access model.Access) {
	for _, name := range slices.Sorted(maps.Keys(k.bases)) {
		provider := k.profile.Providers[name] // one that only the user's settings describe has every API
		routes := slices.Clone(provider.Routes)
		for _, api := range k.profile.apisOf(provider) {
			routes = append(routes, k.profile.APIs[api]...)
		}
		for _, base := range k.bases[name] {
			access.Hosts = append(access.Hosts, model.Host{Base: base, Routes: routes, Dropped: provider.Dropped, Public: provider.PublicKeys})
		}
	}
	var open config.Places
	for _, host := range modelHosts {
		if !slices.ContainsFunc(access.Hosts, func(known model.Host) bool { return host.CoversAddress(known.Base) }) {
			open = append(open, host.Origin())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k.secrets)) {
		for _, secret := range k.secrets[name] {
			i := slices.IndexFunc(access.Secrets, func(known standin.Secret) bool { return known.String() == secret.String() })
			if i < 0 {
				secret.Places = slices.Clone(open)
				i, access.Secrets = len(access.Secrets), append(access.Secrets, secret)
			}
			access.Secrets[i].Places = append(access.Secrets[i].Places, k.bases[name]...)
		}
	}
	access.Logins = k.logins
	return access
}

// tail is what Claude Code keeps of a key, to remember whether the user chose to use it.
func tail(key string) string { return key[max(0, len(key)-20):] }
