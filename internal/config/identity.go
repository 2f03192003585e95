package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/git-escrow/policies/data"
)

// An Identity lets the runs that an issuer vouches for work as one agent.
type Identity struct {
	Agent    string         `toml:"agent" doc:"The agent's name in the queue and the log."`
	Kind     string         `toml:"kind" doc:"github, gitlab or kubernetes."`
	Issuer   string         `toml:"issuer" doc:"The issuer's URL, if it is not github.com's, gitlab.com's or a cluster's default."`
	KeysFile string         `toml:"keys_file" doc:"A file with the issuer's JSON Web Key Set, relative to the settings, if the service cannot fetch that."`
	Audience string         `toml:"audience" doc:"What a token must be for. Use the service's URL."`
	Claims   map[string]any `toml:"claims" doc:"The values that a token's claims must have. One must be an id, such as repository_id."`
	Repos    []string       `toml:"repos" doc:"The names or globs of the repositories that it opens."`
	Outbox   bool           `toml:"outbox" doc:"Whether it may use the service as its proxy, with your credentials."`
	Profile  string         `toml:"profile" doc:"The agent's profile, such as claude. It then gets stand-ins for the service's model keys."`
	TTL      Duration       `toml:"ttl" doc:"How long a run's token lasts. Without this, 6 hours."`
}

// CheckAgentName returns an error unless an agent may have that name.
func CheckAgentName(name string) error {
	if ok, _ := regexp.MatchString(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`, name); !ok {
		return fmt.Errorf("%q cannot name an agent; use letters, digits, dots and dashes", name)
	}
	return nil
}

func (i Identity) about(what string) []string {
	return data.Of("identity_providers", strings.ToLower(i.Kind)+"/"+what)
}

// IssuerURL returns the issuer, with no slash at its end.
func (i Identity) IssuerURL() string {
	return strings.TrimSuffix(cmp.Or(i.Issuer, i.about("issuer")[0]), "/")
}

// RunClaims names the claims that tell one run from the next. A token must have the first.
func (i Identity) RunClaims() []string { return i.about("run") }

// Life returns how long a run's token lasts.
func (i Identity) Life() time.Duration { return cmp.Or(i.TTL.Duration, 6*time.Hour) }

func (i Identity) check() error {
	var kinds []string
	for _, row := range data.Table("identity_providers") {
		if kind, is := strings.CutSuffix(row[0], "/ids"); is {
			kinds = append(kinds, kind)
		}
	}
	if !slices.Contains(kinds, strings.ToLower(i.Kind)) {
		return fmt.Errorf("kind is %q, and must be one of %s", i.Kind, strings.Join(kinds, ", "))
	}
	for name, value := range i.Claims {
		switch value.(type) {
		case string, int64, bool:
			if value != "" {
				continue
			}
		}
		return fmt.Errorf("the claim %q needs one value; to reach into a claim, quote its whole path, as in \"kubernetes.io/namespace\"", name)
	}
	switch issuer, err := url.Parse(i.IssuerURL()); {
	case err != nil || !Protects(issuer):
		return errors.New("issuer must be an https:// URL")
	case i.Audience == "":
		return errors.New("audience is missing, so a token for any other service would do; set it to this service's URL")
	case !slices.ContainsFunc(i.about("ids"), func(id string) bool { return i.Claims[id] != nil }):
		return fmt.Errorf("claims needs %s, since a name can pass to somebody else", strings.Join(i.about("ids"), " or "))
	case len(i.Repos) == 0 || slices.ContainsFunc(i.Repos, func(glob string) bool { return !doublestar.ValidatePattern(glob) }):
		return errors.New("repos needs names or globs, such as [\"team/*\"]")
	case i.Profile != "" && !i.Outbox:
		return errors.New("profile needs outbox = true")
	case i.TTL.Duration < 0:
		return errors.New("ttl must be more than 0")
	}
	return CheckAgentName(i.Agent)
}

// Protects reports whether nobody on a network can read or change what travels to a URL.
func Protects(u *url.URL) bool {
	return u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && PlaceOf(u).Loopback())
}
