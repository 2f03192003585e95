package config

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"
)

// Pins says how escrow finds out whether a bumped action is its owner's release.
type Pins struct {
	Host string   `toml:"host" doc:"The address under which your CI finds OWNER/NAME, or off. If empty, https://github.com for a repository that is there, and else off."`
	Age  Duration `toml:"age" doc:"How long escrow must have seen a tag at the same commit."`
}

var defaultPins = Pins{Age: Duration{7 * 24 * time.Hour}}

// HostFor returns where to ask about the actions of a repository, as git.RepoName names it, or "".
func (p Pins) HostFor(repo string) string {
	switch {
	case p.Host == "off":
		return ""
	case p.Host == "" && (strings.HasPrefix(repo, "https://github.com/") || strings.HasPrefix(repo, "ssh://github.com/")):
		return "https://github.com"
	}
	return p.Host
}

func (p *Pins) check() error {
	if p.Host = strings.TrimRight(strings.TrimSpace(p.Host), "/"); strings.EqualFold(p.Host, "off") {
		p.Host = "off"
	} else if u, err := url.Parse(p.Host); p.Host != "" && (err != nil || u.User != nil || u.RawQuery != "" || u.Scheme != "https" && u.Scheme != "file") {
		return fmt.Errorf("pins.host must be %q, or an https:// or file:// address with no login", "off")
	}
	if p.Age.Duration <= 0 {
		return errors.New("pins.age must be more than 0")
	}
	return nil
}
