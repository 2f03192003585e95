package config

import (
	"errors"
	"fmt"
	"slices"
	"time"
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
	ReplyScan    Size     `toml:"reply_scan" doc:"How much of a text reply is searched for secrets and URLs. From a host with a credential it is limits.scan_size."`
}

var defaultNetwork = Network{BodyWait: Duration{10 * time.Second}, ReplyWait: Duration{5 * time.Minute}, ReplyScan: 1 << 20}

func (n Network) check() error {
	if n.BodyWait.Duration <= 0 || n.ReplyWait.Duration <= 0 || n.ReplyScan <= 0 {
		return errors.New("network.body_wait, network.reply_wait and network.reply_scan must be more than 0")
	}
	for _, place := range slices.Concat(n.AllowPrivate, n.AllowTunnels) {
		if place.Path != "" || place.Host == "" {
			return fmt.Errorf("%q has a path, and network.allow_private and network.allow_tunnels take a host and a port", place)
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
	return errors.Join(checkGlobs("lineage.secret_files", l.SecretFiles),
		checkGlobs("lineage.harmless_files", l.HarmlessFiles), checkGlobs("lineage.hidden_files", l.HiddenFiles))
}
