package ci

import (
	"slices"
	"strings"
)

// The lists in this package are words in a string, which cost nothing at start-up.

func anyWord(list string, match func(string) bool) bool {
	for word := range strings.FieldsSeq(list) {
		if match(word) {
			return true
		}
	}
	return false
}

func isAny(s, list string) bool {
	return strings.Contains(list, s) && anyWord(list, func(w string) bool { return s == w })
}

func hasAnyPrefix(s, list string) bool {
	return anyWord(list, func(w string) bool { return strings.HasPrefix(s, w) })
}

func hasAnySuffix(s, list string) bool {
	return anyWord(list, func(w string) bool { return strings.HasSuffix(s, w) })
}

func containsAny(s, list string) bool {
	return anyWord(list, func(w string) bool { return strings.Contains(s, w) })
}

func hasAny(words []string, list string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return isAny(w, list) })
}

// set returns the distinct strings in order, and never nil.
func set(lists ...[]string) []string {
	all := append([]string{}, slices.Concat(lists...)...)
	slices.Sort(all)
	return slices.Compact(all)
}

// matches reports whether name fits a pattern in which * stands for anything.
func matches(pattern, name string) bool {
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

// isVersion reports whether s is a bare version, such as 20, v1.2.3 or 18.x.
func isVersion(s string) bool {
	s = strings.TrimPrefix(s, "v")
	return s != "" && s[0] >= '0' && s[0] <= '9' && strings.Trim(s, "0123456789.x") == "" && strings.Count(s, ".") < 3
}
