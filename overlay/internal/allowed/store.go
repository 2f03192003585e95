package allowed

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/filelock"
	"example.com/git-escrow/overlay/internal/stored"
)

const version = 1

// A Store is the file that keeps the entries of one checkout's tasks.
type Store string

// StoreOf returns the store of the checkout with an id.
func StoreOf(home config.Home, checkout string) Store {
	return Store(filepath.Join(home.State, "agents", "allowed", filepath.Base(checkout)+".json"))
}

type contents struct {
	Version int                 `json:"version"`
	Files   map[string][]string `json:"files"`
}

// Read returns the entries, by their file's path in the checkout.
func (s Store) Read() (map[string][]string, error) {
	var c contents
	if err := stored.ReadJSON(string(s), &c, version); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if c.Files == nil {
		return map[string][]string{}, nil
	}
	return c.Files, nil
}

// Change adds and removes entries of a file, and leaves those that other tasks have kept meanwhile.
func (s Store) Change(ctx context.Context, file string, added, removed []string) error {
	if len(added)+len(removed) == 0 {
		return nil
	}
	dir := filepath.Dir(string(s))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock, err := filelock.TakeWithin(ctx, filepath.Join(dir, "lock"), 10*time.Second)
	if err != nil {
		return err
	}
	defer lock.Close()
	files, err := s.Read()
	if err != nil {
		return err
	}
	files[file] = append(Without(files[file], removed), Without(added, files[file])...)
	return stored.WriteJSON(string(s), contents{version, files}, true)
}
