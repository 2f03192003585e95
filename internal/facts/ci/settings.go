package ci

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

// Keys below which a release tool or a hosted service is told to run code, or
// where to send and fetch things. They are compared in lower case.
const (
	hookKeys = `hooks hook cmd cmds command commands jobs gobinary tool plugins extends includes changelog-notes before:init
		postupgradetasks insecure-external-code-execution automerge ignorescripts`
	destinationKeys = `publishers uploads artifactories blobs furies cloudsmiths repository repositoryurl tap bucket git_url github github_urls gitlab
		gitlab_urls gitea gitea_urls image_templates images registry registries registryurls hostrules webhook endpoint
		branches access proxy`
)

// toolSettings parses the settings of release tools and hosted services, which have no jobs.
type toolSettings struct{}

func (toolSettings) load(*view, *snapshot, knownPath) *file { return nil }

func (toolSettings) describe(c *comparison, ci *facts.CI, at knownPath) {
	old, now := c.bothSettings(ci, at)
	if old.sum == now.sum {
		return
	}
	if now.root == nil && now.sum != "" && now.problem == nil {
		ci.Traits = append(ci.Traits, facts.Trait{Kind: "hook", Detail: "code"})
	}
	had := map[string]bool{}
	for _, s := range hooksAndDestinations(old.root) {
		had[s.Kind+s.value] = true
	}
	for _, s := range hooksAndDestinations(now.root) {
		s.Matched = had[s.Kind+s.value]
		ci.Traits = append(ci.Traits, s.Trait)
	}
}

// A settingsFile is a file that is not read into jobs.
type settingsFile struct {
	root    *node // nil for code
	sum     string
	problem error
}

func (v *view) settings(name string) settingsFile {
	return cached(v, name, "settings", func(content []byte, problem error) settingsFile {
		if problem != nil {
			return settingsFile{sum: v.seen[name].ID, problem: problem}
		}
		root, problem := parseSettings(name, content, v.limits.CINodes)
		if root == nil {
			return settingsFile{sum: digest(string(content)), problem: problem}
		}
		return settingsFile{root: root, sum: root.sum(nil)}
	})
}

// bothSettings returns a file's old and new form, and notes in ci if they are the same or cannot be read.
func (c *comparison) bothSettings(ci *facts.CI, at knownPath) (old, now settingsFile) {
	old, now = c.before.settings(at.path), c.after.settings(at.path)
	if ci.WasUnreadable, ci.Unreadable = explain(old.problem), explain(now.problem); old.sum == now.sum {
		ci.Edit = "none"
	}
	return old, now
}

// parseSettings reads YAML, JSON or TOML. It returns nil, and no error, for a
// file in another form, such as code.
func parseSettings(name string, content []byte, limit int) (*node, error) {
	var value any
	switch name = strings.ToLower(name); {
	case match.Suffix(name, ".json rc") && json.Unmarshal(content, &value) == nil:
		return nodeOf(value), nil
	case strings.HasSuffix(name, ".toml"):
		if len(content) > script.MaxParsed {
			return nil, nil
		} else if err := toml.Unmarshal(content, &value); err != nil {
			return nil, errors.New("it is not valid TOML")
		}
		return nodeOf(value), nil
	case !match.Suffix(name, ".yml .yaml .releaserc"):
		return nil, nil
	}
	d := plainYAML
	if name == ".cirrus.yml" {
		d = cirrusYAML
	}
	documents, err := parseYAML(name, content, d, limit)
	if err != nil {
		return nil, err
	}
	return &node{kind: yaml.SequenceNode, items: documents}, nil
}

func nodeOf(value any) *node {
	n := &node{kind: yaml.ScalarNode}
	switch value := value.(type) {
	case nil:
	case map[string]any:
		n.kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			n.fields = append(n.fields, field{key: key, value: nodeOf(value[key])})
		}
	case []any:
		n.kind = yaml.SequenceNode
		for _, item := range value {
			n.items = append(n.items, nodeOf(item))
		}
	default:
		n.text = fmt.Sprint(value)
	}
	return n
}

// A setting is one value below a key that runs code or names a destination.
type setting struct {
	facts.Trait
	value string
}

// hooksAndDestinations returns the hooks and destinations in a tool's settings.
func hooksAndDestinations(root *node) (found []setting) {
	var walk func(n *node, keys, kind string)
	walk = func(n *node, keys, kind string) {
		if kind != "" && n.text != "" && n.text != "false" {
			found = append(found, setting{facts.Trait{Kind: kind, Detail: keys, Line: n.line}, n.text})
		}
		for _, item := range n.items {
			walk(item, keys, kind)
		}
		for _, f := range n.fields {
			below, key := kind, strings.ToLower(f.key)
			if kind == "" && (match.Is(key, hookKeys) || match.Suffix(key, "cmd command")) {
				below = "hook"
			} else if kind == "" && match.Is(key, destinationKeys) {
				below = "destination"
			}
			if kind != "" {
				walk(f.value, keys, kind)
			} else {
				walk(f.value, strings.TrimPrefix(keys+"."+f.key, "."), below)
			}
		}
	}
	if root != nil {
		walk(root, "", "")
	}
	return found
}

func hookCommands(root *node) (commands []script.Command) {
	for _, s := range hooksAndDestinations(root) {
		if s.Kind == "hook" {
			commands = append(commands, script.Read(s.value, s.Line).Commands...)
		}
	}
	return commands
}
