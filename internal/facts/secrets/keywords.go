package secrets

import "strings"

// A keywordIndex finds the places where a rule is worth trying. It looks up
// every three bytes, and unlike an automaton costs next to nothing to build.
type keywordIndex struct {
	slots   [1 << 15]uint16 // by triple: an index into buckets, or 0
	buckets [][]keyword
}

type keyword struct {
	text string // in lower case, two bytes or more
	rule *rule
}

// roll moves a triple on by one byte. It ignores case, and confuses some other
// bytes, which hasPrefixFold sorts out.
func roll(triple uint, c byte) uint { return (triple<<5 | uint(c&31)) & (1<<15 - 1) }

func indexKeywords(all []*rule) *keywordIndex {
	index := &keywordIndex{buckets: make([][]keyword, 1)}
	for _, r := range all {
		for _, text := range r.Keywords {
			for third := range byte(32) {
				if len(text) == 2 || text[2]&31 == third {
					index.add(roll(roll(roll(0, text[0]), text[1]), third), keyword{strings.ToLower(text), r})
				}
			}
		}
	}
	return index
}

func (x *keywordIndex) add(triple uint, k keyword) {
	if x.slots[triple] == 0 {
		x.slots[triple] = uint16(len(x.buckets))
		x.buckets = append(x.buckets, nil)
	}
	x.buckets[x.slots[triple]] = append(x.buckets[x.slots[triple]], k)
}

// each calls found for every keyword in data, in order.
func (x *keywordIndex) each(data []byte, found func(at int, r *rule)) {
	var triple uint
	for i, c := range data {
		if triple = roll(triple, c); x.slots[triple] == 0 || i < 2 {
			continue
		}
		for _, k := range x.buckets[x.slots[triple]] {
			if hasPrefixFold(data[i-2:], k.text) {
				found(i-2, k.rule)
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
