package secrets

import "strings"

// A keywordIndex finds the places where a rule is worth trying. It looks up
// each pair of bytes, and unlike an automaton costs nothing to build.
type keywordIndex struct {
	slots   [1 << 10]uint16 // by pair: an index into buckets, or 0
	buckets [][]keyword
}

type keyword struct {
	text string // in lower case, two bytes or more
	rule *rule
}

// pair ignores case, and confuses some other bytes, which hasPrefixFold sorts out.
func pair(a, b byte) int { return int(a&31)<<5 | int(b&31) }

func indexKeywords(all []*rule) *keywordIndex {
	index := &keywordIndex{buckets: make([][]keyword, 1)}
	for _, r := range all {
		for _, text := range r.Keywords {
			slot := &index.slots[pair(text[0], text[1])]
			if *slot == 0 {
				*slot = uint16(len(index.buckets))
				index.buckets = append(index.buckets, nil)
			}
			index.buckets[*slot] = append(index.buckets[*slot], keyword{strings.ToLower(text), r})
		}
	}
	return index
}

// each calls found for every keyword that starts in data[from:to], in order.
func (x *keywordIndex) each(data []byte, from, to int, found func(at int, r *rule)) {
	for at := from; at < min(to, len(data)-1); at++ {
		slot := x.slots[pair(data[at], data[at+1])]
		if slot == 0 {
			continue
		}
		for _, k := range x.buckets[slot] {
			if hasPrefixFold(data[at:], k.text) {
				found(at, k.rule)
			}
		}
	}
}

func hasPrefixFold(data []byte, prefix string) bool {
	if len(data) < len(prefix) {
		return false
	}
	for i := len(prefix) - 1; i >= 0; i-- {
		if lower(data[i]) != prefix[i] {
			return false
		}
	}
	return true
}

// mayHoldToken reports whether text has a word that is long or odd enough for
// a token. Most lines have none, and so meet no regular expression.
func mayHoldToken(text []byte) bool {
	length, digit := 0, false
	for _, c := range text {
		if !isAlnum(c) && c != '_' && c != '-' && c != '.' && c != '+' && c != '/' && c != '=' && c != '~' && c != '%' {
			length, digit = 0, false
			continue
		}
		length++
		if digit = digit || isDigit(c); length >= 20 || digit && length >= 8 {
			return true
		}
	}
	return false
}
