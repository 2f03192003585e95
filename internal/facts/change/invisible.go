package change

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode"
	"unicode/utf8"

	"example.com/git-escrow/internal/text"
)

// The kinds of hidden text.
const (
	kindBidi      = "bidi"
	kindTag       = "tag"
	kindZeroWidth = "zero-width"
	kindVariation = "variation-run"
	kindOffScreen = "off-screen"
)

const (
	// offScreen is the gap, in columns, that pushes text out of a wide window.
	offScreen = 200
	tabWidth  = 4
	// longestRun is how many joiners and selectors any script needs in a row.
	longestRun = 2
)

var byteOrderMark = []byte("\uFEFF")

// mayHide is a quick test that most text fails: it looks for a character that
// may not show, and for a long gap.
func mayHide(content []byte) bool {
	const (
		high      = 0x8080808080808080
		beyond    = 0x5f5f5f5f5f5f5f5f // added to ASCII, sets the high bit of all but blanks and controls
		leastRuns = offScreen/tabWidth/8 - 1
	)
	runs := 0 // of eight blanks
	for len(content) > 0 {
		if len(content) >= 8 && binary.LittleEndian.Uint64(content)&high == 0 {
			if runs++; (binary.LittleEndian.Uint64(content)+beyond)&high != 0 {
				runs = 0
			} else if runs >= leastRuns {
				return true
			}
			content = content[8:]
			continue
		}
		for len(content) > 0 && content[0] < utf8.RuneSelf {
			content = content[1:]
		}
		r, size := utf8.DecodeRune(content)
		if !isVisible(r) || isSelector(r) || unicode.Is(unicode.Zs, r) {
			return true
		}
		runs, content = 0, content[size:]
	}
	return false
}

func columns(blank rune) int {
	if blank == '\t' {
		return tabWidth
	}
	return 1
}

// hiddenKinds returns the ways in which a line hides text. It passes what emoji
// and the world's scripts need: joiners, direction marks, single selectors and flags.
func hiddenKinds(line []byte) (kinds []string) {
	runes := bytes.Runes(bytes.TrimPrefix(line, byteOrderMark))
	add := func(kind string) {
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	for i := 0; i < len(runes); i++ {
		switch r := runes[i]; {
		case r == 0x1F3F4:
			i += flagLength(runes[i+1:])
		case 0x202A <= r && r <= 0x202E, 0x2066 <= r && r <= 0x2069:
			add(kindBidi)
		case 0xE0000 <= r && r <= 0xE007F:
			add(kindTag)
		case isSelector(r):
			if i >= longestRun && !slices.ContainsFunc(runes[i-longestRun:i], isVisible) {
				add(kindVariation)
			}
		case !isVisible(r) && !isNeeded(runes, i):
			add(kindZeroWidth)
		}
	}
	if pushesOffScreen(runes) {
		add(kindOffScreen)
	}
	return kinds
}

func isSelector(r rune) bool { return r >= 0x180B && unicode.Is(unicode.Variation_Selector, r) }

// isVisible is false for what takes no room at all. Some Arabic signs are
// format characters and yet show.
func isVisible(r rune) bool {
	return r < 0xAD || r == 0x2028 || r == 0x2029 || !text.Hidden(r) || unicode.Is(unicode.Prepended_Concatenation_Mark, r)
}

// isNeeded reports whether the invisible runes[i] is needed there, by an emoji or a script.
func isNeeded(runes []rune, i int) bool {
	if i >= longestRun && !slices.ContainsFunc(runes[i-longestRun:i], isVisible) {
		return false
	}
	switch runes[i] {
	case 0xAD, 0x200E, 0x200F, 0x061C: // the soft hyphen and the direction marks
		return true
	case 0x200B, 0x200C, 0x200D, 0x2060, 0x034F, 0x180E: // joiners and breaks
		return slices.ContainsFunc(runes[max(0, i-2):min(len(runes), i+2)], func(r rune) bool {
			return r >= 0x0590 && r != utf8.RuneError && isVisible(r)
		})
	}
	return false
}

// flagLength returns how many of the runes after a black flag spell a region.
func flagLength(runes []rune) int {
	const longestRegion, cancel = 6, 0xE007F
	for i, r := range runes[:min(len(runes), longestRegion+1)] {
		if r == cancel && i >= 3 {
			return i + 1
		}
		if c := r - 0xE0000; (c < 'a' || c > 'z') && (c < '0' || c > '9') {
			break
		}
	}
	return 0
}

// pushesOffScreen reports whether a wide gap has more than a border after it.
// The padding in a table's row is no hiding place.
func pushesOffScreen(runes []rune) bool {
	gap := 0
	for _, r := range runes {
		if r == '\t' || unicode.Is(unicode.Zs, r) {
			gap += columns(r)
			continue
		}
		if gap >= offScreen && r != '\r' && r != '\\' && (r != '|' || !slices.Contains(runes[:min(len(runes), 8)], '|')) {
			return true
		}
		if r >= ' ' && isVisible(r) {
			gap = 0
		}
	}
	return false
}
