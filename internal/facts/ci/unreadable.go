package ci

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/git-escrow/internal/config"
	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/script"
)

// unreadable is the privilege of a file that does not parse. A forge may read it
// all the same, or will once it is repaired, and its jobs could have any rights.
const unreadable = "unreadable"

// loadUnreadable adds one job that represents such a file. It counts as running every file that the text names.
func (v *view) loadUnreadable(s *snapshot, name string) {
	target, _, _ := v.resolve(name)
	if target == "" || s.unread[name] {
		return
	}
	s.unread[name] = true
	j := cached(v, target, unreadable, func(content []byte, problem error) *job {
		return looseJob(content, problem, v.limits.CINodes)
	})
	if j == nil {
		return
	}
	j = j.clone()
	if j.path = name; target != name {
		j.commands = append(slices.Clip(j.commands), script.Command{Words: []string{script.RunsFile, target}})
	}
	s.jobs = append(s.jobs, j)
	if limit, ok := errors.AsType[*config.LimitError](j.problem); ok && limit.Setting == "ci_size" {
		s.untraced = fmt.Sprintf("%s is past limits.ci_size, so its jobs may run this file", name)
	}
}

func looseJob(content []byte, problem error, limit int) *job {
	budget := 4 * limit
	r := jobReader{job: &job{}, budget: &budget}
	lines, dirs := looseYAML(content), []string{}
	for _, line := range lines.items {
		f := line.fields[0]
		if f.key == "uses" {
			r.readUses(line)
			continue
		} else if f.key == "working-directory" {
			dirs = append(dirs, r.wordOf(line, f.value.text).Text)
		}
		words := strings.Fields(f.value.text)
		if len(words) > 1 || !strings.Contains(f.value.text, "*") { // else it is a filter of paths
			r.readScript(line, f.value)
		}
		for _, word := range append(words, componentFiles(f.value.text)...) {
			if word = strings.Trim(word, `"';`); match.Suffix(word, ".yml .yaml") ||
				!strings.Contains(word, "*") && (len(words) == 1 && !strings.HasSuffix(word, ".md") || match.Suffix(word, ".sh .ps1 .py .rb js .ts")) {
				r.runs(word, f.line)
			}
		}
	}
	for _, c := range r.commands {
		if match.Is(c.Words[0], "cd pushd") {
			dirs = append(dirs, c.Words[len(c.Words)-1])
		}
	}
	// Which line belongs to which step is not known, so each may run in any of the folders.
	j := &job{commands: r.commands, calls: r.calls, problem: problem}
	for _, dir := range set(dirs) {
		if len(j.commands) <= maxTraced {
			j.commands = append(j.commands, mapped(r.commands, func(_ int, c *script.Command) { c.Dir = script.ChangeDir(dir, c.Dir) })...)
		}
	}
	j.Privileges = []string{unreadable}
	return j
}

var looseKey = match.Regexp(`^[\s-]*(?:["']?([\w.-]+)["']?:(?:\s+|$))?(?:&\S+\s+)?`)

// looseYAML reads what may be no YAML at all, as a list with a mapping of one key for each value.
func looseYAML(content []byte) *node {
	root := &node{kind: yaml.SequenceNode}
	var add func(text string, line int, inList bool)
	add = func(text string, line int, inList bool) {
		lead := looseKey().FindStringSubmatch(text)
		value, _, _ := strings.Cut(strings.TrimSpace(text[len(lead[0]):]), " #")
		if n := len(value); n > 1 && value[0] == value[n-1] && strings.Contains(`"'`, value[:1]) {
			value = value[1 : n-1]
		}
		if value == "" || value[0] == '#' {
			return
		}
		scalar := &node{kind: yaml.ScalarNode, text: value, line: line, weight: 1}
		root.items = append(root.items, &node{kind: yaml.MappingNode, fields: []field{{lead[1], line, scalar}}, line: line})
		if !inList && strings.ContainsAny(value[:1], "[{") {
			for piece := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune("[]{},", r) }) {
				add(piece, line, true)
			}
		}
	}
	for i, text := range strings.Split(strings.ReplaceAll(string(content), "\\\n", " "), "\n") {
		add(text, i+1, false)
	}
	return root
}
