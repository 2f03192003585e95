// Package backup copies the ledger, with the keys, the settings and what waits:
// to a folder and back, and from SQLite into PostgreSQL.
package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/boundary"
	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/ledger"
)

// Save writes a backup into dir, an empty folder. The service may go on
// meanwhile. A backup is itself a state folder, and holds the signing key.
func Save(ctx context.Context, b *boundary.Boundary, dir string) (entries int64, err error) {
	draft, err := os.MkdirTemp(dir, ".draft-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(draft)
	if err := errors.Join(copyKeys(b.Home(), config.HomeAt(draft)), copySettings(b.Home(), settingsIn(draft))); err != nil {
		return 0, err
	}
	copied, err := openSQLite(ctx, b, draft)
	if err != nil {
		return 0, err
	}
	entries, err = transfer(ctx, b, b.WholeLedger(), copied)
	if err = errors.Join(err, copied.Close()); err != nil {
		return 0, err
	}
	return entries, publish(draft, dir)
}

// publish moves the ledger last, since Restore takes no folder without one.
func publish(draft, dir string) error {
	files, err := os.ReadDir(draft)
	if err = errors.Join(err, durable.SyncTree(draft)); err != nil {
		return err
	}
	move := func(name string) error {
		return errors.Join(os.Rename(filepath.Join(draft, name), filepath.Join(dir, name)), durable.Sync(dir))
	}
	for _, file := range files {
		if file.Name() != ledger.FileName {
			if err := move(file.Name()); err != nil {
				return err
			}
		}
	}
	return move(ledger.FileName)
}

// Restore fills the empty ledger of home from a backup, and reopens its log. A
// new home also gets the backup's config.toml and policy/, each unless it has its own.
func Restore(ctx context.Context, home config.Home, dir, by string) (entries int64, err error) {
	if _, err := os.Stat(filepath.Join(dir, ledger.FileName)); err != nil {
		return 0, fmt.Errorf("cannot read a backup in %s: %w", dir, err)
	}
	if _, err := home.Dir(); err != nil {
		return 0, err
	}
	// The settings come first: hooks start to judge once there is a key, and
	// without the settings they would know no agent and no approver.
	if missing(home.KeyFile()) {
		if err := copySettings(settingsIn(dir), home); err != nil {
			return 0, err
		}
	}
	if err := copyKeys(config.HomeAt(dir), home); err != nil {
		return 0, err
	}
	b, err := boundary.Open(ctx, home)
	if err != nil {
		return 0, err
	}
	defer b.Close()
	if entries, err = fill(ctx, b, dir); err != nil {
		return 0, err
	}
	return entries, b.WholeLedger().Reopen(ctx, by, "restored from a backup")
}

// Share copies the state folder's SQLite ledger into the empty PostgreSQL one that the settings name.
func Share(ctx context.Context, b *boundary.Boundary) (entries int64, err error) {
	if !b.Ledger().Shared() {
		return 0, fmt.Errorf("there is no PostgreSQL ledger to copy into; set ledger.url in %s first", b.Home().File())
	}
	if _, err := os.Stat(filepath.Join(b.Home().State, ledger.FileName)); err != nil {
		return 0, fmt.Errorf("there is no SQLite ledger to copy: %w", err)
	}
	return fill(ctx, b, b.Home().State)
}

func fill(ctx context.Context, b *boundary.Boundary, dir string) (int64, error) {
	source, err := openSQLite(ctx, b, dir)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	if _, err := source.Verify(ctx); err != nil {
		return 0, err
	}
	return transfer(ctx, b, source, b.WholeLedger())
}

func openSQLite(ctx context.Context, b *boundary.Boundary, dir string) (*ledger.Ledger, error) {
	return ledger.Connect(ctx, ledger.Options{Dir: dir, Key: b.Approvers().Keys.Current, Retired: b.Approvers().Keys.RetiredLocal()})
}

// transfer copies a ledger, then adds the stages that only this machine has.
func transfer(ctx context.Context, b *boundary.Boundary, from, to *ledger.Ledger) (int64, error) {
	entries, err := from.CopyTo(ctx, to)
	if err != nil {
		return 0, err
	}
	kept, err := to.Records(ctx, ledger.Filter{States: append([]ledger.State{ledger.Denied, ledger.Stale}, ledger.Open...)})
	if err != nil {
		return 0, err
	}
	done := map[string]bool{"": true}
	for _, r := range kept {
		dir := filepath.Join(b.Stages().Root(), filepath.Base(r.Stage))
		// A task's files belong to their checkout, and stay on its machine.
		if _, err := os.Stat(dir); done[r.Stage] || r.Kind == facts.KindFiles || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := to.PutStage(ctx, r.Stage, dir); err != nil {
			return 0, fmt.Errorf("cannot copy the content of %s: %w", r.Short(), err)
		}
		done[r.Stage] = true
	}
	return entries, nil
}

// copyKeys never replaces a key with another one.
func copyKeys(from, to config.Home) error {
	for _, file := range []func(config.Home) string{config.Home.KeyFile, config.Home.RetiredKeysFile, config.Home.KMSKeyFile} {
		content, err := os.ReadFile(file(from))
		if errors.Is(err, fs.ErrNotExist) && file(from) != from.KeyFile() {
			continue
		} else if err == nil {
			err = durable.Create(file(to), content)
		}
		if errors.Is(err, fs.ErrExist) {
			if there, _ := os.ReadFile(file(to)); bytes.Equal(there, content) {
				continue
			}
			return fmt.Errorf("%s is not the backup's; move it away, or restore into a new state folder", file(to))
		} else if err != nil {
			return err
		}
	}
	return nil
}
