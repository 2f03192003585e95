// Package secrets finds credentials in text and in binary content, and masks
// them. It knows gitleaks' formats, and the values that a task has read. No
// comment, path or setting in the scanned content can switch a format off.
package secrets

import (
	"bytes"
	"slices"
	"strings"

	"example.com/git-escrow/internal/facts"
)

// Mask stands in for a secret.
const Mask = "[secret]"

// A Match is one occurrence of a secret. It holds the value, so it must not be
// stored or printed: hand on its Fact.
type Match struct {
	Rule       string
	Weak       bool   // harmless text can match the format
	Line       int    // counted from 1
	Start, End int    // the bytes to mask
	Value      string // the same wherever and however the secret is written
}

// Fact says where the secret is, without its value.
func (m Match) Fact(where string) facts.Secret {
	return facts.Secret{Rule: m.Rule, Line: m.Line, Weak: m.Weak, Where: where}
}

// Scan returns the secrets of a known format in content, each value once.
func Scan(content []byte) []facts.Secret { return (*Known)(nil).Scan(content) }

// Values returns the distinct secrets in content, for a Known to look for.
func Values(content []byte) []string {
	var values []string
	for _, m := range Distinct(Scanner{}.Find(content)) {
		values = append(values, m.Value)
	}
	return values
}

// Redact returns s with each secret of a known format masked.
func Redact(s string) string { return (*Known)(nil).Redact(s) }

// Distinct returns the first match of each rule and value.
func Distinct(matches []Match) []Match {
	var first []Match
	seen := map[[2]string]bool{}
	for _, m := range matches {
		if key := [2]string{m.Rule, m.Value}; !seen[key] {
			seen[key] = true
			first = append(first, m)
		}
	}
	return first
}

// Cover returns content with the matches masked. It keeps every line end, so
// that line numbers stay true. Without a match it returns content itself.
func Cover(content []byte, matches []Match) []byte {
	if len(matches) == 0 {
		return content
	}
	var out []byte
	done := 0
	for _, m := range slices.SortedFunc(slices.Values(matches), byStart) {
		if m.End <= done {
			continue
		}
		if m.Start >= done {
			out = append(append(out, content[done:m.Start]...), Mask...)
		}
		// Some formats match only the beginning of a longer token.
		end := m.End
		for end < len(content) && isAlnum(content[end]) {
			end++
		}
		breaks := bytes.Count(content[max(done, m.Start):end], newline)
		out = append(out, strings.Repeat("\n"+Mask, breaks)...)
		done = end
	}
	return append(out, content[done:]...)
}

var newline = []byte{'\n'}

func byStart(a, b Match) int { return a.Start - b.Start }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isAlnum(c byte) bool { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c | 0x20
	}
	return c
}
