// Package boundary is the one path from a staged action to the world: propose,
// judge, admit, release, and recover. It asks the policy for every verdict and
// knows no door.
package boundary

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"sync/atomic"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/internal/provenance"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies"
)

// A Boundary is safe for concurrent use once its doors and watchers are registered.
type Boundary struct {
	home     config.Home
	keys     *approvers.Keys
	ledger   *ledger.Ledger
	rules    atomic.Pointer[rules]
	doors    map[string]Door
	watchers []func(ledger.Record)
}

// rules are what the operator's files say. Reload replaces them together.
type rules struct {
	settings  *config.Config
	policy    *policies.Policy
	approvers *approvers.List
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
	if b.keys, err = approvers.OpenKeys(home); err != nil {
		return nil, err
	}
	opts.Dir, opts.URL, opts.Key, opts.Retired = home.State, r.settings.Ledger.URL, b.keys.Current, b.keys.RetiredLocal()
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
	if r.approvers, err = approvers.Parse(settings, home.File()); err != nil {
		return nil, err
	}
	r.policy, err = policies.Load(home, settings)
	return r, err
}

// OpenStateless reads the settings and the policy, and touches no state. Such a
// boundary can only Judge and ask its Approvers.
func OpenStateless(home config.Home) (*Boundary, error) {
	r, err := loadRules(home)
	if err != nil {
		return nil, err
	}
	b := &Boundary{home: home}
	b.rules.Store(r)
	return b, nil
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

// Leave is Close for a process that ends now, when another is about to open the ledger.
func (b *Boundary) Leave() error { return b.ledger.Leave() }

// Register lets this process approve, recover and discard the actions of these doors.
func (b *Boundary) Register(doors ...Door) {
	for _, door := range doors {
		b.doors[door.Properties().Name] = door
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

// Ledger returns the record, to read.
func (b *Boundary) Ledger() *ledger.View { return &b.ledger.View }

// Store returns the ledger as a place for data that is not the boundary's.
func (b *Boundary) Store() *ledger.Store { return &b.ledger.Store }

// WholeLedger returns the ledger with every right, to back it up, restore it or reopen its log.
func (b *Boundary) WholeLedger() *ledger.Ledger { return b.ledger }

// Approvers returns the people who approve, and the local keys.
func (b *Boundary) Approvers() *approvers.List {
	list := b.rules.Load().approvers
	if b.ledger == nil {
		return list
	}
	return list.With(b.keys, b.Ledger())
}

// Secret returns 32 bytes for one purpose. They are the same on every node that has
// the same key, until that is rotated, and tell nothing of the key.
func (b *Boundary) Secret(purpose string) []byte {
	mac := hmac.New(sha256.New, b.keys.Current.PEM())
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// chains returns a keeper of a repository's chains of attestations.
func (b *Boundary) chains(repo text.Raw) *provenance.Chains {
	return &provenance.Chains{Store: b.Store(), Keys: b.keys, Repo: repo, Publish: b.Settings().Attestations.Push, FoldAfter: b.Settings().Attestations.FoldAfter.Duration}
}

// door returns the door that staged an action.
func (b *Boundary) door(r *ledger.Record) (Door, error) {
	if door, ok := b.doors[r.Door]; ok {
		return door, nil
	}
	return nil, fmt.Errorf("%s came through the door %q, which this program lacks; use the git-escrow that staged it", r.Short(), r.Door)
}

// properties returns those of an action's door, or none if this process lacks it.
func (b *Boundary) properties(r *ledger.Record) Properties {
	if door, ok := b.doors[r.Door]; ok {
		return door.Properties()
	}
	return Properties{Name: r.Door}
}

// Preview returns what a person should look at before deciding on an action.
func (b *Boundary) Preview(ctx context.Context, r *ledger.Record) (*Preview, error) {
	door, err := b.door(r)
	if err != nil {
		return nil, err
	}
	return door.Preview(ctx, r)
}
