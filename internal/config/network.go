package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"example.com/git-escrow/internal/glob"
)

// Network says what a task may reach through the outbox.
type Network struct {
	AllowPrivate Places   `toml:"allow_private" doc:"The host:port pairs on loopback or private ranges that the outbox may reach."`
	AllowWrites  Places   `toml:"allow_writes" doc:"Places to which a write goes without a hold, until the task has read a secret."`
	AllowTunnels Places   `toml:"allow_tunnels" doc:"Hosts to which a WebSocket or a raw tunnel is passed on. Escrow cannot read what goes through it."`
	ReadHosts    Places   `toml:"read_hosts" doc:"Places that a task may read even after a secret, besides package registries, your mirrors and hosts with a credential."`
	LimitReads   bool     `toml:"limit_reads" doc:"Whether a read of any other place is always held."`
	BodyWait     Duration `toml:"body_wait" doc:"How long a request's body may stall, or fall behind 256 KiB a second."`
	ReplyWait    Duration `toml:"reply_wait" doc:"How long a server may take to start its reply to a read, or to finish its reply to a write."`
}

var defaultNetwork = Network{BodyWait: Duration{10 * time.Second}, ReplyWait: Duration{5 * time.Minute}}

func (n Network) check() error {
	if n.BodyWait.Duration <= 0 || n.ReplyWait.Duration <= 0 {
		return errors.New("network.body_wait and network.reply_wait must be more than 0")
	}
	for _, place := range slices.Concat(n.AllowPrivate, n.AllowTunnels) {
		if place.Path != "" || place.Host == "" {
			return fmt.Errorf("%q has a path, and network.allow_private and network.allow_tunnels take a host and a port", place)
		}
	}
	return nil
}

// A Credential is added to requests for one host, outside the sandbox. The
// settings say where to find it, and never hold it.
type Credential struct {
	Host    Place    `toml:"host" doc:"The one host that gets it, over HTTPS. Plain HTTP works on loopback, or if you write http://."`
	Env     string   `toml:"env" doc:"The variable that holds it."`
	File    string   `toml:"file" doc:"The file that holds it."`
	Command []string `toml:"command" doc:"The program and arguments that print it."`
	Header  string   `toml:"header" doc:"The header that carries it as it is. Without this it goes in Authorization, after Bearer."`
	User    string   `toml:"user" doc:"A user name, to send it as the password of basic authentication."`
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

func (all Credentials) check() error {
	for i, c := range all {
		sources := slices.DeleteFunc([]string{c.Env, c.File, strings.Join(c.Command, "")}, func(s string) bool { return s == "" })
		switch {
		case c.Host.Host == "" || strings.Contains(c.Host.Host, "*"):
			return fmt.Errorf("credential %d needs one host, with no * in it", i+1)
		case len(sources) != 1:
			return fmt.Errorf("the credential for %q needs exactly one of env, file and command", c.Host)
		case c.Header != "" && (c.User != "" || !httpguts.ValidHeaderFieldName(c.Header)):
			return fmt.Errorf("the credential for %q needs a header's name alone in header, and then no user", c.Host)
		}
	}
	return nil
}

// Lineage says which files give a task the secret label, and where such a task
// may still send things.
type Lineage struct {
	SecretFiles   []string `toml:"secret_files" doc:"Globs of further files that hold secrets. A glob without a slash matches a name in any folder."`
	HarmlessFiles []string `toml:"harmless_files" doc:"Globs of files that never give the label."`
	HiddenFiles   []string `toml:"hidden_files" doc:"Globs of files that a task sees as empty."`
	Trusted       Places   `toml:"trusted" doc:"Remotes and hosts for which the label holds nothing. Known secret values are still denied."`
}

func (l Lineage) check() error {
	if _, err := glob.Paths(slices.Concat(l.SecretFiles, l.HarmlessFiles, l.HiddenFiles)); err != nil {
		return fmt.Errorf("in [lineage], %w", err)
	}
	return nil
}
