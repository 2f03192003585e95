package toolenv

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/git-escrow/internal/facts/secrets"
	"example.com/git-escrow/internal/task/sandbox"
	"example.com/git-escrow/internal/text"
	"example.com/git-escrow/policies/data"
)

const mostSettings = 256 << 10

// ToolSettings returns the user's files that choose a tool's version or set up its
// hooks. Without them a version manager would pick another version, and not say so.
// Withheld lists those that hold a secret or cannot be read. One below a granted path is shown as it is.
func ToolSettings(home, workspace string, granted []string) (spec sandbox.Spec, withheld []string) {
	show := func(dir, name string, clean func([]byte) ([]byte, error)) {
		at := filepath.Join(dir, name)
		from := at
		if dir == home {
			from = inHome(home, name)
		}
		if slices.ContainsFunc(granted, func(path string) bool { return sandbox.Within(from, path) }) {
			if from != at {
				spec.Mounts = append(spec.Mounts, sandbox.Mount{Target: at, Source: from, Optional: true})
			}
			return
		}
		info, err := os.Stat(from)
		if err == nil && info.IsDir() && dir == home {
			spec.Mounts = append(spec.Mounts, sandbox.Mount{Target: at, Source: from, Optional: true})
		}
		if err != nil || !info.Mode().IsRegular() || info.Size() > mostSettings || sandbox.Within(at, workspace) {
			return
		}
		content, err := os.ReadFile(from)
		if err == nil && clean != nil {
			content, err = clean(content)
		}
		if err != nil || mayHoldSecret(content) {
			withheld = append(withheld, from)
		} else {
			spec.Files = append(spec.Files, sandbox.File{Path: at, Content: content})
		}
	}
	for _, name := range data.Of("sandbox_paths", "settings") {
		show(home, name, nil)
	}
	folders := []string{home}
	for dir := workspace; dir != "/"; {
		if dir = filepath.Dir(dir); dir != home {
			folders = append(folders, dir)
		}
	}
	versions, mise := data.Of("sandbox_paths", "version"), data.Of("sandbox_paths", "mise")
	for _, dir := range folders {
		for _, name := range versions {
			show(dir, name, nil)
		}
		for _, name := range mise {
			show(dir, name, miseTools)
		}
	}
	return spec, withheld
}

// mayHoldSecret spares most tasks the start of the scanner: a list of versions has no long word and no password.
func mayHoldSecret(content []byte) bool {
	long := slices.ContainsFunc(strings.Fields(string(content)), func(word string) bool { return len(word) >= 12 })
	return long && len(secrets.Values(content)) > 0
}

// miseTools keeps what mise's settings say of tools.
func miseTools(file []byte) ([]byte, error) {
	var tables map[string]any
	if err := toml.Unmarshal(text.Normalize(file), &tables); err != nil {
		return nil, err
	}
	maps.DeleteFunc(tables, func(name string, _ any) bool { return !slices.Contains(data.Of("sandbox_paths", "mise-table"), name) })
	if settings, is := tables["settings"].(map[string]any); is {
		maps.DeleteFunc(settings, func(name string, _ any) bool {
			return slices.ContainsFunc(leftOut, func(word string) bool { return strings.Contains(name, word) })
		})
	}
	kept, err := toml.Marshal(tables)
	return []byte(WithoutLogins(string(kept))), err
}
