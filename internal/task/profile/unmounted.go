package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Without mounts the agent works at another path than the checkout's. Nor can it be given the
// host's folder of conversations, since its memory lies in there, and changes to that are judged.

// copyConversations has them kept as logs are, under the names that the agent will look for too.
func (c *folderCopy) copyConversations() (err error) {
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`)
	for _, name := range c.Conversations {
		c.Logs = append(slices.Clone(c.Logs), Log{Files: literal.Replace(name) + "/**/*.jsonl", Whole: true, ours: true})
		err = errors.Join(err, c.root.MkdirAll(name, 0o700))
		for _, dir := range slices.Compact([]string{c.task.Root, c.task.Folder}) {
			if c.Naming == "path" && path.Base(name) == nameByPath(dir) {
				err = errors.Join(err, c.root.Symlink(path.Base(name), path.Join(path.Dir(name), nameByPath(c.task.seen(dir)))))
			}
		}
	}
	return err
}

// seen returns the path at which the agent has a folder of the checkout.
func (t Task) seen(dir string) string {
	if t.Workspace == "" {
		return dir
	}
	return filepath.Join(t.Workspace, strings.TrimPrefix(dir, t.Root))
}

// forHost makes lines of JSON name the checkout in the place of the workspace.
func (t Task) forHost(lines []byte) []byte {
	if t.Workspace == "" {
		return lines
	}
	inJSON := func(path string) []byte {
		quoted, _ := json.Marshal(path) // any string can be
		return quoted[1 : len(quoted)-1]
	}
	return bytes.ReplaceAll(lines, inJSON(t.Workspace), inJSON(t.Root))
}

// WithDefaults returns the agent's command with the profile's defaults as flags, since
// without mounts they cannot be put among the administrator's settings.
func (p *Profile) WithDefaults(args []string) []string {
	if p == nil || p.DefaultsFlag == "" || filepath.Base(args[0]) != p.Name {
		return args
	}
	var flags []string
	var add func(prefix string, table map[string]any)
	add = func(prefix string, table map[string]any) {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			if inner, is := table[name].(map[string]any); is {
				add(prefix+name+".", inner)
			} else if value, err := json.Marshal(table[name]); err == nil {
				flags = append(flags, p.DefaultsFlag, prefix+name+"="+string(value))
			}
		}
	}
	for _, file := range slices.Sorted(maps.Keys(p.Defaults)) {
		add("", p.Defaults[file])
	}
	return slices.Concat(args[:1], flags, args[1:])
}
