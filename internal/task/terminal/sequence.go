package terminal

import (
	"strings"
	"unicode/utf8"
)

const (
	esc = "\x1b"
	csi = esc + "["
	osc = esc + "]"
)

// longestPiece bounds what is kept back for the sake of a sequence that has not ended.
const longestPiece = 64 << 10

// piece returns the length of the escape sequence or the text that s starts
// with, or 0 if more must come to tell.
func piece(s string) int {
	switch at := strings.Index(s, esc); {
	case at > 0:
		return at
	case at < 0:
		return wholeRunes(s)
	case len(s) == 1:
		return 0
	case strings.IndexByte("]P_^X", s[1]) >= 0:
		return stringEnd(s)
	}
	at, lowestFinal := 1, byte('0')
	if s[1] == '[' {
		at, lowestFinal = 2, '@'
	}
	for ; at < len(s); at++ {
		if s[at] < ' ' || s[at] > '~' {
			return at
		} else if s[at] >= lowestFinal {
			return at + 1
		}
	}
	return 0
}

func wholeRunes(s string) int {
	for at := len(s) - 1; at >= max(0, len(s)-utf8.UTFMax); at-- {
		if utf8.RuneStart(s[at]) && !utf8.FullRuneInString(s[at:]) {
			return at
		}
	}
	return len(s)
}

// stringEnd is piece for a sequence that carries text, such as a title.
func stringEnd(s string) int {
	at := 2 + strings.IndexAny(s[2:], "\a\x18\x1a"+esc)
	switch {
	case at < 2 || s[at:] == esc:
		return 0
	case s[at] != esc[0]:
		return at + 1
	case s[at+1] == '\\':
		return at + 2
	}
	return at
}
