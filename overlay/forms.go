package overlay

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"

	"example.com/git-escrow/overlay/internal/nofollow"
	"example.com/git-escrow/overlay/internal/workspace"
)

// pointerID returns the id, in the format of like, of a file's LFS pointer.
func pointerID(like string, n *nofollow.Node) string {
	return blobID(like, fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", n.Sum, n.Size))
}

// storedIDs returns the ids that git may store a file as: as it is, with git's
// own line ends, and as its LFS pointer.
func storedIDs(like string, n *nofollow.Node, content io.Reader) []string {
	var small bytes.Buffer
	blob, sum := blobHash(like, n.Size), sha256.New()
	out := io.MultiWriter(blob, sum)
	if n.Size <= workspace.MaxMerged {
		out = io.MultiWriter(out, &small)
	}
	if _, err := io.CopyN(out, content, n.Size); err != nil {
		return []string{pointerID(like, n)}
	}
	ids := []string{hex.EncodeToString(blob.Sum(nil)), pointerID(like, &nofollow.Node{Sum: hex.EncodeToString(sum.Sum(nil)), Size: n.Size})}
	if bytes.Contains(small.Bytes(), []byte("\r\n")) {
		ids = append(ids, blobID(like, withLF(small.Bytes())))
	}
	return ids
}

// textForms returns the id of a CRLF text with git's own line ends, and nothing for other files.
func textForms(like string, n *nofollow.Node, content *io.SectionReader) []string {
	start := make([]byte, min(n.Size, 8000))
	if _, _ = content.ReadAt(start, 0); n.Size > workspace.MaxMerged || !isCRLF(start) {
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
