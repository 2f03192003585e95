package overlay

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
)

// pointerID returns the id, in the format of like, of a file's LFS pointer.
func pointerID(like string, n *node) string {
	return blobID(like, fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", n.Sum, n.Size))
}

// textForms returns the id of a CRLF text with git's own line ends, and nothing for other files.
func textForms(like string, n *node, content *io.SectionReader) []string {
	start := make([]byte, min(n.Size, 8000))
	if _, _ = content.ReadAt(start, 0); n.Size > maxMerged || !isCRLF(start) {
		return nil
	}
	if whole, err := io.ReadAll(content); err == nil && isCRLF(whole) {
		return []string{blobID(like, withLF(whole))}
	}
	return nil
}

// isCRLF reports whether a text has lines, and each ends in CRLF.
func isCRLF(text []byte) bool {
	lines := bytes.Count(text, []byte("\r\n"))
	return lines > 0 && lines == bytes.Count(text, []byte("\n"))
}

func withLF(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }

// blobHash returns the hash that, given a blob's content, sums to an id in the format of like.
func blobHash(like string, size int64) hash.Hash {
	sum := sha1.New()
	if len(like) > 2*sha1.Size {
		sum = sha256.New()
	}
	fmt.Fprintf(sum, "blob %d\x00", size)
	return sum
}

func blobID(like string, content []byte) string {
	sum := blobHash(like, int64(len(content)))
	sum.Write(content)
	return hex.EncodeToString(sum.Sum(nil))
}
