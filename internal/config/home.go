package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"example.com/git-escrow/internal/fsutil/durable"
)

// Home says where the operator's files and escrow's state are.
type Home struct {
	Config string // config.toml and policy/
	State  string // the ledger, keys, mirrors, stages and tasks
}

// HomeAt puts both in one folder, as ESCROW_HOME does.
func HomeAt(dir string) Home { return Home{Config: dir, State: dir} }

// FindHome follows ESCROW_HOME, else the XDG variables. It creates nothing.
func FindHome() (Home, error) {
	if dir := os.Getenv("ESCROW_HOME"); dir != "" {
		dir, err := filepath.Abs(dir)
		return HomeAt(dir), err
	}
	config, err := xdg("XDG_CONFIG_HOME", ".config")
	if err != nil {
		return Home{}, err
	}
	state, err := xdg("XDG_STATE_HOME", ".local/state")
	return Home{Config: config, State: state}, err
}

func xdg(variable, fallback string) (string, error) {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Join(dir, "git-escrow"), nil
	}
	home := os.Getenv("HOME")
	if !filepath.IsAbs(home) {
		return "", errors.New("there is no home folder for escrow's state; set HOME or ESCROW_HOME")
	}
	return filepath.Join(home, fallback, "git-escrow"), nil
}

// File is the operator's settings file.
func (h Home) File() string { return filepath.Join(h.Config, "config.toml") }

// PolicyDir holds the operator's own rules.
func (h Home) PolicyDir() string { return filepath.Join(h.Config, "policy") }

// KeyFile holds the key that signs passes, attestations and checkpoints.
func (h Home) KeyFile() string { return filepath.Join(h.State, "key.pem") }

// KMSKeyFile names the key in a KMS that signs attestations, if there is one.
func (h Home) KMSKeyFile() string { return filepath.Join(h.State, "kms-key.json") }

// RetiredKeysFile holds the public halves of earlier keys.
func (h Home) RetiredKeysFile() string { return filepath.Join(h.State, "retired-keys.pem") }

// Dir returns a folder of the state that only its owner can open, made if missing.
func (h Home) Dir(elem ...string) (string, error) {
	dir := filepath.Join(append([]string{h.State}, elem...)...)
	if err := durable.MkdirAll(dir); err != nil {
		return "", fmt.Errorf("cannot use the state folder: %w; make it writable, or point ESCROW_HOME elsewhere", err)
	}
	return dir, nil
}

// TaskLock is the file that a task holds locked while it runs.
func (h Home) TaskLock(id string) string { return filepath.Join(h.State, "tasks", id, "lock") }
