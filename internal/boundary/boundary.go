// Package boundary is the one path from a staged action to the world: propose,
// judge, admit, release, and recover. It asks the policy for every verdict and
// knows no door.
package boundary

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"sync/atomic"

	"example.com/git-escrow/attest"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/policies"
)

// A Boundary is safe for concurrent use once its doors and watchers are registered.
type Boundary struct {
	home     config.Home
	keys     *Keys
	ledger   *ledger.Ledger
	rules    atomic.Pointer[rules]
	doors    map[string]Door
	watchers []func(ledger.Record)
	verified atomic.Pointer[attest.Attestation] // the last that verifyOwn read
}

// rules are what the operator's files say. Reload replaces them together.
type rules struct {
	settings  *config.Config
	policy    *policies.Policy
	approvers []approver
}

// Open reads the settings and opens the key and the ledger, making what is missing.
func Open(ctx context.Context, home config.Home) (*Boundary, error) {
	return openWith(ctx, home, ledger.Options{})
}

// openWith is Open with the clock and the database driver of opts.
func openWith(ctx context.Context, home config.Home, opts ledger.Options) (*Boundary, error) {
	r, err := loadRules(home)
	if err != nil {
		return nil, err
	}
	b := &Boundary{home: home, doors: map[string]Door{}}
	b.rules.Store(r)
	if b.keys, err = OpenKeys(home); err != nil {
		return nil, err
	}
	opts.Dir, opts.URL, opts.Key, opts.Retired = home.State, r.settings.Ledger.URL, b.keys.Current, b.keys.Retired
	if b.ledger, err = ledger.Connect(ctx, opts); err != nil {
		return nil, err
	}
	return b, nil
}

func loadRules(home config.Home) (*rules, error) {
	settings, err := config.Load(home)
	if err != nil {
		return nil, err
	}
	r := &rules{settings: settings}
	if r.approvers, err = parseApprovers(settings.Approval); err != nil {
		return nil, fmt.Errorf("%s: %w; correct it and try again", home.File(), err)
	}
	r.policy, err = policies.Load(home, settings)
	return r, err
}

// Reload reads the settings and the policy again. If either is broken, the old ones stay.
func (b *Boundary) Reload(ctx context.Context) error {
	r, err := loadRules(b.home)
	if err == nil {
		err = r.policy.Compile(ctx)
	}
	if err == nil {
		b.rules.Store(r)
	}
	return err
}

// Close closes the ledger.
func (b *Boundary) Close() error { return b.ledger.Close() }

// Register lets this process approve, recover and discard the actions of these doors.
func (b *Boundary) Register(doors ...Door) {
	for _, door := range doors {
		b.doors[door.Name()] = door
	}
}

// Watch has changed called after this process changes an action's state. It must not block.
func (b *Boundary) Watch(changed func(ledger.Record)) { b.watchers = append(b.watchers, changed) }

// Home returns the folders that the boundary was opened in.
func (b *Boundary) Home() config.Home { return b.home }

// Settings returns the operator's settings, which the caller must not change.
func (b *Boundary) Settings() *config.Config { return b.rules.Load().settings }

// Policy returns the pack with the operator's rules.
func (b *Boundary) Policy() *policies.Policy { return b.rules.Load().policy }

// Ledger returns the record. Only the boundary changes actions and passes in it.
func (b *Boundary) Ledger() *ledger.Ledger { return b.ledger }

// Key returns the key that signs automatic passes, attestations and checkpoints.
func (b *Boundary) Key() *attest.Key { return b.keys.Current }

// Door returns the door that staged an action.
func (b *Boundary) Door(r *ledger.Record) (Door, error) {
	if door, ok := b.doors[r.Door]; ok {
		return door, nil
	}
	return nil, fmt.Errorf("%s came through the door %q, which this program lacks; use the git-escrow that staged it", r.Short(), r.Door)
}

// Exhibit returns what a person should look at before deciding on an action.
func (b *Boundary) Exhibit(ctx context.Context, r *ledger.Record) (*Exhibit, error) {
	door, err := b.Door(r)
	if err != nil {
		return nil, err
	}
	return door.Exhibit(ctx, r)
}

// LocalPerson names the person who runs this process.
func LocalPerson() string {
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return cmp.Or(os.Getenv("USER"), fmt.Sprintf("uid-%d", os.Getuid()))
}

// LocalAgent is the one agent that all of that person's tasks count as.
func LocalAgent() facts.Actor { return facts.Actor{Name: LocalPerson() + "/agent", Agent: true} }
