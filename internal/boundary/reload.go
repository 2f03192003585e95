package boundary

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/policies"
)

// A Reloader follows the settings and the policy for a process that keeps
// running. While their files are broken, the last good ones stay in force.
type Reloader struct {
	b   *Boundary
	log *slog.Logger

	mu       sync.Mutex
	seen     string // the files as they were when last read
	pending  *rules // read from them, and not yet in force
	fault    error  // why they cannot be used
	fromFile bool

	bundleFault error // why the last try for a newer bundle failed
}

// NewReloader follows the files that b was opened with, and logs each change.
func NewReloader(b *Boundary, log *slog.Logger) *Reloader {
	_, err := os.Stat(b.home.File())
	return &Reloader{b: b, log: log, fromFile: err == nil}
}

// Reload puts the files in force, if they have changed and are good.
func (r *Reloader) Reload(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.read(ctx); r.pending == nil {
		return
	}
	r.b.rules.Store(r.pending)
	_, err := os.Stat(r.b.home.File())
	r.pending, r.fromFile = nil, r.fromFile || err == nil
	r.log.Info("reloaded", "policy", r.b.Policy().Digest())
}

// FollowBundle asks for a newer bundle if that is due, and reloads if there is one.
func (r *Reloader) FollowBundle(ctx context.Context) error {
	if r.b.Settings().Bundle.URL == "" {
		return nil
	}
	latest, fault := policies.Load(r.b.home, r.b.Settings())
	isNew := fault == nil && latest.Bundle() != r.b.Policy().Bundle()
	if fault == nil {
		fault = latest.BundleFault()
	}
	r.mu.Lock()
	known := fmt.Sprint(fault) == fmt.Sprint(r.bundleFault)
	if r.bundleFault = fault; isNew {
		r.seen = ""
	}
	r.mu.Unlock()
	if isNew {
		r.Reload(ctx)
	}
	if known {
		return nil
	}
	return fault
}

// BundleFault says why FollowBundle last failed to get the published bundle.
func (r *Reloader) BundleFault() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bundleFault
}

// Fault says why the files cannot be used as they are now. It puts nothing in force.
func (r *Reloader) Fault(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.read(ctx)
	return r.fault
}

// FromFile reports whether the settings in force were read from a file, and are not just the defaults.
func (r *Reloader) FromFile() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fromFile
}

func (r *Reloader) read(ctx context.Context) {
	now := config.Fingerprint(r.b.home.File(), r.b.home.PolicyDir())
	if now == r.seen {
		return
	}
	// The answer is kept, so it must not depend on one caller's patience.
	r.seen = now
	if r.pending, r.fault = r.load(context.WithoutCancel(ctx)); r.fault != nil {
		r.log.Error("cannot reload; the last good settings and policy stay in force", "error", r.fault)
	}
}

func (r *Reloader) load(ctx context.Context) (*rules, error) {
	// By the defaults there would be no approvers and no agents.
	if _, err := os.Stat(r.b.home.File()); err != nil && r.fromFile {
		return nil, fmt.Errorf("cannot read the settings: %w; put the file back, or leave an empty one for the defaults", err)
	}
	trial, err := OpenStateless(r.b.home)
	if err != nil {
		return nil, err
	}
	if _, err := trial.Approvers().TrustedAtForge(ctx); err != nil {
		return nil, err
	}
	if err := trial.Policy().Compile(ctx); err != nil {
		return nil, err
	}
	return trial.rules.Load(), nil
}
