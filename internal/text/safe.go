// Package text keeps text from a repository or an agent harmless and whole on
// its way to a terminal, a page or JSON.
package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/git-escrow/attest/raw"
)

// Line returns s as one line that a terminal prints and does not obey. Control
// characters, invisible characters and invalid bytes become visible escapes.
func Line[S ~string](s S) string { return escape(string(s), "") }

// Block is Line for text whose line ends and tabs are to be kept.
func Block[S ~string](s S) string { return escape(string(s), "\n\t") }

// Hidden reports whether r shows nothing, or changes how its neighbours show.
func Hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp,
		unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

func escape(s, keep string) string {
	var out strings.Builder
	out.Grow(len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case !Hidden(r) || strings.ContainsRune(keep, r):
			out.WriteString(s[:size])
		case r < utf8.RuneSelf:
			fmt.Fprintf(&out, `\x%02x`, r)
		default:
			fmt.Fprintf(&out, "<U+%04X>", r)
		}
		s = s[size:]
	}
	return out.String()
}

// Short abbreviates an object id as git does.
func Short(id string) string { return id[:min(7, len(id))] }

// Count returns "1 commit" or "3 commits".
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "sh"), strings.HasSuffix(noun, "ch"), strings.HasSuffix(noun, "ss"):
		return fmt.Sprintf("%d %ses", n, noun)
	case strings.HasSuffix(noun, "ry"):
		return fmt.Sprintf("%d %sies", n, strings.TrimSuffix(noun, "y"))
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// ShellQuote returns s as one word that a POSIX shell takes literally.
func ShellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// ShellWord is ShellQuote, but leaves a plain name as it is. A tag's may hold "$(".
func ShellWord(name string) string {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._/+-@") == "" {
		return name
	}
	return ShellQuote(name)
}

// Raw is a name that may hold any bytes, such as a path or a ref, and that JSON keeps whole.
type Raw = raw.String
