// Package config finds escrow's folders and reads its settings.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Version is the version of the settings format.
const Version = 1

// Config is the operator's config.toml. A field's doc tag is its manual entry.
type Config struct {
	Version int `toml:"version" doc:"The version of this file's format."`

	Policy
	Bundle       Bundle       `toml:"bundle" doc:"A company's rules and their tuning, from a signed bundle."`
	Limits       Limits       `toml:"limits" doc:"Past a limit, the answer is a refusal that names it."`
	Approval     Approval     `toml:"approval" doc:"Who approves, and how many it takes."`
	Pins         Pins         `toml:"pins" doc:"When a bumped action in a privileged job passes."`
	Forge        Forge        `toml:"forge" doc:"The hooks at a forge."`
	Protected    []Protected  `toml:"protected" doc:"The repositories whose pull requests escrow checks. \"git escrow protect\" adds them."`
	Attestations Attestations `toml:"attestations" doc:"Where attestations go."`
	Notices      Notices      `toml:"notices" doc:"Who hears when something is held or decided."`
	Ledger       Ledger       `toml:"ledger" doc:"Where the record is kept."`
	Serve        Serve        `toml:"serve" doc:"Who may join a service, and what its clients can tie up."`
	Review       Review       `toml:"review" doc:"The review pages and the API of a service."`
	Sandbox      Sandbox      `toml:"sandbox" doc:"What a task gets besides its checkout and your toolchains."`
	Network      Network      `toml:"network" doc:"What a task may reach."`
	Credentials  Credentials  `toml:"credentials" doc:"What escrow adds to a task's requests, outside the sandbox."`
	MCP          []MCPServer  `toml:"mcp" doc:"MCP servers besides those in your agent's own settings. Their calls are judged by tool."`
	Lineage      Lineage      `toml:"lineage" doc:"Which files hold secrets, and where a task that read one may send things."`
}

// Default returns the settings of an empty file.
func Default() *Config {
	return &Config{
		Version:      Version,
		Bundle:       defaultBundle,
		Limits:       defaultLimits,
		Approval:     defaultApproval,
		Pins:         defaultPins,
		Serve:        defaultServe,
		Review:       defaultReview,
		Network:      defaultNetwork,
		Forge:        defaultForge,
		Notices:      Notices{Desktop: true},
		Attestations: Attestations{Push: true, FoldAfter: Duration{30 * 24 * time.Hour}},
	}
}

// Load reads the operator's settings. A missing file means the defaults.
func Load(home Home) (*Config, error) {
	file, err := os.ReadFile(home.File())
	if errors.Is(err, fs.ErrNotExist) {
		err = misnamed(home)
	}
	if errors.Is(err, fs.ErrPermission) { // also under sudo, where escrow has become the forge's user
		return nil, fmt.Errorf("cannot read the settings: %w; escrow runs here as user %d, so give the file to that user", err, os.Getuid())
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the settings: %w", err)
	}
	c := Default()
	if err := Decode(home.File(), file, c); err != nil {
		return nil, err
	}
	if err := c.check(); err != nil {
		return nil, fmt.Errorf("%s: %w; correct it and try again", home.File(), err)
	}
	files := []*string{&c.Bundle.KeyFile, &c.Notices.SecretFile, &c.Review.OIDC.ClientSecretFile}
	for i := range c.Protected {
		files = append(files, &c.Protected[i].TokenFile, &c.Protected[i].WebhookSecretFile)
	}
	for i := range c.Serve.Identities {
		files = append(files, &c.Serve.Identities[i].KeysFile)
	}
	for _, name := range files {
		if *name == "" {
			continue
		} else if *name = ExpandHome(*name); !filepath.IsAbs(*name) {
			*name = filepath.Join(home.Config, *name)
		}
	}
	return c, nil
}

// misnamed finds settings that were saved under nearly the right name, and so
// would give way to the defaults without a word.
func misnamed(home Home) error {
	entries, _ := os.ReadDir(home.Config)
	for _, entry := range entries {
		if name := strings.ToLower(entry.Name()); entry.Name() != "config.toml" && strings.TrimSuffix(name, ".txt") == "config.toml" {
			return fmt.Errorf("%s is not read under that name; rename it to config.toml", filepath.Join(home.Config, entry.Name()))
		}
	}
	return nil
}

func (c *Config) check() error {
	if c.Version != Version {
		return fmt.Errorf("version is %d, and this git-escrow reads version %d", c.Version, Version)
	}
	return errors.Join(
		c.Policy.check(),
		c.Bundle.check(),
		c.Limits.check(),
		c.Approval.check(),
		c.checkGroups(),
		c.Pins.check(),
		c.Notices.check(),
		c.Forge.check(),
		c.checkProtected(),
		c.Serve.check(),
		c.Review.check(),
		c.Sandbox.check(),
		c.Network.check(),
		c.Credentials.Check(),
		checkMCP(c.MCP),
		c.Lineage.check(),
	)
}
