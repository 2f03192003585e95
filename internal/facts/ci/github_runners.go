package ci

import (
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/match"
)

func (r *jobReader) readMachines() {
	runsOn := r.node.get("runs-on")
	for _, label := range runsOn.scalars() {
		for _, choice := range r.choices(label.text) {
			choice = strings.ToLower(choice)
			if label == runsOn.get("group") {
				choice = "group " + choice
			}
			r.Runners = append(r.Runners, facts.Runner{Label: choice, Hosted: hosted(choice), Line: label.line})
		}
	}
	containers := []*node{r.node.get("container")}
	for _, service := range r.node.get("services").entries() {
		containers = append(containers, service.value)
	}
	for _, container := range containers {
		image := container
		if container.isMap() {
			image = container.get("image")
		}
		for _, choice := range r.choices(image.str()) {
			r.Images = append(r.Images, imageUse(choice, image.line))
		}
		if password := container.get("credentials", "password"); !password.empty() && !strings.Contains(password.text, "${{") {
			r.note("inline-credentials", "a registry password", password.line)
		}
	}
}

// hosted reports whether a label has the form of a forge's own, such as macos-15-intel.
func hosted(label string) bool {
	parts := strings.Split(label, "-")
	for _, part := range parts[1:] {
		if !match.Version(part) && !match.Is(part, "latest slim arm arm64 intel large xlarge xl cores core vs2026 preview") {
			return false
		}
	}
	return len(parts) > 1 && match.Is(parts[0], "ubuntu windows macos")
}

// choices returns the texts that s can stand for in the job's matrix.
func (r *jobReader) choices(s string) []string {
	t := parseTemplate(s)
	all := []string{t.texts[0]}
	for i, e := range t.expressions {
		options := r.options(e)
		var longer []string
		if len(options) == 0 || len(all)*len(options) > maxChoices || !r.spend(len(all)*len(options)*(1+len(s)/bytesPerNode)) {
			return []string{canonical(s)}
		}
		for _, start := range all {
			for _, option := range options {
				longer = append(longer, start+option+t.texts[i+1])
			}
		}
		all = longer
	}
	if s == "" {
		return nil
	}
	return set(all)
}

// options returns the values that an expression can have, or none if some are unknown.
func (r *jobReader) options(e expression) (options []string) {
	literals, plain := e.literals()
	if !plain {
		return nil
	}
	for _, name := range e.values() {
		found := r.matrixValues(name)
		if len(found) == 0 {
			return nil
		}
		options = append(options, found...)
	}
	return set(options, literals)
}

func (r *jobReader) matrixValues(name string) (texts []string) {
	key, ok := strings.CutPrefix(name, "matrix.")
	matrix := r.node.get("strategy", "matrix")
	if !ok || matrix == nil || !r.spend(matrix.weight) {
		return nil
	}
	keys := strings.Split(key, ".")
	for _, value := range matrix.get(keys[0]).list() {
		texts = append(texts, value.get(keys[1:]...).texts()...)
	}
	for _, extra := range matrix.get("include").list() {
		texts = append(texts, extra.get(keys...).texts()...)
		if !extra.isMap() { // computed when the job starts
			texts = append(texts, extra.texts()...)
		}
	}
	return texts
}
