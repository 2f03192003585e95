package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// PutStage copies a stage's folders and plain files into the ledger, so that
// other nodes can read it. Stages share the files that they have in common.
func (l *Ledger) PutStage(ctx context.Context, name, dir string) error {
	digests := map[string]string{} // by path; empty for a folder
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			digests[path] = ""
		} else if err == nil && entry.Type().IsRegular() {
			digests[path], err = digestOfFile(filepath.Join(dir, path))
		}
		return err
	})
	if err != nil {
		return err
	}
	// The list goes first, so that DeleteStage of another stage spares these files.
	err = l.Update(ctx, func(tx *Tx) error {
		for path, digest := range digests {
			const put = "INSERT INTO stages VALUES ($1, $2, $3) ON CONFLICT (name, path) DO UPDATE SET digest = excluded.digest"
			if err := tx.exec(ctx, put, name, column(path), digest); err != nil {
				return err
			}
		}
		return nil
	})
	for path, digest := range digests {
		if err == nil && digest != "" {
			err = l.putFile(ctx, digest, filepath.Join(dir, path))
		}
	}
	return err
}

func digestOfFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, f)
	return hex.EncodeToString(hash.Sum(nil)), err
}

// putFile runs beside the one writer, since a large file takes long.
func (l *Ledger) putFile(ctx context.Context, digest, path string) error {
	if known, err := l.one(ctx, new(int), "SELECT 1 FROM files WHERE digest = $1 AND part = 0", digest); known || err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	tx, err := l.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it has nothing to do after a commit
	for part := 0; ; part++ {
		chunk, err := io.ReadAll(io.LimitReader(f, 1<<20))
		if err != nil {
			return err
		} else if len(chunk) == 0 && part > 0 {
			return tx.Commit()
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO files VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", digest, part, chunk); err != nil {
			return err
		}
	}
}

// GetStage writes a stage into the empty folder dir, or returns ErrNotFound.
func (l *Ledger) GetStage(ctx context.Context, name, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	digests := map[string]string{}
	var path, digest string
	err = l.each(ctx, "SELECT path, digest FROM stages WHERE name = $1", []any{name}, []any{&path, &digest}, func() error {
		digests[uncolumn(path)] = digest
		return nil
	})
	if err == nil && len(digests) == 0 {
		err = fmt.Errorf("stage %s %w", name, ErrNotFound)
	}
	for path, digest := range digests {
		if err == nil && digest == "" {
			err = root.MkdirAll(path, 0o700)
		} else if err == nil {
			err = l.getFile(ctx, digest, root, path)
		}
	}
	return err
}

func (l *Ledger) getFile(ctx context.Context, digest string, root *os.Root, path string) error {
	if err := root.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	hash := sha256.New()
	var chunk []byte
	err = l.each(ctx, "SELECT content FROM files WHERE digest = $1 ORDER BY part", []any{digest}, []any{&chunk}, func() error {
		_, err := io.MultiWriter(f, hash).Write(chunk)
		return err
	})
	if err = errors.Join(err, f.Close()); err == nil && hex.EncodeToString(hash.Sum(nil)) != digest {
		err = fmt.Errorf("the ledger's copy of %q is not whole", path)
	}
	return err
}

// DeleteStage forgets the ledger's copy of a stage.
func (l *Ledger) DeleteStage(ctx context.Context, name string) error {
	if kept, err := l.one(ctx, new(int), "SELECT 1 FROM stages WHERE name = $1 LIMIT 1", name); !kept {
		return err
	}
	return l.Update(ctx, func(tx *Tx) error {
		err := tx.exec(ctx, `DELETE FROM files WHERE digest IN (SELECT digest FROM stages WHERE name = $1)
			AND NOT EXISTS (SELECT 1 FROM stages WHERE stages.digest = files.digest AND name <> $1)`, name)
		if err != nil {
			return err
		}
		return tx.exec(ctx, "DELETE FROM stages WHERE name = $1", name)
	})
}

// Stages names the stages that the ledger has a copy of.
func (l *Ledger) Stages(ctx context.Context) (names []string, err error) {
	var name string
	err = l.each(ctx, "SELECT DISTINCT name FROM stages", nil, []any{&name}, func() error {
		names = append(names, name)
		return nil
	})
	return names, err
}
