package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/fsutil/durable"
	"example.com/git-escrow/internal/text"
)

// edit changes the text of the operator's settings, and leaves the rest as it was
// written. After an error they are as they were.
func edit(home Home, change func(file string) string, took func(*Config) bool) error {
	name := home.File()
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	saved, err := text.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file := strings.TrimLeft(change(strings.TrimRight(string(saved), "\n")+"\n"), "\n")
	if c := Default(); Decode(name, []byte(file), c) != nil || !took(c) {
		return fmt.Errorf("%s is not laid out in a way that escrow can add to; make this change there by hand", name)
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return durable.Replace(name, []byte(file))
}

// addEntry appends to a list of tables.
func addEntry(home Home, list string, entry any) error {
	fields, err := toml.Marshal(entry)
	if err != nil {
		return err
	}
	return edit(home, func(file string) string { return fmt.Sprintf("%s\n[[%s]]\n%s", file, list, fields) }, func(*Config) bool { return true })
}

// AddProtected lists a repository in the operator's settings.
func AddProtected(home Home, p Protected) error { return addEntry(home, "protected", p) }

// AddApprover lists an approver in the operator's settings.
func AddApprover(home Home, a Approver) error { return addEntry(home, "approval.approvers", a) }

// SetAtMerge sets approval.at in the operator's settings.
func SetAtMerge(home Home) error {
	const line = "at = \"merge\""
	setting, table := regexp.MustCompile(`(?m)^([ \t]*(approval\.)?)at[ \t]*=[ \t]*["'][^"'\n]*["']`), regexp.MustCompile(`(?m)^[ \t]*\[[ \t]*approval[ \t]*\].*\n`)
	return edit(home, func(file string) string {
		switch {
		case setting.MatchString(file):
			return setting.ReplaceAllString(file, "${1}"+line)
		case table.MatchString(file):
			return table.ReplaceAllString(file, "${0}"+line+"\n")
		}
		return file + "\n[approval]\n" + line + "\n"
	}, func(c *Config) bool { return c.Approval.AtMerge() })
}
