package manifest

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
)

const sniffSize = 512

var (
	programMarks = []string{
		"\x7fELF", "MZ", "\xfe\xed\xfa", "\xce\xfa\xed\xfe", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe", "\x00asm", "dex\n", "!<arch>\n", "#!",
	}
	archiveMarks = []string{
		"PK\x03\x04", "\x1f\x8b", "\xfd7zXZ\x00", "BZh", "\x28\xb5\x2f\xfd", "7z\xbc\xaf", "Rar!", "LZIP", "\x5d\x00\x00", "\x04\x22\x4d\x18",
	}
	// Pictures and translations that the standard library does not know.
	mediaMarks = []string{"II*\x00", "MM\x00*", "icns", "8BPS", "gimp xcf", "fLaC", "glTF", "\xde\x12\x04\x95", "\x95\x04\x12\xde"}
)

// sniff says what binary content is, by its first bytes and never by its name.
func sniff(start []byte) string {
	starts := func(mark string) bool { return bytes.HasPrefix(start, []byte(mark)) }
	at := func(offset int, mark string) bool {
		return bytes.HasPrefix(start[min(offset, len(start)):], []byte(mark))
	}
	switch family, subtype, _ := strings.Cut(http.DetectContentType(start), "/"); {
	case slices.ContainsFunc(programMarks, starts), at(2, "\r\n\x00\x00\x00\x00"), at(2, "\r\n\x01\x00\x00\x00"): // the last two: compiled Python
		return "program"
	case slices.ContainsFunc(archiveMarks, starts), at(257, "ustar"):
		return "archive"
	case family == "image", family == "audio", family == "video", family == "font", subtype == "pdf", subtype == "ogg",
		subtype == "vnd.ms-fontobject", at(4, "ftyp"), slices.ContainsFunc(mediaMarks, starts):
		return "media"
	case strings.Contains(subtype, "utf-16"):
		return "text"
	}
	return "unknown"
}
