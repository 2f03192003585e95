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

// parseSettings reads YAML, JSON or TOML. It returns nil, and no error, for a
// file in another form, such as code.
func parseSettings(name string, content []byte, limit int) (*node, error) {
	var value any
	switch name = strings.ToLower(name); {
	case hasAnySuffix(name, ".json rc") && json.Unmarshal(content, &value) == nil:
		return nodeOf(value), nil
	case strings.HasSuffix(name, ".toml"):
		if len(content) > maxParsed {
			return nil, nil
		} else if err := toml.Unmarshal(content, &value); err != nil {
			return nil, errors.New("it is not valid TOML")
		}
		return nodeOf(value), nil
	case !hasAnySuffix(name, ".yml .yaml .releaserc"):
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

// powerfulSettings returns the hooks and destinations in a tool's settings.
func powerfulSettings(root *node) (found []setting) {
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
			if kind == "" && (isAny(key, hookKeys) || hasAnySuffix(key, "cmd command")) {
				below = "hook"
			} else if kind == "" && isAny(key, destinationKeys) {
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

func hookCommands(root *node) (commands []command) {
	for _, s := range powerfulSettings(root) {
		if s.Kind == "hook" {
			commands = append(commands, readScript(s.value, s.Line).commands...)
		}
	}
	return commands
}

// parseConfig reads the file of a CI system that has no model here, taking any
// value in it for a command or the name of a template.
func parseConfig(name string, content []byte, limit int) *part {
	p := &part{sum: digest(string(content))}
	sh := newShell(nil)
	root, err := parseSettings(name, content, limit)
	if root != nil {
		p.sum = root.sum(nil)
	} else if err != nil {
		root = looseYAML(content)
	}
	if root != nil {
		for _, scalar := range root.scalars() {
			if sh.dir = ""; hasAnySuffix(scalar.text, ".yml .yaml") && !strings.Contains(scalar.text, " ") {
				sh.commands = append(sh.commands, command{words: []string{obeys, scalar.text}})
			} else {
				sh.run(scalar.text, scalar.line)
			}
		}
	} else {
		for i, line := range strings.Split(string(content), "\n") { // as in Jenkins: sh './deploy.sh'
			step, rest, _ := strings.Cut(strings.TrimSpace(strings.Replace(line, "(", " ", 1)), " ")
			if rest = strings.Trim(rest, `"') `); isAny(step, "sh bat powershell") {
				sh.run(rest, i+1)
			} else if step == "load" {
				sh.commands = append(sh.commands, command{words: []string{obeys, rest}})
			}
		}
	}
	p.script = sh.script
	return p
}

// configPrivileges guesses what a file of such a system can do. Its secrets are
// mostly set outside the repository, so names are all there is to go by.
func configPrivileges(name string, content []byte) (privileges []string) {
	lower := strings.ToLower(name + "\n" + string(content))
	if containsAny(lower, "deploy publish") || strings.Contains(strings.ToLower(name), "release") {
		privileges = append(privileges, "publishes")
	}
	if containsAny(lower, "secure: secret credentials _token context:") {
		privileges = append(privileges, "secret")
	}
	return privileges
}

// shape is a digest of settings that leaves out bare version numbers, and the
// entries of a list that differ in nothing else.
func shape(n *node) string {
	if n.kind == yaml.ScalarNode {
		if isVersion(n.text) {
			return "version"
		}
		return n.sum(nil)
	}
	var parts []string
	for _, f := range n.fields {
		parts = append(parts, digest(f.key, shape(f.value)))
	}
	slices.Sort(parts)
	for _, item := range n.items {
		parts = append(parts, shape(item))
	}
	return digest(slices.Compact(parts)...)
}
