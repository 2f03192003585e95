package inspect

import (
	"net/url"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts/secrets"
)

// MaskedPath returns a URL's path with the secrets of known formats masked.
// Plain words stay, even within a match, so that rules still see the route.
func MaskedPath(u *url.URL) string {
	origin, path := u.Scheme+"://"+u.Host, u.EscapedPath()
	matches := secrets.Scanner{}.Find([]byte(origin + path))
	if len(matches) == 0 {
		return path
	}
	var out strings.Builder
	for at := 0; at < len(path); {
		end := at + strings.IndexFunc(path[at:]+"/", func(c rune) bool { return !isAlnum(c) })
		if end == at {
			if end++; path[at] == '%' {
				end = min(len(path), at+len("%2F"))
			}
			out.WriteString(path[at:end])
		} else if !isWord(path[at:end]) && slices.ContainsFunc(matches, func(m secrets.Match) bool {
			return m.Start < len(origin)+end && m.End > len(origin)+at
		}) {
			out.WriteString(secrets.Mask)
		} else {
			out.WriteString(path[at:end])
		}
		at = end
	}
	return out.String()
}

func isAlnum(c rune) bool { return '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func isWord(s string) bool {
	return len(s) <= 2 || len(s) <= 12 && !strings.ContainsAny(s, "0123456789") && (s == strings.ToLower(s) || s == strings.ToUpper(s))
}

// Segments reads a path as the most forgiving server would. Plain means that
// the path has no "..", empty segment, ";" or backslash, so all servers read it alike.
func Segments(path string, decodeFirst bool) (parts []string, plain bool) {
	if decodeFirst {
		path = strings.ReplaceAll(Unescape(Unescape(path)), `\`, "/")
	}
	parts, plain = []string{}, true
	for part := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		part = strings.ToLower(Unescape(part))
		name, _, hasParams := strings.Cut(part, ";")
		plain = plain && !hasParams && !strings.Contains(part, `\`)
		switch name = strings.TrimSpace(name); name {
		case "..":
			parts, plain = parts[:max(0, len(parts)-1)], false
		case "", ".":
			plain = plain && path == "/"
		default:
			parts = append(parts, strings.ToValidUTF8(name, "?"))
		}
	}
	return parts, plain
}

func Unescape(s string) string {
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}

// Parameters reads a query string or a form as the most forgiving server would:
// names in lower case, and a semicolon as good as an ampersand.
func Parameters(query string) url.Values {
	values := url.Values{}
	for pair := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(strings.ReplaceAll(pair, "+", " "), "=")
		values.Add(strings.ToLower(Unescape(name)), Unescape(value))
	}
	return values
}
