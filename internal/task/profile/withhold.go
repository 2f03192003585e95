package profile

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/match"
	"example.com/git-escrow/internal/facts/secrets"
)

// namedSecret finds a value in JSON or TOML whose name says that it is a secret.
var namedSecret = match.Regexp(`(?i)([\w-]*(?:token|key|secret|password|authorization|_pat))["']?\s*[:=]\s*["']([^"'\n\\]{8,})["']|://[^/\s"':@]*:([^/\s"'@]+)@`)

// withheld lists the secrets in a settings file, such as a token for an MCP
// server. A staged edit refers to them by their place in the list.
func withheld(content []byte) []string {
	found := secrets.Values(content)
	var modelKeys, names []string
	for _, match := range namedSecret().FindAllSubmatch(content, -1) {
		name, value := string(match[1]), string(match[2])+string(match[3])
		switch {
		case name == "env_key":
			names = append(names, value)
		case strings.HasPrefix(name, "ANTHROPIC_"), name == "CLAUDE_CODE_OAUTH_TOKEN", name == "experimental_bearer_token":
			modelKeys = append(modelKeys, value)
		case !strings.Contains(value, "$") && !strings.EqualFold(name, "key") && len(value) >= 8: // $NAME refers to a variable
			found = append(found, value)
		}
	}
	// What holds a quote is a part of the file's structure, which masking would break.
	found = slices.DeleteFunc(found, func(value string) bool {
		return slices.Contains(modelKeys, value) || slices.Contains(names, value) || strings.Contains(value, `"`)
	})
	return slices.Concat(longestFirst(found), longestFirst(modelKeys))
}

func longestFirst(values []string) []string {
	return slices.Compact(slices.SortedFunc(slices.Values(values), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }))
}

func placeholder(number int) []byte { return fmt.Appendf(nil, "withheld-by-escrow(%d)", number) }

// mask puts a placeholder for each of the secrets. The longest goes first, since one may hold another.
func mask(content []byte, secrets []string) []byte {
	for _, value := range longestFirst(secrets) {
		if bare, quoted := strings.CutSuffix(value, "'"); quoted && slices.Contains(secrets, bare) {
			continue // the quote closes a string of TOML
		}
		content = bytes.ReplaceAll(content, []byte(value), placeholder(slices.Index(secrets, value)))
	}
	return content
}

// masked returns a settings file without its secrets.
func masked(f file) file { return file{Content: mask(f.Content, withheld(f.Content)), Mode: f.Mode} }

func masks(files map[string]file) map[string]file {
	all := map[string]file{}
	for name, f := range files {
		all[name] = masked(f)
	}
	return all
}

// unmasked puts the secrets of the original back into a changed copy.
func unmasked(changed, original file) file {
	for i, value := range withheld(original.Content) {
		changed.Content = bytes.ReplaceAll(changed.Content, placeholder(i), []byte(value))
	}
	return changed
}

// A swap gives one field of a masked file another value. Both are written as in the file.
type swap struct{ field, masked, shown string }

// replace changes a value only in its own field, so a stand-in that a task
// copies elsewhere never turns into the secret.
func (s swap) replace(content []byte, from, to string) []byte {
	field := regexp.MustCompile(`(` + regexp.QuoteMeta(s.field) + `["']?\s*[:=,]\s*["'])` + regexp.QuoteMeta(from) + `(["'])`)
	return field.ReplaceAll(content, []byte("${1}"+strings.ReplaceAll(to, "$", "$$")+"${2}"))
}

// withStandIns returns a settings file as the task sees it.
func (c *folderCopy) withStandIns(keys *keys, name string, f file) (file, error) {
	changes, err := keys.fromFile(c.Models, c.state, name, f.Content)
	if err != nil {
		return file{}, err
	}
	return c.swapIn(name, f, append(changes, c.fromServers(keys, name, f.Content)...))
}

// swapIn masks a file and makes the changes.
func (c *folderCopy) swapIn(name string, f file, changes []change) (file, error) {
	secrets := withheld(f.Content)
	f.Content = mask(f.Content, secrets)
	for _, change := range changes {
		s := swap{cmp.Or(string(mask(quoted(change.after), secrets)), change.field[len(change.field)-1]), string(mask(quoted(change.real), secrets)), string(quoted(change.shown))}
		if change.real == change.shown && !change.harmless || s.masked == s.shown {
			continue
		}
		swapped := s.replace(f.Content, s.masked, s.shown)
		if bytes.Equal(swapped, f.Content) && change.after == "" && !slices.ContainsFunc(c.swaps[name], func(done swap) bool { return strings.HasSuffix(s.field, done.field) && done.masked == s.masked }) {
			return file{}, fmt.Errorf("cannot put a stand-in for %s in %q; write it as a plain string, with no escapes", s.field, c.state.path(name))
		}
		f.Content, c.swaps[name] = swapped, append(c.swaps[name], s)
	}
	return f, nil
}

// quoted returns a text as it stands between double quotes.
func quoted(text any) []byte {
	written := fmt.Appendf(nil, "%q", text)
	return written[1 : len(written)-1]
}

// withoutStandIns undoes the swaps in a file that a task may have edited.
func withoutStandIns(content []byte, swaps []swap) []byte {
	for _, s := range slices.Backward(swaps) { // in a list, each is found by the one before it
		content = s.replace(content, s.shown, s.masked)
	}
	return content
}
