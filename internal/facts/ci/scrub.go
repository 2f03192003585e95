package ci

import (
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
	"example.com/git-escrow/internal/facts/secrets"
)

const maxFactText = 300

// scrub masks secrets in the facts, shortens long text, and copies their lists.
// The facts hold short pieces of files in lower case, in which the scanner would not
// recognise a secret. So it scans the files themselves, and masks what it finds there.
func (c *comparison) scrub(ci *facts.CI, name string) {
	var hidden []string
	for _, file := range set(c.quoted, []string{name}) {
		hidden = append(append(hidden, c.before.secretsIn(file)...), c.after.secretsIn(file)...)
	}
	c.quoted = nil
	hidden = set(hidden)
	facts.RewriteStrings(ci, func(s string, isPath bool) string {
		if isPath {
			return secrets.Redact(s)
		}
		return scrubText(s, hidden)
	})
}

func (v *view) secretsIn(name string) []string {
	return cached(v, name, "secrets", func(content []byte, _ error) []string {
		// A planted "secret" must not blank a word that the rules look for, and those have no digit.
		found := slices.DeleteFunc(secrets.Values(content), func(value string) bool { return !strings.ContainsAny(value, "0123456789") })
		return mapped(found, func(_ int, value *string) { *value = strings.ToLower(*value) })
	})
}

func scrubText(s string, hidden []string) string {
	for _, value := range hidden {
		if len(s) >= len(value) && strings.Contains(strings.ToLower(s), value) {
			s = strings.ReplaceAll(strings.ToLower(s), value, secrets.Mask)
		}
	}
	if len(s) > maxFactText {
		s = s[:maxFactText] + "..."
	}
	return strings.ToValidUTF8(s, "?")
}
