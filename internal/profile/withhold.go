package profile

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts/secrets"
)

// namedSecret finds a value in JSON or TOML whose name says that it is a secret.
var namedSecret = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)([\w-]*(?:token|key|secret|password|authorization|_pat))["']?\s*[:=]\s*["']([^"'\n\\]{8,})["']|://[^/\s"':@]*:([^/\s"'@]+)@`)
})

// withheld lists the secrets in a settings file, such as a token for an MCP
// server. The agent's own key for its model is not among them.
func withheld(content []byte) []string {
	found, kept := secrets.Values(content), []string(nil)
	for _, match := range namedSecret().FindAllSubmatch(content, -1) {
		name, value := string(match[1]), string(match[2])+string(match[3])
		switch {
		case strings.HasPrefix(name, "ANTHROPIC_"), slices.Contains(modelKeyNames, name):
			kept = append(kept, value)
		case !strings.Contains(value, "$") && !strings.EqualFold(name, "key") && len(value) >= 8: // $NAME refers to a variable
			found = append(found, value)
		}
	}
	// What holds a quote is a part of the file's structure, which masking would break.
	found = slices.DeleteFunc(found, func(value string) bool { return slices.Contains(kept, value) || strings.Contains(value, `"`) })
	// The longest goes first, since one may hold another.
	slices.SortFunc(found, func(a, b string) int {
		if len(a) != len(b) {
			return len(b) - len(a)
		}
		return strings.Compare(a, b)
	})
	return slices.Compact(found)
}

var modelKeyNames = []string{"CLAUDE_CODE_OAUTH_TOKEN", "env_key", "experimental_bearer_token"}

func placeholder(number int) []byte { return fmt.Appendf(nil, "withheld-by-escrow(%d)", number) }

// masked returns a settings file as a task sees it.
func masked(f file) file {
	for i, value := range withheld(f.Content) {
		f.Content = bytes.ReplaceAll(f.Content, []byte(value), placeholder(i))
	}
	return f
}

// unmasked puts the secrets of the original back into a changed copy.
func unmasked(changed, original file) file {
	for i, value := range withheld(original.Content) {
		changed.Content = bytes.ReplaceAll(changed.Content, placeholder(i), []byte(value))
	}
	return changed
}
