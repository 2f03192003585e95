package overlay

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

func writeJSON(name string, v any, durable bool) error {
	content, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return replaceFile(name, content, durable)
}

func readJSON(name string, v any, version int) error { //nolint:unparam // each format has a version of its own
	content, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return decodeJSON(name, content, v, version)
}

// decodeJSON reads a stored format whose first field is its version.
func decodeJSON(name string, content []byte, v any, version int) error {
	var stored int
	if _, err := fmt.Sscanf(string(content[:min(len(content), 32)]), `{"version":%d`, &stored); err == nil && stored > version {
		return fmt.Errorf("%q has version %d, and this git-escrow reads version %d; upgrade git-escrow", name, stored, version)
	}
	if err := json.Unmarshal(content, v); err != nil || stored == 0 {
		return fmt.Errorf("%q is damaged", name)
	}
	return nil
}

// replaceFile puts content at a path in one step, durably if asked.
func replaceFile(name string, content []byte, durable bool) error {
	file, err := os.OpenFile(name+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(content); err == nil && durable {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), name); err != nil || !durable {
		return err
	}
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
