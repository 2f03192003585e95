// Package outbox is a task's only way to the network, and the door for HTTP.
// Its proxy reads each request. What the policy takes for a read streams
// through and is logged; anything else is staged and brought to the boundary.
// Credentials are added on the way out, and never enter the sandbox.
package outbox

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/outbox/proxy"
)

// A Door stages HTTP requests and sends those that are admitted.
type Door struct {
	boundary    *boundary.Boundary
	environment proxy.Environment
	network     *proxy.Network

	mu          sync.Mutex
	credentials map[*config.Credential]*credential
}

// NewDoor makes the door. It reads and starts nothing.
func NewDoor(b *boundary.Boundary) *Door { return newDoor(b, os.Environ(), net.DefaultResolver) }

func newDoor(b *boundary.Boundary, env proxy.Environment, resolver *net.Resolver) *Door {
	return &Door{
		boundary: b, environment: env, credentials: map[*config.Credential]*credential{},
		network: proxy.NewNetwork(func() config.Network { return b.Settings().Network }, env, resolver),
	}
}

const doorName = "outbox"

// Properties says how requests behave.
func (*Door) Properties() boundary.Properties {
	return boundary.Properties{Name: doorName, Order: boundary.OrderRequests, Independent: true, Destination: destination}
}

func destination(a ledger.Action) (name, address string) {
	_, address, _ = strings.Cut(string(a.Target), " ")
	if place, err := config.ParsePlace(address); err == nil {
		return place.Origin().String(), address
	}
	return address, address
}

// relay is the door of a request whose sender waits, and reads the reply itself.
type relay struct {
	*Door
	present context.Context // ends when the sender hangs up

	// A reply that streams is not kept, but left here.
	reply *http.Response
	login *credential
}

func (d *relay) Prepare(ctx context.Context, record *ledger.Record) (*boundary.Prepared, error) {
	return d.prepare(ctx, record, d)
}

// Prepare rebuilds a request from its stage. It needs no network.
func (d *Door) Prepare(ctx context.Context, record *ledger.Record) (*boundary.Prepared, error) {
	return d.prepare(ctx, record, nil)
}

func (d *Door) prepare(ctx context.Context, record *ledger.Record, to *relay) (*boundary.Prepared, error) {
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
	prepared := &boundary.Prepared{Action: r.action(record.Actor), Input: facts.Input{Request: request}, Scope: scopeOf(r, request)}
	prepared.Release = func(ctx context.Context, _ []boundary.Admission) error { return d.release(ctx, record, to) }
	if r.notes.Tunnel != "" {
		prepared.Release = func(ctx context.Context, _ []boundary.Admission) error { return d.allowConnection(ctx, record, r) }
	}
	prepared.AwaitsPusher = to == nil && (r.notes.Tunnel != "" || d.clientListens(record))
	if r.notes.Exposed {
		prepared.Obstacle = errors.New("it held a secret that the task read, so escrow kept only a masked copy")
	}
	return prepared, nil
}

// Discard drops the reply that is kept for a request.
func (d *Door) Discard(ctx context.Context, record *ledger.Record) error {
	return d.forget(ctx, record.ID)
}
