// Package outbox is a task's only way to the network, and the door for HTTP.
// Its proxy reads each request. What the policy takes for a read streams
// through and is logged; anything else is staged and brought to the boundary.
// Credentials are added on the way out, and never enter the sandbox.
package outbox

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"sync"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// A Door stages HTTP requests and sends those that are admitted.
type Door struct {
	boundary    *boundary.Boundary
	environment environment
	network     *network

	mu          sync.Mutex
	credentials map[*config.Credential]*credential
}

// NewDoor makes the door. It reads and starts nothing.
func NewDoor(b *boundary.Boundary) *Door { return newDoor(b, os.Environ(), net.DefaultResolver) }

func newDoor(b *boundary.Boundary, env environment, resolver *net.Resolver) *Door {
	return &Door{
		boundary: b, environment: env, credentials: map[*config.Credential]*credential{},
		network: &network{
			settings: func() config.Network { return b.Settings().Network },
			resolver: resolver,
			upstream: upstreamOf(env),
			roots:    sync.OnceValue(func() *x509.CertPool { return rootsOf(env) }),
		},
	}
}

// Name is what records call the door.
func (*Door) Name() string { return "outbox" }

// Describe rebuilds a request from its stage. It needs no network.
func (d *Door) Describe(ctx context.Context, record *ledger.Record) (*boundary.Description, error) {
	r, err := d.load(ctx, record)
	if err != nil {
		return nil, err
	}
	request, err := d.facts(r)
	if err != nil {
		return nil, err
	}
	request.Staged = true
	if request.Forge = r.notes.Forge; request.Forge != nil {
		request.Forge.Commands = request.Text == nil || !request.Text.Parsed || len(request.Text.Commands) > 0
		if request.Forge.Own, err = d.ownsBranch(ctx, record, r.notes); err != nil {
			return nil, err
		}
	}
	description := &boundary.Description{Action: r.action(record.Actor), Input: facts.Input{Request: request}}
	if r.notes.Exposed {
		description.Obstacle = errors.New("it held a secret that the task read, so escrow kept only a masked copy")
	}
	return description, nil
}

// Discard drops the reply that is kept for a request.
func (d *Door) Discard(ctx context.Context, record *ledger.Record) error {
	return d.forget(ctx, record.ID)
}
