package secrets

import (
	"bytes"
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/text"
)

// Values returns the distinct secrets in a file that a task has read, for a
// Known to look for: those of a known format, the passwords in URLs, and the
// values that a setting's name marks as secret. A value that ordinary code is
// likely to hold, such as a plain word or a path, is left out.
func Values(content []byte) []string {
	var values []string
	seen := map[string]bool{}
	add := func(value string) {
		if len(value) >= MinKnown && !seen[value] {
			seen[value] = true
			values = append(values, value)
		}
	}
	content = text.Normalize(content)
	Scanner{}.Each(content, func(m Match) { add(m.Value) })
	for line := range bytes.Lines(content) {
		for _, value := range settingValues(line) {
			if isDistinctive(value) {
				add(value)
			}
		}
	}
	return values
}

var (
	secretSetting = match.Regexp(`(?i)([\w.-]*(?:` + strings.Join(secretWords, "|") + `)[\w.-]*)["']?[ \t]*[:=][ \t]*` +
		`(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|(?:(?:bearer|basic|token) +)?(\S+))`)
	urlPassword = match.Regexp(`://[^\s:/@]*:([^\s/]+)@`)

	secretWords = []string{"secret", "token", "pass", "pwd", "key", "auth", "credential", "salt", "cookie"}
	// aboutSecrets are the ends of names whose values say where or what a secret is.
	aboutSecrets = []string{
		"file", "path", "dir", "url", "uri", "host", "domain", "endpoint", "name", "user", "type", "id",
		"ttl", "algorithm", "header", "prefix", "provider", "email", "issuer", "audience", "version",
	}
)

func settingValues(line []byte) (values []string) {
	if bytes.Contains(line, []byte("://")) {
		for _, groups := range urlPassword().FindAllSubmatch(line, -1) {
			plain, _ := url.PathUnescape(string(groups[1])) // empty if it is not escaped after all
			values = append(values, plain, string(groups[1]))
		}
	}
	if !bytes.ContainsAny(line, ":=") || !containsAny(strings.ToLower(string(line)), secretWords) {
		return values
	}
	for _, groups := range secretSetting().FindAllSubmatch(line, -1) {
		name := strings.ToLower(string(groups[1]))
		if containsAny(name, []string{"public", "publishable", "keyword"}) || strings.Contains(name, "author") && !strings.Contains(name, "authorization") ||
			slices.ContainsFunc(aboutSecrets, func(end string) bool { return strings.HasSuffix(name, end) }) {
			continue
		}
		values = append(values, string(groups[2]), string(groups[3]), strings.TrimRight(string(groups[4]), ",;"))
	}
	return values
}

// isDistinctive reports whether a value, found elsewhere, must have come from here.
func isDistinctive(value string) bool {
	folded := strings.ToLower(value)
	if len(value) < MinKnown || containsAny(folded, examples) || containsAny(value, []string{"://", "${", "{{", "$("}) ||
		strings.HasPrefix(value, "/") && strings.Count(value, "/") > 1 && folded == value || strings.HasPrefix(value, "./") {
		return false
	}
	if strings.Trim(value, "0123456789.") == "" {
		return len(value) >= 16
	}
	words := strings.Trim(folded, "abcdefghijklmnopqrstuvwxyz_-. ") == ""
	mixedCase := value[1:] != strings.ToLower(value[1:]) && value != strings.ToUpper(value)
	return !words || len(value) >= 20 || mixedCase && len(value) >= 12
}
