package manifest

import (
	"bytes"
	"strconv"
	"strings"

	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"
)

// readAttributes gives an entry for each attribute of each pattern.
func readAttributes(f *file) {
	for i, line := range strings.Split(string(f.content), "\n") {
		words := strings.Fields(line)
		if quoted, err := strconv.QuotedPrefix(strings.TrimSpace(line)); err == nil && quoted[0] == '"' {
			words = append([]string{strings.Trim(quoted, `"`)}, strings.Fields(strings.TrimSpace(line)[len(quoted):])...)
		}
		if len(words) == 0 || strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for _, attribute := range words[1:] {
			f.put(item{kind: kindAttribute, name: words[0][:min(len(words[0]), 4*maxShown)], id: attribute, shown: attribute, line: i + 1})
		}
	}
}

func readSubmodules(f *file) error {
	settings := gitconfig.New()
	if err := gitconfig.NewDecoder(bytes.NewReader(f.content)).Decode(settings); err != nil {
		return malformed("git configuration", 0)
	}
	for _, section := range settings.Sections {
		for _, option := range section.Options {
			f.put(item{kind: kindSetting, name: section.Name + "." + strings.ToLower(option.Key), value: option.Value})
		}
		for _, submodule := range section.Subsections {
			for _, option := range submodule.Options {
				if key := strings.ToLower(option.Key); f.full() {
					return nil
				} else if key == "url" {
					f.source(submodule.Name, option.Value)
				} else {
					f.put(item{kind: kindSetting, name: submodule.Name + "." + key, value: option.Value})
				}
			}
		}
	}
	return nil
}

// readCodeOwners keeps the order of the lines, since the last match wins. An
// empty file counts too: it hides one in a later place.
func readCodeOwners(f *file) {
	var rules strings.Builder
	for line := range strings.Lines(string(f.content)) {
		if words := strings.Fields(line); len(words) > 0 && words[0][0] != '#' {
			rules.WriteString(strings.Join(words, " ") + "\n")
		}
	}
	f.put(item{kind: kindContent, value: fingerprint(rules.String())})
}
