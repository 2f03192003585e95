package config

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Protected is a repository whose forge requires escrow's check on pull requests.
type Protected struct {
	URL               string `toml:"url" doc:"The repository's address in a browser, such as https://github.com/team/app."`
	Forge             string `toml:"forge" doc:"github, gitlab or gitea, which stands for Forgejo too."`
	API               string `toml:"api,omitempty" doc:"The root of the forge's API, if it is not in the usual place."`
	TokenFile         string `toml:"token_file" doc:"A file with a token of an admin of the repository, relative to the settings."`
	WebhookSecretFile string `toml:"webhook_secret_file,omitempty" doc:"A file with the webhook's secret, relative to the settings. With it, serve checks the pull requests."`
}

// Check tidies the entry, and refuses one whose token could be read on its way.
func (p *Protected) Check() error {
	u, err := parseProtected(p.URL)
	if err != nil {
		return err
	}
	path := strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")
	if !regexp.MustCompile(`^[\w.+-]+(/[\w.+-]+)+$`).MatchString(path) {
		return fmt.Errorf("%q is not a repository's address, such as https://github.com/team/app", p.URL)
	}
	p.URL = u.Scheme + "://" + strings.ToLower(u.Host) + "/" + path
	if p.Forge = strings.ToLower(strings.TrimSpace(p.Forge)); p.Forge == "forgejo" {
		p.Forge = "gitea"
	}
	if !slices.Contains([]string{"github", "gitlab", "gitea"}, p.Forge) {
		return fmt.Errorf("the forge of %s is %q, and must be github, gitlab or gitea", p.URL, p.Forge)
	}
	if p.API = strings.TrimRight(strings.TrimSpace(p.API), "/"); p.API != "" {
		_, err = parseProtected(p.API)
	}
	return err
}

// Is reports whether a record's name for a repository means this one, over HTTP or SSH.
func (p Protected) Is(repo string) bool {
	mine, errMine := url.Parse(p.URL)
	other, errOther := url.Parse(repo)
	if errMine != nil || errOther != nil || !strings.EqualFold(mine.Path, other.Path) {
		return false
	}
	return other.Scheme == "ssh" && mine.Hostname() == other.Hostname() || PlaceOf(mine).Origin() == PlaceOf(other).Origin()
}

// ProtectedRepo returns the entry for a record's repository, or nil.
func (c *Config) ProtectedRepo(repo string) *Protected {
	if i := slices.IndexFunc(c.Protected, func(p Protected) bool { return p.Is(repo) }); i >= 0 {
		return &c.Protected[i]
	}
	return nil
}

func (c *Config) checkProtected() error {
	for i := range c.Protected {
		p := &c.Protected[i]
		if err := p.Check(); err != nil {
			return fmt.Errorf("under [[protected]], %w", err)
		} else if c.ProtectedRepo(p.URL) != p {
			return fmt.Errorf("%s is under [[protected]] twice", p.URL)
		}
	}
	return nil
}

// An Account is a user of a forge. A name can pass to someone else, so the id decides.
type Account struct{ Host, Login, ID string }

var accountForm = regexp.MustCompile(`^([^/\s]+)/([^/#\s]+)#([0-9]+)$`)

// ParseAccount reads HOST/LOGIN#ID.
func ParseAccount(written string) (Account, error) {
	parts := accountForm.FindStringSubmatch(strings.TrimSpace(written))
	if parts == nil {
		return Account{}, fmt.Errorf("%q is not HOST/LOGIN#ID; \"git escrow protect --reviewer LOGIN\" looks the id up", written)
	}
	return Account{Host: strings.ToLower(parts[1]), Login: parts[2], ID: parts[3]}, nil
}

func (a Account) String() string { return a.Host + "/" + a.Login + "#" + a.ID }

// Is reports whether two accounts are one.
func (a Account) Is(other Account) bool { return a.Host == other.Host && a.ID == other.ID }
