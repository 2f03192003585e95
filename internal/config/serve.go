package config

import (
	"errors"
	"fmt"
	"net/url"
	"time"
)

// Serve says who may join a service, and bounds what its clients can tie up.
type Serve struct {
	MaxRequests  int      `toml:"max_requests" doc:"Requests that a shadow remote works on at once; each runs a few git processes. Others queue."`
	StallTimeout Duration `toml:"stall_timeout" doc:"How long a client may send or read nothing in the middle of a request."`

	AgentConnections int        `toml:"agent_connections" doc:"Proxy connections that one agent may have open at a node, and as many requests. More are refused."`
	AgentRate        int        `toml:"agent_rate" doc:"Requests of one agent that a node starts in a second. Others wait."`
	Wait             Duration   `toml:"wait" doc:"How long a held push or request of an agent's task keeps its client waiting for a person."`
	Identities       []Identity `toml:"identities" doc:"The CI jobs and pods that may join a service with their identity token."`
}

var defaultServe = Serve{MaxRequests: 32, StallTimeout: Duration{2 * time.Minute}, AgentConnections: 512, AgentRate: 200}

func (s Serve) check() error {
	if s.MaxRequests <= 0 || s.StallTimeout.Duration <= 0 {
		return errors.New("serve.max_requests and serve.stall_timeout must be more than 0")
	}
	if s.AgentConnections <= 0 || s.AgentRate <= 0 || s.Wait.Duration < 0 {
		return errors.New("serve.agent_connections and serve.agent_rate must be more than 0, and serve.wait must not be less")
	}
	for _, identity := range s.Identities {
		if err := identity.check(); err != nil {
			return fmt.Errorf("in the [[serve.identities]] of %q, %w", identity.Agent, err)
		}
	}
	return nil
}

// Notices says who hears when something is held or decided.
type Notices struct {
	Webhook    string `toml:"webhook" doc:"An HTTP or HTTPS URL that gets a signed JSON message, in a form that Slack-style receivers accept."`
	SecretFile string `toml:"secret_file" doc:"A file with a secret that the receiver shares, relative to the settings. Messages then also carry an HMAC."`
	Desktop    bool   `toml:"desktop" doc:"Whether a hold shows a desktop notice, where one can be sent."`
}

func (n Notices) check() error {
	if u, err := url.Parse(n.Webhook); n.Webhook != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("notices.webhook is not an HTTP or HTTPS URL") // the URL is often a secret
	}
	return nil
}

// Attestations says where attestations go.
type Attestations struct {
	Push      bool     `toml:"push" doc:"Whether they go to refs/escrow/ on the real remote. Turn it off for a host that refuses such refs; they then stay in the ledger."`
	FoldAfter Duration `toml:"fold_after" doc:"How long after its last attestation the chain of a deleted branch moves to the archive. 0 means never."`
}

// Ledger says where the record is kept.
type Ledger struct {
	URL        string   `toml:"url" doc:"A PostgreSQL URL, for a ledger that several nodes share. Empty means SQLite in the state folder."`
	KeepInputs Duration `toml:"keep_inputs" doc:"How long a bulky input is kept whole, such as 90d. 0 keeps it for good."`
}
