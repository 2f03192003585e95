// Package raw has the type of the names in passes and attestations.
package raw

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode/utf8"
)

const marker = "\uFFFD"

// String is a name that may hold any bytes, such as a path or a ref. JSON would
// turn each invalid byte into U+FFFD and so make two names one. String writes such
// a byte as U+FFFD and two hex digits, and leaves every other name as it is.
type String string

// MarshalText returns the name as valid UTF-8, from which it can be restored.
func (r String) MarshalText() ([]byte, error) {
	s := string(r)
	if !strings.ContainsRune(s, utf8.RuneError) {
		return []byte(s), nil
	}
	var out []byte
	for len(s) > 0 {
		c, size := utf8.DecodeRuneInString(s)
		if c != utf8.RuneError {
			out = append(out, s[:size]...)
		} else {
			for _, b := range []byte(s[:size]) {
				out = fmt.Appendf(out, "%s%02x", marker, b)
			}
		}
		s = s[size:]
	}
	return out, nil
}

// UnmarshalText undoes MarshalText.
func (r *String) UnmarshalText(encoded []byte) error {
	if !bytes.Contains(encoded, []byte(marker)) {
		*r = String(encoded)
		return nil
	}
	parts := strings.Split(string(encoded), marker)
	out := []byte(parts[0])
	for _, part := range parts[1:] {
		b, err := hex.DecodeString(part[:min(2, len(part))])
		if err != nil || len(b) != 1 {
			out = append(append(out, marker...), part...)
			continue
		}
		out = append(append(out, b...), part[2:]...)
	}
	*r = String(out)
	return nil
}
