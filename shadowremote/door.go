// Package shadowremote is the door for pushes. It speaks smart HTTP to the stock
// git client, in place of a real remote.
//
// Fetches are answered from a mirror, a cache that holds only what the real
// remote has. A push is received into a stage of its own, proposed to the
// boundary, and answered with "ok" only once the real remote has it.
package shadowremote

import (
	"context"
	"io"
	"sync"
	"time"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/git"
	"example.com/git-escrow/internal/ledger"
)

const doorName = "shadowremote"

// A Door stages pushes and releases them to real remotes. It is safe for
// concurrent use, and several processes may have one over the same state.
type Door struct {
	// ConfirmGuard is boundary.Prepared's, for the real remote of that name. It may be nil.
	ConfirmGuard func(ctx context.Context, repo string, of boundary.Deferral) error

	b *boundary.Boundary

	semaphore chan struct{} // one for each request that may start git
	draining  chan struct{}
	drain     sync.Once
	busy      sync.RWMutex // read-locked for the length of each push
	remotes   sync.Map     // source → *remote
	lineages  sync.Map     // task id → Lineage
}

// NewDoor returns the door. It starts nothing.
func NewDoor(b *boundary.Boundary) *Door {
	return &Door{b: b, semaphore: make(chan struct{}, b.Settings().Serve.MaxRequests), draining: make(chan struct{})}
}

// DoorOf returns the door that is registered with b, or else registers one.
func DoorOf(b *boundary.Boundary) *Door {
	door, ok := b.Registered(doorName).(*Door)
	if !ok {
		door = NewDoor(b)
		b.Register(door)
	}
	return door
}

// A Session is one actor's use of one real remote.
type Session struct {
	Actor  facts.Actor
	Task   string        // the task's id, if there is one
	Atomic bool          // pushes are staged until the task's group is settled
	Wait   time.Duration // how long a held push waits for a person, unless it says so itself

	Name string // what the pusher calls the remote, such as "origin"
	URL  string // the real remote; a login in it is used, and never recorded

	// The real remote is reached with the user's own set-up, and any of these.
	Checkout       *git.Checkout // its settings apply, and a first mirror borrows its objects
	CredentialFile string        // holds a token, or USER:TOKEN, for HTTP
	SSHKey         string        // a private key file

	// Share, unless it is nil, has room for the requests that the actor may have worked on at once.
	Share chan struct{}

	Lineage  Lineage   // may be nil
	Progress io.Writer // hears of long work that the client cannot be told of; may be nil
}

// Lineage is what a task has read so far.
type Lineage interface {
	// Sync makes sure that the task's labels are in the ledger.
	Sync(ctx context.Context) error
	// Known returns the secret values that the task has read.
	Known() *secrets.Known
}

// Properties says how pushes behave.
func (*Door) Properties() boundary.Properties {
	return boundary.Properties{Name: doorName, Order: boundary.OrderPushes, MovesRefs: true, Destination: boundary.ToRepo}
}

// Discard has nothing to do: all that the door keeps of a push is in its stage.
func (*Door) Discard(context.Context, *ledger.Record) error { return nil }

// Drain stops pushes from waiting for a person, now and from now on, and returns
// once those in flight have ended, or ctx has. Call it before closing the boundary.
func (d *Door) Drain(ctx context.Context) error {
	d.drain.Do(func() { close(d.draining) })
	idle := make(chan struct{})
	go func() {
		d.busy.Lock()
		defer d.busy.Unlock()
		close(idle)
		for _, r := range d.remotes.Range {
			go r.(*remote).connection.close()
		}
	}()
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Forget drops what the door knows of a task's lineage.
func (d *Door) Forget(task string) { d.lineages.Delete(task) }

// known returns the secret values that a task of this process has read.
func (d *Door) known(task string) *secrets.Known {
	if lineage, ok := d.lineages.Load(task); ok {
		return lineage.(Lineage).Known()
	}
	return nil
}
