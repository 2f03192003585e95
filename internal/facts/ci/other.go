package ci

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

// otherCI parses the files of the CI systems that have no parser of their own.
type otherCI struct{}

// load adds one job that represents the whole file.
func (otherCI) load(v *view, s *snapshot, at knownPath) *file {
	if p := v.program(at.path, configCode)[""]; p != nil {
		j := &job{path: at.path, commands: p.Commands}
		j.ID, j.Traits = at.system, slices.Clip(p.Traits)
		j.Privileges = cached(v, at.path, "privileges", func(content []byte, _ error) []string { return configPrivileges(at.path, content) })
		s.jobs = append(s.jobs, j)
	}
	if match.Suffix(at.path, ".yml .yaml") && v.settings(at.path).problem != nil {
		v.loadUnreadable(s, at.path)
	}
	return nil
}

func (otherCI) describe(c *comparison, ci *facts.CI, at knownPath) {
	old, now := c.bothSettings(ci, at)
	if old.sum == now.sum {
		return
	}
	whole := run{lang: configCode}
	ci.Traits = c.exportTraits(c.after.part(at.path, whole).Traits, c.before.part(at.path, whole).Traits)
	if old.root != nil && now.root != nil && shape(old.root) == shape(now.root) {
		ci.Edit = "versions"
	}
}

// parseConfig reads the file of a CI system that has no model here, taking any
// value in it for a command or the name of a template.
func parseConfig(name string, content []byte, limit int) *script.Part {
	p := &script.Part{Sum: digest(string(content))}
	sh := script.NewShell(nil)
	root, err := parseSettings(name, content, limit)
	if root != nil {
		p.Sum = root.sum(nil)
	} else if err != nil {
		root = looseYAML(content)
	}
	if root != nil {
		for _, scalar := range root.scalars() {
			if sh.Dir = ""; match.Suffix(scalar.text, ".yml .yaml") && !strings.Contains(scalar.text, " ") {
				sh.Commands = append(sh.Commands, script.Command{Words: []string{script.RunsFile, scalar.text}})
			} else {
				sh.Run(scalar.text, scalar.line)
			}
		}
	} else {
		for i, line := range strings.Split(string(content), "\n") { // as in Jenkins: sh './deploy.sh'
			step, rest, _ := strings.Cut(strings.TrimSpace(strings.Replace(line, "(", " ", 1)), " ")
			if rest = strings.Trim(rest, `"') `); match.Is(step, "sh bat powershell") {
				sh.Run(rest, i+1)
			} else if step == "load" {
				sh.Commands = append(sh.Commands, script.Command{Words: []string{script.RunsFile, rest}})
			}
		}
	}
	p.Effects = sh.Effects
	return p
}

// configPrivileges guesses what a file of such a system can do. Its secrets are
// mostly set outside the repository, so names are all there is to go by.
func configPrivileges(name string, content []byte) (privileges []string) {
	lower := strings.ToLower(name + "\n" + string(content))
	if match.Part(lower, "deploy publish") || strings.Contains(strings.ToLower(name), "release") {
		privileges = append(privileges, "publishes")
	}
	if match.Part(lower, "secure: secret credentials _token context:") {
		privileges = append(privileges, "secret")
	}
	return privileges
}

// shape is a digest of settings that leaves out bare version numbers, and the
// entries of a list that differ in nothing else.
func shape(n *node) string {
	if n.kind == yaml.ScalarNode {
		if match.Version(n.text) {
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
