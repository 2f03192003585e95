package text

import (
	"bytes"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns a stream as UTF-8 with no byte order mark. UTF-16 is recognised by its mark.
func Decode(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Normalize is Decode for a whole file, and also gives it LF line ends.
func Normalize(file []byte) []byte {
	file, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), file) // it replaces what it cannot decode, and never fails
	return bytes.ReplaceAll(file, []byte("\r\n"), []byte("\n"))
}

// ReadFile reads a file that a person may have saved, and normalizes it.
func ReadFile(name string) ([]byte, error) {
	file, err := os.ReadFile(name)
	return Normalize(file), err
}

// IsBinary reports whether the start of some content has a NUL, which is git's test.
// UTF-16 with its mark is text.
func IsBinary(start []byte) bool {
	return bytes.IndexByte(start, 0) >= 0 && bytes.IndexByte(Normalize(start), 0) >= 0
}
