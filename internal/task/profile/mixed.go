package profile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"

	"example.com/git-escrow/internal/text"
)

// settingKeys are the keys of Claude Code's mixed file that start a program or
// grant a permission.
var settingKeys = []string{
	"mcpServers", "enabledMcpjsonServers", "enableAllProjectMcpServers", "allowedTools", "env", "apiKeyHelper", "hooks",
	"permissions", "bypassPermissionsModeAccepted", "hasClaudeMdExternalIncludesApproved",
}

// trustKey counts as a setting for every project but the one that the user chose.
const trustKey = "hasTrustDialogAccepted"

// A key names a value at the top of the mixed file, or in one project's part.
type key struct{ project, name string }

// entries are some of the mixed file's values.
type entries map[key]any

// split divides the mixed file into state and settings.
func (s state) split(content []byte) (values, settings entries, err error) {
	top := map[string]any{}
	if content = text.Normalize(content); len(bytes.TrimSpace(content)) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(content))
		decoder.UseNumber()
		if err := decoder.Decode(&top); err != nil {
			return nil, nil, fmt.Errorf("%s is not JSON: %w", s.Mixed, err)
		}
	}
	values, settings = entries{}, entries{}
	sort := func(k key, value any) {
		if guarded := slices.Contains(settingKeys, k.name) || k.name == trustKey && k.project != s.Project; guarded && !isEmpty(value) {
			settings[k] = value
		} else {
			values[k] = value
		}
	}
	projects, _ := top["projects"].(map[string]any)
	for project, part := range projects {
		part, _ := part.(map[string]any)
		for name, value := range part {
			if project != "" {
				sort(key{project, name}, value)
			}
		}
	}
	delete(top, "projects")
	for name, value := range top {
		sort(key{name: name}, value)
	}
	return values, settings, nil
}

func isEmpty(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return len(v) == 0
	case []any:
		return len(v) == 0
	}
	return value == nil || value == false
}

// file returns the entries as JSON, or the zero file if there are none.
func (e entries) file() file {
	if len(e) == 0 {
		return file{}
	}
	top, projects := map[string]any{}, map[string]map[string]any{}
	for k, value := range e {
		if k.project == "" {
			top[k.name] = value
			continue
		}
		if projects[k.project] == nil {
			projects[k.project] = map[string]any{}
		}
		projects[k.project][k.name], top["projects"] = value, projects
	}
	var content bytes.Buffer
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(top) // what was decoded can be encoded
	return file{Content: content.Bytes(), Mode: 0o600}
}

func join(values, settings entries) entries {
	all := maps.Clone(values)
	maps.Copy(all, settings)
	return all
}

// updateMixed changes the mixed file on the host, as it stands now.
func (s state) updateMixed(change func(values, settings entries) (entries, entries)) error {
	f, err := readFile(os.OpenFile, s.Mixed)
	if err != nil {
		return err
	}
	values, settings, err := s.split(f.Content)
	if err != nil {
		return err
	}
	return replace(s.Mixed, join(change(values, settings)).file())
}

// keepState carries what a task changed of the state to the host, value by
// value, since another copy of the agent may have changed others meanwhile.
func (s state) keepState(before, after entries) error {
	if len(after) == 0 || reflect.DeepEqual(before, after) {
		return nil
	}
	return s.updateMixed(func(values, settings entries) (entries, entries) {
		for k := range join(before, after) {
			if now, ok := after[k]; !ok {
				delete(values, k)
			} else if !reflect.DeepEqual(before[k], now) {
				values[k] = now
			}
		}
		return values, settings
	})
}
