package git

import (
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A FileStamp is what the index knows a file by. Times are in nanoseconds.
type FileStamp struct {
	Inode              uint64
	Ctime, Mtime, Size int64
}

// The offsets in an entry of the index, which gitformat-index(5) describes.
const (
	entryCtime, entryMtime, entryInode, entryUID, entryGID, entrySize, entryID = 0, 8, 20, 28, 32, 36, 40

	flagExtended = 0x4000
)

// RestampIndex changes an index to know each file by the stamp of its copy,
// where it knew it by that of the original. Git has no command for that. An
// index that it cannot read stays as it is, and git then reads the files.
func RestampIndex(index []byte, format string, stamps func(path string) (original, copied FileStamp)) {
	hash, order := sha1.New(), binary.BigEndian
	if format == "sha256" {
		hash = sha256.New()
	}
	end := len(index) - hash.Size()
	if end < 12 || string(index[:4]) != "DIRC" || order.Uint32(index[4:]) > 4 {
		return
	}
	version, entries := order.Uint32(index[4:]), index[12:end]
	uid, gid := uint32(os.Geteuid()), uint32(os.Getegid())
	var path []byte
	for range order.Uint32(index[8:]) {
		length := 0
		if path, length = nextIndexEntry(entries, version, hash.Size(), path); length == 0 {
			break
		}
		original, copied := stamps(string(path))
		if e := entries; original.Inode != 0 && order.Uint32(e[entryInode:]) == uint32(original.Inode) && order.Uint32(e[entrySize:]) == uint32(original.Size) &&
			indexTime(e[entryCtime:]) == original.Ctime && indexTime(e[entryMtime:]) == original.Mtime {
			order.PutUint32(e[entryCtime:], uint32(copied.Ctime/int64(time.Second)))
			order.PutUint32(e[entryCtime+4:], uint32(copied.Ctime%int64(time.Second)))
			order.PutUint32(e[entryInode:], uint32(copied.Inode))
			order.PutUint32(e[entryUID:], uid)
			order.PutUint32(e[entryGID:], gid)
		}
		entries = entries[length:]
	}
	hash.Write(index[:end])
	hash.Sum(index[end:end])
}

func indexTime(field []byte) int64 {
	return int64(binary.BigEndian.Uint32(field))*int64(time.Second) + int64(binary.BigEndian.Uint32(field[4:]))
}

// nextIndexEntry returns the path and the length of the first entry, or the length 0.
func nextIndexEntry(entries []byte, version uint32, idSize int, previous []byte) (path []byte, length int) {
	at := entryID + idSize + 2
	if len(entries) <= at+2 {
		return nil, 0
	}
	if binary.BigEndian.Uint16(entries[at-2:])&flagExtended != 0 {
		at += 2
	}
	kept := 0
	if version == 4 { // a path starts with the previous one, less so many bytes
		dropped := -1
		for more := true; more && at < len(entries) && dropped <= len(previous); at++ {
			dropped, more = (dropped+1)<<7|int(entries[at]&0x7f), entries[at]&0x80 != 0
		}
		kept = len(previous) - dropped
	}
	rest := bytes.IndexByte(entries[at:], 0)
	if length = at + rest + 1; version < 4 {
		length = (length + 7) &^ 7
	}
	if rest < 0 || kept < 0 || length > len(entries) {
		return nil, 0
	}
	return append(previous[:kept], entries[at:at+rest]...), length
}

// Unchanged reports which of these small files git tracks with the very bytes
// that they have in the work tree. It runs no filter.
func (c *Checkout) Unchanged(ctx context.Context, paths []string) (map[string]bool, error) {
	const small = 1 << 20
	out, err := c.inert("ls-files", "-z", "--stage").output(ctx)
	if err != nil {
		return nil, err
	}
	unchanged := map[string]bool{}
	for _, path := range paths {
		unchanged[path] = false
	}
	for _, line := range nulFields(out) {
		entry, path, _ := strings.Cut(line, "\t")
		if _, asked := unchanged[path]; !asked {
			continue
		}
		name := filepath.Join(c.Root, path)
		if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > small {
			continue
		}
		content, err := os.ReadFile(name)
		unchanged[path] = err == nil && strings.Contains(entry, " "+c.BlobID(content)+" ")
	}
	return unchanged, nil
}
