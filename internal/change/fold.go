package change

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"example.com/git-escrow/internal/text"
)

// dotNames are the guarded names that start with a dot, by the first six
// letters that Windows keeps in a short name. The first that fits is taken.
var dotNames = []string{
	".git", ".github", ".gitea", ".gitlab", ".forgejo", ".escrow", ".gitmodules", ".gitattributes", ".circleci",
	".buildkite", ".woodpecker", ".vscode", ".claude", ".cursor", ".codex", ".gemini", ".husky", ".githooks",
	".devcontainer", ".npmrc", ".envrc", ".cargo", ".lfsconfig",
}

// Fold returns a path as the most forgiving file system reads it, so that a
// rule need not know each way to spell a guarded name on macOS or Windows.
func Fold(path string) string {
	if isFolded(path) {
		return path
	}
	path = strings.Map(func(r rune) rune {
		if r >= utf8.RuneSelf && text.Hidden(r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, norm.NFKC.String(path))
	names := strings.Split(strings.ReplaceAll(norm.NFKC.String(path), `\`, "/"), "/")
	for i, name := range names {
		names[i] = foldName(name)
	}
	return strings.Join(names, "/")
}

func isFolded(path string) bool {
	for i := range len(path) {
		switch c := path[i]; {
		case c >= '~', 'A' <= c && c <= 'Z', c == '\\', c == ':':
			return false
		case (c == '.' || c == ' ') && (i+1 == len(path) || path[i+1] == '/'):
			return false
		}
	}
	return true
}

func foldName(name string) string {
	// NTFS takes "name::$DATA" and "name:$I30:$INDEX_ALLOCATION" for the name itself.
	if i := strings.Index(name, ":$"); i > 0 {
		name = strings.TrimRight(name[:i], ":")
	}
	if trimmed := strings.TrimRight(name, ". "); trimmed != "" {
		name = trimmed
	}
	if stem, number, ok := strings.Cut(name, "~"); ok && len(number) == 1 && '1' <= number[0] && number[0] <= '4' {
		for _, long := range dotNames {
			if stem == long[1:min(len(long), 7)] {
				return long
			}
		}
	}
	return name
}
