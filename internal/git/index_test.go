package git

import (
	"bytes"
	"crypto/sha1"
	"slices"
	"strings"
	"testing"
)

// Restamping keeps every path, and changes nothing of an index that knows other files.
func FuzzRestampIndex(f *testing.F) {
	entry := strings.Repeat("\x00", entryInode+3) + "\x01" + strings.Repeat("\x00", 36) // up to its flags
	f.Add([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x02" + entry + "\x00\x01a\x00" + entry + "\x00\x01b\x00TREE"))
	f.Add([]byte("DIRC\x00\x00\x00\x03\x00\x00\x00\x09" + entry + "\x40\x03\x20\x00a/b\x00\x00\x00\x00\x00"))
	f.Add([]byte("DIRC\x00\x00\x00\x04\x00\x00\x00\x03" + entry + "\x00\x03\x00a/b\x00" + entry + "\x00\x03\x01c\x00" + entry + "\x00\x00\xff\xff\x7f\x00"))
	f.Fuzz(func(t *testing.T, content []byte) {
		restamp := func(index []byte, format string, from, to uint64) (paths []string) {
			RestampIndex(index, format, func(path string) (original, copied FileStamp) {
				paths = append(paths, path)
				return FileStamp{Inode: from}, FileStamp{Inode: to}
			})
			return paths
		}
		sum := sha1.Sum(content)
		whole := slices.Concat(content, sum[:])
		index := slices.Clone(whole)
		paths := restamp(index, "sha1", 0, 2)
		if !bytes.Equal(index, whole) {
			t.Fatalf("with no file known it became %q", index)
		}
		restamp(index, "sha1", 1, 2)
		if sum := sha1.Sum(index[:len(content)]); !bytes.HasSuffix(index, sum[:]) || !slices.Equal(paths, restamp(index, "sha1", 0, 2)) {
			t.Fatalf("its sum is wrong, or it no longer has %q", paths)
		}
		restamp(index, "sha256", 1, 2)
	})
}
