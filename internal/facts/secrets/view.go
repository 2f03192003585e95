package secrets

import (
	"bytes"
	"encoding/hex"
)

// A view is some data with its disguise taken off.
type view struct {
	text  []byte
	place []int32 // where each byte of text ends in the data
	width []uint8 // and how long it is there
}

func newView(size int) *view {
	return &view{make([]byte, 0, size), make([]int32, 0, size), make([]uint8, 0, size)}
}

func (v *view) add(c byte, at, width int) {
	v.text = append(v.text, c)
	v.place = append(v.place, int32(at+width))
	v.width = append(v.width, uint8(width))
}

// locate moves matches from the view to the data.
func (v *view) locate(matches []Match) []Match {
	for i, m := range matches {
		matches[i].Start, matches[i].End = int(v.place[m.Start])-int(v.width[m.Start]), int(v.place[m.End-1])
	}
	return matches
}

// withoutNULs keeps the stretches of data that can be wide text, less their NULs.
func withoutNULs(data []byte) *view {
	v := newView(0)
	gap := false
	for i, c := range data {
		if c == 0 {
			continue
		}
		if i > 0 && data[i-1] == 0 || i+1 < len(data) && data[i+1] == 0 {
			v.add(c, i, 1)
			gap = false
		} else if !gap {
			v.add(' ', i, 1)
			gap = true
		}
	}
	return v
}

// lettersAndDigits keeps the letters and digits of data in lower case, with escapes
// undone. Wrapping, quoting, spacing and the alphabet of base64 then make no
// difference.
func lettersAndDigits(data []byte) *view {
	v := newView(len(data))
	for i := 0; i < len(data); {
		c, width := data[i], 1
		if c == '%' || c == '\\' {
			c, width = unescape(data[i:])
		}
		if isAlnum(c) {
			v.add(lower(c), i, width)
		}
		i += width
	}
	return v
}

// unescape reads the escape that data starts with, such as %2F, \x2f or \n.
func unescape(data []byte) (c byte, width int) {
	for _, lead := range []string{"%25", "%", `\x`, `\u00`} {
		var decoded [1]byte
		if digits, ok := bytes.CutPrefix(data, []byte(lead)); ok && len(digits) >= 2 {
			if _, err := hex.Decode(decoded[:], digits[:2]); err == nil {
				return decoded[0], len(lead) + 2
			}
		}
	}
	if len(data) > 1 && data[0] == '\\' && (data[1] == 'n' || data[1] == 'r' || data[1] == 't') {
		return ' ', 2
	}
	return data[0], 1
}
