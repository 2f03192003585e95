package config

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Credential is added to requests for one host, outside the sandbox. The
// settings say where to find it, and never hold it.
type Credential struct {
	Host    Place    `toml:"host" doc:"The one host that gets it, over HTTPS. Plain HTTP works on loopback, or if you write http://."`
	Env     string   `toml:"env,omitempty" doc:"The variable that holds it."`
	File    string   `toml:"file,omitempty" doc:"The file that holds it."`
	Command []string `toml:"command,omitempty" doc:"The program and arguments that print it."`
	Header  string   `toml:"header,omitempty" doc:"The header that carries it as it is. Without this it goes in Authorization, after Bearer."`
	User    string   `toml:"user,omitempty" doc:"A user name, to send it as the password of basic authentication."`
}

// Credentials maps hosts to their credentials.
type Credentials []Credential

// For returns the credential that goes to a place, or nil.
func (all Credentials) For(place Place) *Credential {
	for i, c := range all {
		if c.Host.Covers(place) && (place.Scheme == "https" || c.Host.Scheme == "http" || place.Loopback()) {
			return &all[i]
		}
	}
	return nil
}

// Check returns an error unless each has one host and one source.
func (all Credentials) Check() error {
	for _, c := range all {
		sources := slices.DeleteFunc([]string{c.Env, c.File, strings.Join(c.Command, "")}, func(s string) bool { return s == "" })
		switch {
		case c.Host.Host == "" || strings.Contains(c.Host.Host, "*"):
			return fmt.Errorf("a credential needs one host with no * in it, and %q is not that", c.Host)
		case len(sources) != 1:
			return fmt.Errorf("the credential for %q needs exactly one of env, file and command", c.Host)
		case c.Header != "" && (c.User != "" || !httpguts.ValidHeaderFieldName(c.Header)):
			return fmt.Errorf("the credential for %q needs a header's name alone in header, and then no user", c.Host)
		}
	}
	return nil
}

// AddCredential appends a mapping to the operator's settings. After an error
// they are as they were.
func AddCredential(home Home, c Credential) error {
	settings, err := Load(home)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(settings.Credentials, func(had Credential) bool { return had.Host == c.Host }) {
		return fmt.Errorf("%s has a credential already; change it in %s", c.Host, home.File())
	}
	return addEntry(home, "credentials", c)
}
