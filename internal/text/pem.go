package text

import (
	"bytes"
	"regexp"
)

var (
	pemBlock   = regexp.MustCompile(`(-----BEGIN [A-Z0-9 ]+-----)([A-Za-z0-9+/=\s\\]*)(-----END [A-Z0-9 ]+-----)(?:\\[rn])*`)
	pemComment = regexp.MustCompile(`(?m)#.*$`)
	pemGaps    = regexp.MustCompile(`\s+|\\[rn]`)
)

// PEM is Normalize for a file of keys or certificates. It also mends blocks
// that were indented, or put on one line as a CI variable often is.
func PEM(file []byte) []byte {
	file = bytes.ReplaceAll(Normalize(file), []byte("\r"), []byte("\n"))
	file = pemComment.ReplaceAll(file, nil) // a key that is commented out stays out
	return pemBlock.ReplaceAllFunc(file, func(block []byte) []byte {
		parts := pemBlock.FindSubmatch(block)
		return bytes.Join([][]byte{nil, parts[1], pemGaps.ReplaceAll(parts[2], nil), parts[3], nil}, []byte("\n"))
	})
}
