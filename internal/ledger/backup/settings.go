package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/fsutil/durable"
)

// settingsIn is where a backup keeps the settings. At its top they could name
// the live database to whoever opens the backup as a state folder.
func settingsIn(backup string) config.Home { return config.HomeAt(filepath.Join(backup, "settings")) }

// copySettings copies config.toml and policy/, each whole and only where there is none.
func copySettings(from, to config.Home) error {
	for _, path := range []func(config.Home) string{config.Home.File, config.Home.PolicyDir} {
		if missing(path(from)) || !missing(path(to)) {
			continue
		}
		if err := os.MkdirAll(to.Config, 0o700); err != nil {
			return err
		}
		draft := filepath.Join(to.Config, ".draft-settings")
		if err := errors.Join(os.RemoveAll(draft), copyTree(path(from), draft)); err != nil {
			return fmt.Errorf("cannot copy the settings: %w", err)
		}
		if err := errors.Join(os.Rename(draft, path(to)), durable.Sync(to.Config)); err != nil {
			return err
		}
	}
	return nil
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// copyTree follows symlinks and skips hidden names, as the policy's reader does.
func copyTree(from, to string) error {
	if info, err := os.Stat(from); err != nil {
		return err
	} else if !info.IsDir() {
		content, err := os.ReadFile(from)
		if err != nil {
			return err
		}
		return durable.Create(to, content)
	}
	entries, err := os.ReadDir(from)
	err = errors.Join(err, os.Mkdir(to, 0o700))
	for _, entry := range entries {
		if err == nil && entry.Name()[0] != '.' {
			err = copyTree(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	return err
}
