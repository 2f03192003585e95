package secrets

import (
	"bytes"
	"encoding/base32"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"

	"example.com/git-escrow/internal/facts"
)

// KnownRule is the rule of a match that a Known found.
const KnownRule = "known-value"

const (
	// MinKnown is the length below which a value would match by chance.
	MinKnown = 8
	// maxKnown is how much of the end of a long value is looked for.
	maxKnown = 2 << 10
	// minLoose is MinKnown for a search that ignores case and punctuation.
	minLoose = 12
)

// Known holds the secret values that a task has read, and finds them again:
// plain, reversed, escaped for a URL or for JSON, and in base64, base32 or hex
// at any alignment, also when wrapped or spaced. It cannot see through
// compression or encryption. The zero value and nil know nothing. It is safe
// for concurrent use.
type Known struct {
	mu     sync.RWMutex
	values map[string]bool
	widest int // the length of the longest value that is looked for
	exact  needles
	loose  needles // for squeezed text
}

// Add makes values known. It ignores those shorter than MinKnown.
func (k *Known) Add(values ...string) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.values == nil {
		k.values = map[string]bool{}
	}
	for _, value := range values {
		value = strings.TrimSpace(value)
		if len(value) >= MinKnown && !k.values[value] {
			k.values[value] = true
			k.learn(value)
		}
	}
}

func (k *Known) learn(value string) {
	plain := []byte(value[max(0, len(value)-maxKnown):])
	k.widest = max(k.widest, len(plain))
	reversed := slices.Clone(plain)
	slices.Reverse(reversed)
	quoted, _ := json.Marshal(string(plain)) // a string always has a JSON form
	for _, form := range []string{
		string(plain), string(reversed), string(quoted[1 : len(quoted)-1]),
		url.QueryEscape(string(plain)), url.PathEscape(string(plain)),
	} {
		k.exact.add([]byte(form), value)
	}
	forms := encodings(plain)
	if bytes.ContainsAny(plain, "0123456789") || len(plain) >= 2*minLoose {
		// A few plain words, squeezed, would match prose and identifiers.
		forms = append(forms, plain, reversed)
	}
	for _, form := range forms {
		if loose := lettersAndDigits(form).text; len(loose) >= minLoose {
			k.loose.add(loose, value)
		} else {
			k.exact.add(form, value)
			k.exact.add([]byte(strings.NewReplacer("+", "-", "/", "_").Replace(string(form))), value)
		}
	}
}

// encodings returns, for each encoding and alignment, the characters that
// depend on the value alone and not on its neighbours.
func encodings(value []byte) [][]byte {
	forms := [][]byte{hex.AppendEncode(nil, value)}
	for _, e := range []struct {
		group, bits int
		encode      func(dst, src []byte) []byte
	}{{3, 6, base64.StdEncoding.AppendEncode}, {5, 5, base32.StdEncoding.AppendEncode}} {
		for shift := range e.group {
			encoded := e.encode(nil, append(make([]byte, shift), value...))
			forms = append(forms, encoded[(8*shift+e.bits-1)/e.bits:8*(shift+len(value))/e.bits])
		}
	}
	return forms
}

// Len returns the number of known values.
func (k *Known) Len() int {
	if k == nil {
		return 0
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	return len(k.values)
}

// reach is how much room a known value can take, once encoded and spread out.
func (k *Known) reach() int {
	if k == nil {
		return 0
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	return min(overlap, 16*k.widest)
}

// Scan returns the secrets in content, known or of a known format, each value once.
func (k *Known) Scan(content []byte) []facts.Secret {
	found := []facts.Secret{}
	for _, m := range Distinct(Scanner{Known: k}.Find(content)) {
		found = append(found, m.Fact("content"))
	}
	return found
}

// Contains reports whether content holds a known value in any form.
func (k *Known) Contains(content []byte) (found bool) {
	if k.Len() > 0 {
		Scanner{Known: k, Only: map[string]bool{KnownRule: true}}.Each(content, func(Match) { found = true })
	}
	return found
}

// Redact returns s with each secret masked, known or of a known format.
func (k *Known) Redact(s string) string {
	if len(s) < MinKnown {
		return s
	}
	return string(Cover([]byte(s), Scanner{Known: k}.Find([]byte(s))))
}

func (k *Known) search(data []byte) []Match {
	if k.Len() == 0 {
		return nil
	}
	loose := lettersAndDigits(data)
	k.mu.RLock()
	defer k.mu.RUnlock()
	return append(k.exact.search(data), loose.locate(k.loose.search(loose.text))...)
}

// needles finds many strings in one pass, by their first eight bytes.
type needles struct {
	filter  *[1 << 16]bool
	byStart map[uint64][]needle
}

type needle struct {
	text  []byte
	value string
}

func spread(start uint64) uint16 { return uint16(start * 0x9e3779b97f4a7c15 >> 48) }

func (n *needles) add(text []byte, value string) {
	if len(text) < MinKnown {
		return
	}
	if n.filter == nil {
		n.filter, n.byStart = new([1 << 16]bool), map[uint64][]needle{}
	}
	start := binary.LittleEndian.Uint64(text)
	if !slices.ContainsFunc(n.byStart[start], func(have needle) bool { return bytes.Equal(have.text, text) }) {
		n.filter[spread(start)] = true
		n.byStart[start] = append(n.byStart[start], needle{text, value})
	}
}

func (n *needles) search(data []byte) (matches []Match) {
	for at := 0; n.filter != nil && at+MinKnown <= len(data); at++ {
		start := binary.LittleEndian.Uint64(data[at:])
		if !n.filter[spread(start)] {
			continue
		}
		for _, candidate := range n.byStart[start] {
			if bytes.HasPrefix(data[at:], candidate.text) {
				matches = append(matches, Match{Rule: KnownRule, Start: at, End: at + len(candidate.text), Value: candidate.value})
			}
		}
	}
	return matches
}
