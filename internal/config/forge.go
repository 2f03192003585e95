package config

import (
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/text"
)

// Forge holds the settings of the hooks at a forge.
type Forge struct {
	Mode           string   `toml:"mode" doc:"enforce, or audit to record what would have been stopped and refuse nothing."`
	People         string   `toml:"people" doc:"enforce, or warn to treat people as audit mode does while agents stay enforced."`
	Agents         []string `toml:"agents" doc:"Globs of the user names that are agents, and so get the rules on refs too."`
	PusherVariable string   `toml:"pusher_variable" doc:"The environment variable that names the pusher, if not the forge's usual one."`
	URL            string   `toml:"url" doc:"The forge's public address, by which attestations name its repositories. Gitea and Forgejo tell it themselves."`
	TokenFile      string   `toml:"token_file" doc:"A file with a token for GitLab's API, which is asked whether an SSH key is a deploy key. Needed where user profiles are not public."`
	PushURL        string   `toml:"push_url" doc:"Where approve pushes a held update, so that no second push is needed. {repo} stands for the repository's name."`
	TrustedKeys    []string `toml:"trusted_keys" doc:"Public keys of other installations, such as laptops, whose approvals count here."`
}

var defaultForge = Forge{Mode: "enforce", People: "enforce"}

// Audits reports whether nothing is to be refused.
func (f Forge) Audits() bool { return strings.EqualFold(f.Mode, "audit") }

// WarnsPeople reports whether nothing that a person pushes is to be stopped.
func (f Forge) WarnsPeople() bool { return strings.EqualFold(f.People, "warn") }

// IsAgent reports whether a user is listed. Forges ignore the case of names.
func (f Forge) IsAgent(name string) bool {
	name = strings.ToLower(name)
	for _, glob := range f.Agents {
		// A name such as "renovate[bot]" is meant as it is written.
		if glob = strings.ToLower(strings.TrimSpace(glob)); glob == name || doublestar.MatchUnvalidated(glob, name) {
			return true
		}
	}
	return false
}

func (f Forge) check() error {
	if !f.Audits() && !strings.EqualFold(f.Mode, "enforce") {
		return fmt.Errorf("forge.mode is %q, and must be \"enforce\" or \"audit\"", f.Mode)
	}
	if !f.WarnsPeople() && !strings.EqualFold(f.People, "enforce") {
		return fmt.Errorf("forge.people is %q, and must be \"enforce\" or \"warn\"", f.People)
	}
	for _, glob := range f.Agents {
		if err := CheckAgent(glob); err != nil {
			return fmt.Errorf("in forge.agents, %w", err)
		}
	}
	return nil
}

// CheckAgent refuses an entry that can name no user, and would leave an agent with a person's rules.
func CheckAgent(glob string) error {
	switch glob = strings.TrimSpace(glob); {
	case glob == "" || !doublestar.ValidatePattern(glob):
		return fmt.Errorf("%q is not a name or a glob", glob)
	case glob[0] == '@':
		return fmt.Errorf("%q is not a user's name; leave out the @, and list a group's members", glob)
	case strings.Contains(glob, ",") && !strings.Contains(glob, "{"):
		return fmt.Errorf("%q is not one name; give each by itself", glob)
	}
	return nil
}

// AsksForAudit reports whether the settings file sets audit mode, even if
// another of its settings is wrong.
func AsksForAudit(home Home) bool {
	var settings struct{ Forge struct{ Mode string } }
	file, err := text.ReadFile(home.File())
	return err == nil && toml.Unmarshal(file, &settings) == nil && Forge{Mode: settings.Forge.Mode}.Audits()
}
