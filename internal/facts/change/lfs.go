package change

import (
	"bytes"
	"strings"
)

// lfsPointer returns the SHA-256 that a Git LFS pointer names, or "" for other
// content. It is as lenient as git-lfs, so that no pointer goes unnoticed.
func lfsPointer(content []byte) (oid string) {
	if len(content) >= 1024 || !bytes.Contains(content, []byte("oid sha256:")) {
		return ""
	}
	versioned := false
	for line := range strings.Lines(string(content)) {
		switch key, value, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "version":
			versioned = versioned || value == "https://git-lfs.github.com/spec/v1" ||
				value == "https://hawser.github.com/spec/v1" || value == "http://git-media.io/v/2"
		case "oid":
			if sum, ok := strings.CutPrefix(value, "sha256:"); ok && len(sum) == 64 && strings.Trim(sum, "0123456789abcdef") == "" {
				oid = sum
			}
		case "size", "":
		default:
			if !strings.HasPrefix(key, "ext-") {
				return ""
			}
		}
	}
	if !versioned {
		return ""
	}
	return oid
}
