package profile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"example.com/git-escrow/internal/outbox/standin"
	"example.com/git-escrow/internal/task/sandbox"
)

const projectName = "{project}"

// nameProject fills the project's names into the folder's paths.
func (c *folderCopy) nameProject() error {
	if !slices.ContainsFunc(slices.Concat(c.Conversations, c.Memory), func(name string) bool { return strings.Contains(name, projectName) }) {
		return nil
	}
	// Conversations go by the folder that the agent starts in, and memory by the repository.
	names := []string{nameByPath(c.task.Folder), nameByPath(c.task.Root), nameByPath(c.task.Main)}
	if c.Naming == "marker" && len(c.Conversations) > 0 {
		name, err := c.nameByMarker(path.Dir(c.Conversations[0]))
		if names = []string{name}; err != nil {
			return err
		}
	}
	fill := func(paths []string) (filled []string) {
		for _, path := range paths {
			for _, name := range names {
				filled = append(filled, strings.ReplaceAll(path, projectName, name))
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(filled)))
	}
	c.Conversations, c.Memory = fill(c.Conversations), fill(c.Memory)
	return nil
}

// nameByPath is Claude Code's name for a folder: its path with dashes, and
// with a hash in place of what is past 200 characters.
func nameByPath(dir string) string {
	var name []byte
	var hash int32
	for _, unit := range utf16.Encode([]rune(dir)) {
		if hash = hash*31 + int32(unit); '0' <= unit && unit <= '9' || 'a' <= unit|0x20 && unit|0x20 <= 'z' {
			name = append(name, byte(unit))
		} else {
			name = append(name, '-')
		}
	}
	if len(name) <= 200 {
		return string(name)
	}
	return string(name[:200]) + "-" + strconv.FormatInt(max(int64(hash), -int64(hash)), 36)
}

const markerFile = ".project_root"

// nameByMarker is Gemini CLI's name for the folder that the task starts in: that
// of the folder below parent whose marker names it. If none does, it claims one.
func (c *folderCopy) nameByMarker(parent string) (string, error) {
	dir := c.state.path(parent)
	registry, _ := standin.ReadFields(c.state.path("projects.json")) // the markers say the same
	owners := map[string]string{}
	for project := range registry.Table("projects") {
		owners[registry.Text("projects", project)] = project
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		marked, _ := readFile(os.OpenFile, filepath.Join(dir, entry.Name(), markerFile))
		owners[entry.Name()] = cmp.Or(strings.TrimSpace(string(marked.Content)), owners[entry.Name()], "unknown")
	}
	name := ""
	for known, owner := range owners {
		if owner == c.task.Folder && fs.ValidPath(known) && path.Base(known) == known && known != "." && (name == "" || known < name) {
			name = known
		}
	}
	slug := strings.Trim(regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(filepath.Base(c.task.Folder)), "-"), "-")
	err := os.MkdirAll(filepath.Join(dir, name), 0o700)
	for n := 0; name == "" && err == nil; n++ {
		free := strings.TrimSuffix(fmt.Sprintf("%s-%d", cmp.Or(slug, "project"), n), "-0")
		if owners[free] != "" || free == "bin" { // it keeps its programs there
			continue
		}
		if err = os.Mkdir(filepath.Join(dir, free), 0o700); err == nil {
			name = free
		} else if errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	marker := filepath.Join(dir, name, markerFile)
	if _, missing := os.Lstat(marker); err == nil && missing != nil {
		err = os.WriteFile(marker, []byte(c.task.Folder), 0o600)
	}
	// A task that could rewrite the marker would hand its notes to another project.
	c.spec.Files = append(c.spec.Files, sandbox.File{Path: filepath.Join(c.inside, parent, name, markerFile), Content: []byte(c.task.seen(c.task.Folder))})
	return name, err
}

// Plain returns what a command with no profile sees: the instructions that
// agents commonly read in the folders above a checkout.
func Plain(root string) (sandbox.Spec, error) {
	fields, err := readBuiltin(common)
	if err != nil {
		return sandbox.Spec{}, err
	}
	var names []string
	for _, name := range fields["above"].([]any) {
		names = append(names, name.(string))
	}
	return sandbox.Spec{Mounts: above(root, names)}, nil
}

// above mounts, read-only, what has one of these names in a folder above root.
func above(root string, names []string) (mounts []sandbox.Mount) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for dir := root; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		for _, name := range names {
			path := filepath.Join(dir, name)
			real, err := filepath.EvalSymlinks(path)
			// A link must not bring in a file of another kind, such as a key.
			if err != nil || filepath.Ext(real) != filepath.Ext(name) || filepath.Ext(name) == "" && filepath.Base(real) != filepath.Base(name) {
				continue
			}
			mounts = append(mounts, sandbox.Mount{Target: path, Source: real, Optional: true})
		}
	}
	return mounts
}
