// Package stored reads and writes the versioned files of the files door.
package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// WriteJSON replaces a file in one step. If durable, it is on disk on return.
func WriteJSON(name string, v any, durable bool) error {
	content, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return Replace(name, content, durable)
}

// ReadJSON reads such a file, and refuses a format version that it does not know.
func ReadJSON(name string, v any, version int) error {
	content, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return DecodeJSON(name, content, v, version)
}

// DecodeJSON reads a stored format whose first field is its version.
func DecodeJSON(name string, content []byte, v any, version int) error {
	var stored int
	if _, err := fmt.Sscanf(string(content[:min(len(content), 32)]), `{"version":%d`, &stored); err == nil && stored > version {
		return fmt.Errorf("%q has version %d, and this git-escrow reads version %d; upgrade git-escrow", name, stored, version)
	}
	if err := json.Unmarshal(content, v); err != nil || stored == 0 {
		return fmt.Errorf("%q is damaged", name)
	}
	return nil
}

// Replace puts content at a path in one step, durably if asked.
func Replace(name string, content []byte, durable bool) error {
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
