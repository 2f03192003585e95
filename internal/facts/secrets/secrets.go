// Package secrets finds credentials in text and in binary content, and masks
// them. It knows gitleaks' formats, and the values that a task has read. No
// comment, path or setting in the scanned content can switch a format off.
package secrets

import (
	"bytes"
	"io"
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

// ScanReader is Known.Scan for a stream of any length, of which it lists at
// most the first thousand secrets of each rule. Known may be nil.
func ScanReader(r io.Reader, known *Known) ([]facts.Secret, error) {
	var kept Collector
	if err := (Scanner{Known: known}).Stream(r, kept.Add); err != nil {
		return nil, err
	}
	found := []facts.Secret{}
	for _, m := range kept.Matches {
		found = append(found, m.Fact("content"))
	}
	return found, nil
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

// A Collector keeps the first match of each value, in bounded memory. No flood
// of one rule can crowd out another.
type Collector struct {
	Matches []Match
	Full    bool // some rule had more values than were kept

	values map[Match]map[string]bool // by rule and weakness
}

// Add offers a match.
func (c *Collector) Add(m Match) {
	const most = 1000
	kind := Match{Rule: m.Rule, Weak: m.Weak}
	if c.values == nil {
		c.values = map[Match]map[string]bool{}
	}
	if c.values[kind] == nil {
		c.values[kind] = map[string]bool{}
	}
	if values := c.values[kind]; !values[m.Value] && len(values) == most {
		c.Full = true
	} else if !values[m.Value] {
		values[m.Value] = true
		c.Matches = append(c.Matches, m)
	}
}

// Cover returns content with the matches masked. It keeps every line end, so
// that line numbers stay true. Without a match it returns content itself.
func Cover(content []byte, matches []Match) []byte {
	if len(matches) == 0 {
		return content
	}
	var out []byte
	done := 0
	for _, m := range slices.SortedFunc(slices.Values(keyLines(content, matches)), byStart) {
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
