package boundary

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/git-escrow/internal/durable"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/ledger"
)

// Stages is the folder that holds a folder for each stage.
func (b *Boundary) Stages() string { return filepath.Join(b.home.State, "stages") }

// NewStage makes an empty folder for a door to fill. Defer DropStage.
func (b *Boundary) NewStage() (name, dir string, err error) {
	name = strings.ToLower(rand.Text())
	dir, err = b.home.Dir("stages", name)
	return name, dir, err
}

func (b *Boundary) stagePath(name string) (string, error) {
	if name == "" || strings.ContainsAny(name, "/.") {
		return "", fmt.Errorf("%q is not the name of a stage", name)
	}
	return filepath.Join(b.Stages(), name), nil
}

// ErrNoStage means that an action's content is no longer kept.
var ErrNoStage = errors.New("its content is no longer kept")

// StageDir returns a stage's folder, fetched from a shared ledger if another node made it.
func (b *Boundary) StageDir(ctx context.Context, name string) (string, error) {
	dir, err := b.stagePath(name)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	_, draft, err := b.NewStage()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	if err = b.ledger.GetStage(ctx, name, draft); errors.Is(err, ledger.ErrNotFound) {
		return "", ErrNoStage
	} else if err == nil {
		err = durable.SyncTree(draft)
	}
	if err == nil {
		if err = os.Rename(draft, dir); errors.Is(err, fs.ErrExist) {
			err = nil // somebody else fetched it too
		}
	}
	return dir, err
}

// keepStages makes the items' stages outlive a crash, and this node.
func (b *Boundary) keepStages(ctx context.Context, items []*item) error {
	done := map[string]bool{"": true}
	for _, it := range items {
		if done[it.Stage] || !it.freshStage {
			continue
		}
		dir, err := b.stagePath(it.Stage)
		if err == nil {
			err = durable.SyncTree(dir)
		}
		// File changes can only be applied on the machine that has their checkout.
		if err == nil && b.ledger.Shared() && it.Kind != facts.KindFiles {
			err = b.ledger.PutStage(ctx, it.Stage, dir)
		}
		if err != nil {
			return fmt.Errorf("cannot keep the staged content: %w", err)
		}
		done[it.Stage] = true
	}
	for _, it := range items {
		it.freshStage = false
	}
	return nil
}

// DropStage removes a stage that no record names. In doubt it leaves it to gc.
func (b *Boundary) DropStage(ctx context.Context, name string) {
	ctx = context.WithoutCancel(ctx)
	if n, err := b.ledger.Count(ctx, ledger.Filter{Stage: name}); err == nil && n == 0 {
		_ = b.RemoveStage(ctx, name)
	}
}

// RemoveStage removes a stage's content for good, unless an open action needs it.
func (b *Boundary) RemoveStage(ctx context.Context, name string) error {
	dir, err := b.stagePath(name)
	if err != nil {
		return err
	}
	if n, err := b.ledger.Count(ctx, ledger.Filter{Stage: name, States: ledger.Open}); err != nil || n > 0 {
		return errors.Join(err, fmt.Errorf("stage %s is still needed", name))
	}
	return errors.Join(os.RemoveAll(dir), b.ledger.DeleteStage(ctx, name))
}
