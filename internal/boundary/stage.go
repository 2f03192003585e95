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

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/ledger"
)

// Stages keeps the content of actions, in a folder for each proposal.
type Stages struct {
	home   config.Home
	ledger *ledger.Ledger
}

// Stages returns the place where doors keep what they propose.
func (b *Boundary) Stages() Stages { return Stages{b.home, b.ledger} }

// Root is the folder that holds the stages.
func (s Stages) Root() string { return filepath.Join(s.home.State, "stages") }

// New makes an empty folder for a door to fill. Defer Drop.
func (s Stages) New() (name, dir string, err error) {
	name = strings.ToLower(rand.Text())
	if _, err := s.home.Dir("stages"); err != nil {
		return "", "", err
	}
	dir = filepath.Join(s.Root(), name)
	return name, dir, os.Mkdir(dir, 0o700) // most stages are never synced
}

func (s Stages) path(name string) (string, error) {
	if name == "" || strings.ContainsAny(name, "/.") {
		return "", fmt.Errorf("%q is not the name of a stage", name)
	}
	return filepath.Join(s.Root(), name), nil
}

// ErrNoStage means that an action's content is no longer kept.
var ErrNoStage = errors.New("its content is no longer kept")

// Dir returns a stage's folder, fetched from a shared ledger if another node made it.
func (s Stages) Dir(ctx context.Context, name string) (string, error) {
	dir, err := s.path(name)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	_, draft, err := s.New()
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	if err = s.ledger.GetStage(ctx, name, draft); errors.Is(err, ledger.ErrNotFound) {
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

// Drop removes a stage that no record names. In doubt it leaves it to gc.
func (s Stages) Drop(ctx context.Context, name string) {
	ctx = context.WithoutCancel(ctx)
	if n, err := s.ledger.Count(ctx, ledger.Filter{Stage: name}); err == nil && n == 0 {
		_ = s.Remove(ctx, name)
	}
}

// Remove removes a stage's content for good, unless an open action needs it.
func (s Stages) Remove(ctx context.Context, name string) error {
	dir, err := s.path(name)
	if err != nil {
		return err
	}
	if n, err := s.ledger.Count(ctx, ledger.Filter{Stage: name, States: ledger.Open}); err != nil || n > 0 {
		return errors.Join(err, fmt.Errorf("stage %s is still needed", name))
	}
	return errors.Join(os.RemoveAll(dir), s.ledger.DeleteStage(ctx, name))
}
