// Package match compares a string with a list that is written as words in one
// string, such as "sh bash zsh", or with a simple pattern.
package match

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Regexp returns a pattern that is compiled at its first use, so that it costs nothing at start-up.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

func anyWord(list string, match func(string) bool) bool {
	for word := range strings.FieldsSeq(list) {
		if match(word) {
			return true
		}
	}
	return false
}

// Is reports whether s is a word of the list.
func Is(s, list string) bool {
	return strings.Contains(list, s) && anyWord(list, func(w string) bool { return s == w })
}

// Prefix reports whether s starts with a word of the list.
func Prefix(s, list string) bool {
	return anyWord(list, func(w string) bool { return strings.HasPrefix(s, w) })
}

// Suffix reports whether s ends with a word of the list.
func Suffix(s, list string) bool {
	return anyWord(list, func(w string) bool { return strings.HasSuffix(s, w) })
}

// Part reports whether s contains a word of the list.
func Part(s, list string) bool {
	return anyWord(list, func(w string) bool { return strings.Contains(s, w) })
}

// AnyIs reports whether one of words is in the list.
func AnyIs(words []string, list string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return Is(w, list) })
}

// Glob reports whether name fits a pattern in which * stands for anything.
func Glob(pattern, name string) bool {
	first, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, first)
	for ok {
		var piece string
		if piece, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, piece)
		}
		_, name, ok = strings.Cut(name, piece)
	}
	return false
}

// AnyGlob reports whether name fits one of the patterns.
func AnyGlob(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Glob(pattern, name) })
}

// Version reports whether s is a bare version, such as 20, v1.2.3 or 18.x.
func Version(s string) bool {
	s = strings.TrimPrefix(s, "v")
	return s != "" && s[0] >= '0' && s[0] <= '9' && strings.Trim(s, "0123456789.x") == "" && strings.Count(s, ".") < 3
}
