package secrets

import "strings"

const (
	base64Letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	// shortestEncoded is the length of the shortest token, in base64.
	shortestEncoded = 26
	// probed is how many letters must decode to text before the rest is decoded.
	probed = 24
)

// sextets gives one more than each base64 letter's value, in both alphabets.
var sextets = func() (table [256]uint8) {
	for i := range len(base64Letters) {
		table[base64Letters[i]] = uint8(i + 1)
	}
	table['-'], table['_'] = table['+'], table['/']
	return table
}()

// decodedText returns the text that data holds in base64, one stretch a line.
// That is how a token lies in a Kubernetes secret or a Docker login.
func decodedText(data []byte) *view {
	v := newView(0)
	for at := 0; at+shortestEncoded <= len(data); at++ {
		// Read backwards, most of ordinary text need not be read at all.
		start := at
		for at += shortestEncoded - 1; at >= start && sextets[data[at]] != 0; {
			at--
		}
		if at >= start {
			continue
		}
		for at = start + shortestEncoded; at < len(data) && sextets[data[at]] != 0; {
			at++
		}
		for shift := range 4 {
			if start+shift+probed <= at && decodesToText(data[start+shift:][:probed]) {
				if len(v.text) == 0 {
					v = newView(at - start)
				}
				at = max(at, v.decode(data, start+shift))
				break
			}
		}
	}
	return v
}

func decodesToText(letters []byte) bool {
	var bits, count uint
	for _, letter := range letters {
		if bits, count = bits<<6|uint(sextets[letter]-1), count+6; count >= 8 {
			count -= 8
			if c := byte(bits >> count); c > '~' || c < ' ' && !strings.ContainsRune("\t\n\r", rune(c)) {
				return false
			}
		}
	}
	return true
}

// decode adds the base64 that starts at data[at], and returns where it ends.
// It follows on to the next line after one of a width that encoders wrap at.
func (v *view) decode(data []byte, at int) int {
	var bits, count uint
	for width := 0; at < len(data); at++ {
		if sextets[data[at]] == 0 {
			next := at
			for next < len(data) && next-at < 40 && strings.ContainsRune(" \r\n", rune(data[next])) {
				next++
			}
			if next == at || next == len(data) || sextets[data[next]] == 0 || width != 60 && width != 64 && width != 76 {
				break
			}
			at, width = next, 0
		}
		width++
		if bits, count = bits<<6|uint(sextets[data[at]]-1), count+6; count >= 8 {
			count -= 8
			v.add(byte(bits>>count), at-1, 2)
		}
	}
	v.add('\n', at-1, 1)
	return at
}
