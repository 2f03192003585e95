package text

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Normalize returns a file as people really save it in its clean form: UTF-8
// with no byte order mark, and LF line ends. UTF-16 is recognised by its mark.
func Normalize(file []byte) []byte {
	if bytes.HasPrefix(file, []byte{0xff, 0xfe}) || bytes.HasPrefix(file, []byte{0xfe, 0xff}) {
		if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file); err == nil {
			file = decoded
		}
	}
	file = bytes.TrimPrefix(file, []byte("\uFEFF"))
	if !bytes.Contains(file, []byte("\r")) {
		return file
	}
	return bytes.ReplaceAll(file, []byte("\r\n"), []byte("\n"))
}
